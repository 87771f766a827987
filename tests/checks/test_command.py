"""The same commands end the same way on every target."""

import uuid

import pytest

PASSES = None
CASES = {
    "list": ("run: [printf, '%s', 'a b'], stdout: ^a b$", PASSES),
    "shell": ("run: 'echo one; echo two >&2; exit 3', exit: 3, stdout: one, stderr: [^two$]", PASSES),
    "env": ("run: 'echo $A-$B-$C', env: {A: 1, C: null}, stdout: ^1-two-$", PASSES),
    "no-input": ("run: cat", PASSES),
    "daemon": ("run: 'sleep 600 & echo up', stdout: up", PASSES),
    "binary": (r"run: [printf, '\377\000ok'], stdout: ok", PASSES),
    "negative": ("run: 'echo out; echo err >&2', not_stdout: err, not_stderr: [out]", PASSES),
    "setup": (
        "run: 'cat $F; rm $F', env: {F: /tmp/harness-test-UNIQUE}, setup: [{run: 'echo $N > $F', env: {N: 1}}, 'echo loud'], stdout: ^1$, not_stdout: loud",
        PASSES,
    ),
    "failed-setup": ("run: 'true', setup: [['true'], 'exit 5']", "its setup failed: exit 5 ended with exit 5"),
    "not-stdout": ("run: 'echo a; echo ok', not_stdout: ^ok", "stdout matches /^ok/, and must not"),
    "not-stderr": ("run: 'echo ok >&2', not_stderr: ok", "stderr matches /ok/, and must not"),
    "exit": ("run: 'echo why >&2; exit 4'", "ended with exit 4, expected exit 0"),
    "signal": ("run: 'kill -SEGV $$'", "ended with SIGSEGV"),
    "stdout": ("run: 'echo ok >&2', stdout: ok", "stdout does not match /ok/"),
    "stderr": ("run: 'echo ok', stderr: ok", "stderr does not match /ok/"),
    "absent": ("run: [no-such-program], exit: 127", "no-such-program cannot be started"),
    "timeout": ("run: 'trap \"\" TERM; sleep 600', timeout: 300ms", "timed out after 300ms"),
    "no-python": ("run: 'true', python: /no/python", "there is no /no/python"),
    "no-libraries": ("run: 'true', library_path: 'nvidia/*/nope'", "matches nothing"),
}


@pytest.fixture(scope="module", params=["local", pytest.param("docker", marks=pytest.mark.engine)])
def run(request, module_harness):
    image = request.getfixturevalue("images").base if request.param == "docker" else None
    checks = "\n".join(f"- {{id: {name}, kind: command, {keys}}}" for name, (keys, _) in CASES.items())
    checks = checks.replace("UNIQUE", uuid.uuid4().hex)
    top = "container: {env: {B: two, C: three}}"
    return module_harness.qualify(image, checks, "--target", request.param, "--gpu", "off", top=top).expect(1)


@pytest.mark.parametrize("name", CASES)
def test_case(run, name):
    cause = CASES[name][1]
    assert run[name]["status"] == ("passed" if cause is PASSES else "failed"), run[name]
    assert (cause or "") in run[name]["summary"]


def test_failure_shows_what_the_command_said_and_keeps_a_log(run):
    assert "why" in run.says("exit")
    assert "--- stderr\nwhy" in (run.out / run["exit"]["log"]).read_text()


def test_pattern_that_the_output_makes_run_for_ever_is_given_up(harness):
    run = harness.local(f"- {{id: slow, kind: command, run: echo {'a' * 60}b, stdout: '^(a|aa)+$', timeout: 2s}}")
    assert "the patterns took over 2s" in run.expect(2)["slow"]["summary"]


def test_text_that_may_be_in_the_lost_middle_is_not_called_absent(harness):
    run = harness.local("- {id: flood, kind: command, run: 'yes | head -c 9000000', not_stdout: error}")
    assert "is not in the kept ends" in run.expect(2)["flood"]["summary"]
