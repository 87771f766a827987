"""Arguments, file names and variables that are not UTF-8."""

import os

import pytest

CAFE = os.fsdecode(b"caf\xe9")
SCENARIO = "version: 1\nvars: {A: x}\nchecks: [{kind: command, run: 'echo ${A}; env; false'}]\n"


@pytest.mark.parametrize(
    ("line", "code", "said"),
    [
        ("qualify --target local --scenario {0}/{0}.yaml --out {0}", 1, "rejected"),
        ("qualify --target local --scenario s.yaml --set A={0}", 1, "rejected"),
        ("qualify --target local --scenario path.yaml --set A={0}", 2, "'caf\\udce9' must be an absolute path"),
        ("qualify --image a --target k8s:{0}", 2, "--target: 'k8s:caf\\udce9' is not valid UTF-8"),
        ("lint --context {0}", 0, "clean"),
        ("nightly --plan plan.yaml --set A={0}", 2, "is not valid UTF-8"),
        ("history --image {0}", 2, "--image: 'caf\\udce9' is not valid UTF-8"),
        ("prewarm --image a --context a -n {0}", 2, "--namespace: 'caf\\udce9' is not valid UTF-8"),
        ("promote --to a:b --report {0} --json", 2, "caf\\udce9"),
    ],
)
def test_it_gives_a_verdict_or_names_the_cause(harness, line, code, said):
    for name in ("s.yaml", f"{CAFE}/{CAFE}.yaml"):
        harness.write(name, SCENARIO)
    harness.write(f"{CAFE}/Dockerfile", "FROM scratch\nCOPY . /\n")
    harness.write("path.yaml", "version: 1\nchecks: [{kind: file, path: '${A}'}]")
    harness.write("plan.yaml", "version: 1\nimages: [a]\npod: {namespace: '${A}'}")
    run = harness.run(*line.format(CAFE).split(), env={"OTHER": CAFE}).expect(code)
    assert said in run.stdout + run.stderr


def test_secret_is_masked_however_its_bytes_are_shown(harness):
    run = harness.local("- {kind: command, run: 'echo $MY_TOKEN; false'}", env={"MY_TOKEN": f"hunter2{CAFE}"})
    assert "hunter2" not in run.expect(1).everything()
