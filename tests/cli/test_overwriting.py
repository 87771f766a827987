"""No output replaces a file that the same command reads or keeps."""

import pytest

from tests.support.evidence import Desk

PASSES = "version: 1\nchecks: [{kind: file, path: /etc/passwd}]\n"
PLAN = "version: 1\nimages: [{image: absent, pull: never}]\n"
LOCAL = "qualify --target local --scenario"
RECIPE = "benchmarks/single_node/srt-slurm-recipes/r.yaml"


@pytest.mark.parametrize(
    ("file", "content", "line"),
    [
        ("out/report.json", PASSES, f"{LOCAL} out/report.json --out out"),
        ("out/report.json", PASSES, f"{LOCAL} link --out alias/../out"),
        ("out/report.json", PASSES, f"{LOCAL} child.yaml --out alias"),
        ("out/summary.md", "A=1", f"{LOCAL} env.yaml --out out"),
        ("out/summary.md", "notes", f"{LOCAL} same.yaml --out out"),
        ("out/junit.xml", "{}", "qualify --image a --target k8s:a --pod link --out out"),
        ("out/junit.xml", "FROM scratch", "lint --dockerfile link --out out"),
        ("out/report.html", "jobs: {}", "lint --workflow link --out out"),
        ("out/history.db", "kept", "history --history alias/history.db --html link"),
        ("harness-night/history.db", "kept", "history --html link"),
        ("out/matrix.json", "[]\n", "preflight --root . --problems link"),
        (RECIPE, "a: 1", "preflight --root . --problems link"),
        ("configs/runners.yaml", "a: 1", "preflight --root . --problems link"),
        ("out/report.json", "{}", "preflight --root . --qualified alias --problems link"),
        ("out/plan.yaml", PLAN, "nightly --plan link --history alias/plan.yaml"),
        ("out/summary.md", PLAN, "nightly --plan link --out alias"),
        ("out/kept", "", "nightly --plan plan.yaml --out out --history alias/night.json"),
        ("out/earlier/history.db", "", "nightly --plan plan.yaml --out alias --history link"),
        ("out/jobs/s.yaml", PASSES, "nightly --plan names.yaml --out alias"),
    ],
)
def test_it_is_refused_and_nothing_is_lost(harness, file, content, line):
    needed = harness.write(file, content)
    (harness.folder / "link").symlink_to(needed)
    (harness.folder / "alias").symlink_to("out")
    harness.write("child.yaml", "version: 1\nextends: link")
    harness.write("env.yaml", PASSES + "container: {env_file: link}")
    harness.write("same.yaml", PASSES.replace("}", ", same_as: link}"))
    harness.write("plan.yaml", PLAN)
    harness.write("names.yaml", PLAN + "scenarios: child.yaml")
    with (needed if "matrix" in file else harness.write("stdin", "[]")).open() as stdin:
        run = harness.finish(harness.start(*line.split(), stdin=stdin)).expect(2)
    assert "which this command needs" in run.stderr
    assert needed.read_text() == content


def test_signing_key_is_not_replaced_by_the_signed_report(harness):
    Desk(harness.folder).key("key")
    key = harness.write("out/report.dsse.json", pem := (harness.folder / "key.pem").read_bytes())
    run = harness.run("qualify", "--image", "a", "--sign-key", key, "--out", "out").expect(2)
    assert "--out would overwrite" in run.stderr
    assert key.read_bytes() == pem


def test_step_summary_is_not_appended_to_the_scenario(harness):
    scenario = harness.write("s.yaml", PASSES)
    run = harness.run(*LOCAL.split(), "s.yaml", env={"GITHUB_STEP_SUMMARY": str(scenario)}).expect(2)
    assert "$GITHUB_STEP_SUMMARY would overwrite s.yaml" in run.stderr


def test_scenario_may_lie_beside_the_reports(harness):
    harness.write("s.yaml", PASSES)
    assert [harness.run(*LOCAL.split(), "s.yaml", "--out", ".").code for _ in range(2)] == [0, 0]
