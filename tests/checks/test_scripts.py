"""A script of several lines stops at its first failure."""

import json

import pytest

FIRST_FAILS = "false\necho done\n"
CASES = {
    "lines": ({"run": FIRST_FAILS}, "failed"),
    "expanded": ({"run": FIRST_FAILS, "expand": True}, "failed"),
    "setup": ({"setup": FIRST_FAILS, "run": "true"}, "failed"),
    "setup-with-env": ({"setup": [{"run": FIRST_FAILS, "env": {"A": "b"}}], "run": "true"}, "failed"),
    "setup-before-another-code": ({"setup": FIRST_FAILS, "run": "exit 3", "exit": 3}, "failed"),
    "status-in-a-comment": ({"run": f"# see $?\n{FIRST_FAILS}"}, "failed"),
    "status-not-read": ({"run": "false  # not $? here\necho '$?'"}, "failed"),
    "trap": ({"run": f"trap 'echo $?' EXIT\n{FIRST_FAILS}"}, "passed"),
    "asked-for": ({"run": "false; true", "errexit": True}, "failed"),
    "restricted": ({"kind": "restricted", "run": FIRST_FAILS}, "failed"),
    "early-failure-is-not-the-expected-one": ({"run": FIRST_FAILS, "exit": 1}, "failed"),
    "handled": ({"run": "false || echo fine\nif false; then :; fi\n"}, "passed"),
    "one-line": ({"run": "false; true\n"}, "passed"),
    "reads-the-status": ({"run": "false\ntest $? = 1\n"}, "passed"),
    "another-code": ({"run": "false\nexit 3\n", "exit": 3}, "passed"),
    "switched-off": ({"setup": FIRST_FAILS, "run": FIRST_FAILS, "errexit": False}, "passed"),
    "restricted-switched-off": ({"kind": "restricted", "run": FIRST_FAILS, "errexit": False}, "passed"),
    "a-list": ({"run": ["/bin/sh", "-c", FIRST_FAILS]}, "passed"),
}


@pytest.fixture(scope="module")
def run(module_harness, images):
    checks = ("- " + json.dumps({"id": name, "kind": "command", **keys}) for name, (keys, _) in CASES.items())
    return module_harness.qualify(images.runtime, "\n".join(checks)).expect(1)


@pytest.mark.parametrize("name", CASES)
def test_script(run, name):
    assert run[name]["status"] == CASES[name][1], run.says(name)


def test_the_rerun_command_stops_there_too(run):
    assert "/bin/sh -ec" in run["lines"]["rerun"]
    assert run["lines"]["summary"].startswith("false … ended with exit 1")
