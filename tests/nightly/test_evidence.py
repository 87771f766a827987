"""What a night may promote on, and what it keeps out of its records."""

import subprocess
import sys
from contextlib import closing

import pytest

from harness.history.store import History
from harness.model.secrets import Secrets
from harness.nightly import verdict
from harness.nightly.folder import NightFolder
from harness.nightly.load import load_plan
from harness.nightly.promotion import promote_what_passed
from harness.nightly.signing import Signing
from harness.nightly.terminal import NightTerminal
from harness.nightly.tracker import Tracker
from tests.support.nights import OUT, write_plan
from tests.support.runs import past_report, save


@pytest.fixture
def promoting(harness):
    """Ends the one job of a night with a report, and goes on to its promotion."""

    def promote(report, strict):
        plan = "images: [{image: trainer, pull: never, promote: {to: '127.0.0.1:1/trainer:stable'}}]"
        loaded, out = load_plan(write_plan(harness, plan), {}), harness.folder / OUT
        with closing(NightFolder(out, print)) as folder:
            history = History(harness.folder / "history.db")
            tracker = Tracker(
                loaded, folder, history, NightTerminal(loaded, out), Signing(loaded, None), Secrets(), None
            )
            tracker.finish(loaded.jobs[0], report)
            promote_what_passed(loaded, tracker, True, strict)
            tracker.state = "finished"
            return tracker.night()

    return promote


def test_strict_does_not_promote_what_the_history_could_not_judge(harness, promoting):
    harness.write("history.db", "damaged during the night")
    night = promoting(past_report(), strict=True)
    assert [(done.status, *done.reasons) for done in night.promotions] == [
        ("withheld", "trainer/discovered/docker: it was not compared with earlier runs")
    ]
    assert [verdict.exit_code(night, strict) for strict in (True, False)] == [2, 0]


def test_a_variable_that_only_looks_secret_does_not_rename_the_image(promoting, monkeypatch):
    monkeypatch.setenv("SONAR_PROJECT_KEY", "trainer")
    (done,) = promoting(past_report(failed=["sync"]), strict=False).promotions
    assert (done.image, done.status) == ("trainer", "withheld")


def test_a_job_learns_the_plans_secrets_and_is_as_isolated_as_the_night(harness, images):
    plan = f"""
        gpu: off
        images: [{{name: app, image: {images.base}, pull: never}}]
        scenarios: [{{file: echo.yaml, set: {{LICENCE: "${{LICENCE_KEY}}"}}}}]
    """
    write_plan(harness, plan, echo="{kind: command, run: 'echo ${LICENCE}; false'}")
    harness.write("tree/harness/__init__.py", "raise SystemExit('the tree under test ran')")
    command = [sys.executable, "-I", "-m", "harness", "nightly", "--plan=plan.yaml", "--set=LICENCE_KEY=opensesame"]
    env = {**harness.env, "PYTHONPATH": str(harness.folder / "tree")}
    run = subprocess.run(command, cwd=harness.folder, env=env, capture_output=True, text=True, timeout=300)
    assert run.returncode == 1, run.stdout + run.stderr
    written = [path for path in (harness.folder / OUT).rglob("*") if path.is_file()]
    assert [path.name for path in written if b"opensesame" in path.read_bytes()] == []
    assert "opensesame" not in run.stdout
    assert "began a new history" in run.stdout


def test_report_in_which_nothing_passed_is_not_promoted_whatever_it_says(harness, promoting):
    report = past_report(checks=[{"id": "sync", "kind": "command", "status": "warned", "summary": "it warned"}])
    save(harness, f"{OUT}/jobs/trainer/discovered/docker/report.json", report)
    (done,) = promoting(report, strict=False).promotions
    assert (done.status, any("nothing passed" in reason for reason in done.reasons)) == ("refused", True)


def test_report_that_was_damaged_after_its_job_is_not_promoted(harness, promoting):
    harness.write(f"{OUT}/jobs/trainer/discovered/docker/report.json", '{"verdict": "qual')
    (done,) = promoting(past_report(), strict=False).promotions
    assert (done.status, "docker/report.json:1:13: not valid JSON" in done.reasons[0]) == ("error", True)
