import sys

import pytest

from harness.model.report import CheckResult, Problem
from harness.model.verdict import decide


def test_needs_run_first_and_the_report_keeps_the_written_order(harness):
    run = harness.local("""
        - {id: reads, kind: command, run: "cat made", needs: writes}
        - {id: writes, kind: command, run: "touch made"}
    """).expect(0)
    assert list(run.statuses) == ["reads", "writes"]


def test_check_whose_need_failed_is_skipped_and_says_why(harness):
    checks = """
        - {id: first, kind: command, run: "false"}
        - {id: second, kind: command, run: "touch ran", needs: [first]}
        - {id: third, kind: file, path: /, needs: [second]}
    """
    run = harness.local(checks, top="budgets: [{id: time, checks: [third], max: 1h}]").expect(1)
    assert [run[name]["summary"] for name in ("second", "third")] == [
        "needs first, which failed",
        "needs second, which was skipped",
    ]
    assert run.statuses["time"] == "skipped"
    assert not (harness.folder / "ran").exists()


def test_warning_never_changes_the_verdict(harness):
    run = harness.local("""
        - {id: soft, kind: command, run: "false", severity: warning}
        - {id: after, kind: command, run: "true", needs: soft}
    """).expect(0)
    assert run.statuses == {"soft": "warned", "after": "passed"}


def test_run_in_which_nothing_passed_is_incomplete(harness):
    checks = "- {id: a, kind: command, run: 'false', severity: warning}\n- {id: b, kind: command, run: 'exit 2', severity: warning}"
    run = harness.local(checks, top="budgets: [{checks: [a], max: 1m}]").expect(3)
    assert "nothing passed: a, b only warned" in run.report["reason"]


def test_only_pulls_needs_in_and_is_incomplete(harness):
    checks = """
        - {id: a, kind: command, run: "true"}
        - {id: b, kind: command, run: "true", needs: a}
        - {id: c, kind: command, run: "false"}
    """
    assert harness.local(checks, "--only", "b").expect(3).statuses == {"a": "passed", "b": "passed", "c": "skipped"}


def test_file_facts_are_read_before_anything_runs(harness):
    run = harness.local(f"""
        - {{kind: command, run: "touch made"}}
        - {{kind: file, path: {harness.folder}/made, exists: false}}
    """).expect(0)
    assert list(run.statuses) == ["command-1", "file-1"]
    assert (harness.folder / "made").exists()


def test_scenario_with_no_checks_is_incomplete(harness):
    harness.write("harness.yaml", "version: 1\nchecks: []\n")
    assert harness.run("qualify", "--target", "local").expect(3).report["reason"] == "nothing was checked"


@pytest.mark.parametrize(
    ("statuses", "stopped", "verdict"),
    [
        ("passed warned", False, "qualified"),
        ("passed skipped", False, "incomplete"),
        ("passed skipped error", False, "error"),
        ("passed", True, "error"),
        ("failed skipped error", True, "rejected"),
    ],
)
def test_rejected_outranks_error_which_outranks_incomplete(statuses, stopped, verdict):
    checks = [CheckResult(id=status, kind="file", status=status, summary="") for status in statuses.split()]
    assert decide(checks, Problem(summary="stopped") if stopped else None, [])[0] == verdict


def test_module_skipped_for_want_of_a_gpu_does_not_waive_a_budget_that_is_already_overrun(harness):
    harness.write("slow.py", "import time; time.sleep(0.2)")
    harness.write("driver.py", "import ctypes; ctypes.CDLL('libnvidia-absent.so.1')")
    keys = f"kind: imports, python: {sys.executable}, modules: [slow, driver]"
    run = harness.local(f"- {{id: free, {keys}}}\n- {{id: held, {keys}, budget: 100ms}}", "--gpu", "off")
    assert run.expect(1).statuses == {"free": "skipped", "held": "failed"}


@pytest.mark.parametrize("options", [("--gpu", "off", "--gpus", "2"), ("--passthrough", "cdi")], ids=" ".join)
def test_options_that_contradict_each_other_are_refused(harness, options):
    run = harness.local("- {kind: file, path: /etc/passwd}", *options).expect(2)
    assert "drop one of them" in run.stderr
    assert not run.out.exists()
