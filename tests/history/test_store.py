"""The SQLite file, and `harness history`."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

from harness.history.database import VERSION
from harness.history.observation import Series
from harness.history.slowness import Sensitivity
from harness.history.store import Filter, History
from harness.model.errors import HarnessError
from tests.support.runs import past_report, save
from tests.support.sharing import ROOT

SERIES = Series("trainer", "smoke", "docker")
HOSTILE = "<script>alert(1)</script>\x1b[2J\n::error::x"
# Says each run's id once it is stored.
WRITER = """
import pathlib, sys
from harness.history import observation, slowness, store
from tests.support.runs import past_report
history, name = store.History(pathlib.Path(sys.argv[1])), sys.argv[2]
for number in range(int(sys.argv[3])):
    report = past_report(run_id=f"{name}-{number}")
    history.add(report, observation.Series("i", "s", "t"), None, slowness.Sensitivity())
    print(report.run_id, flush=True)
"""
# Dies with changed pages already in the file, which only the journal can undo.
HALF_WRITER = """
import os, pathlib, sys
from harness.history.database import transaction
with transaction(pathlib.Path(sys.argv[1]), writing=True) as connection:
    connection.execute("PRAGMA cache_size = 1")
    connection.execute("DELETE FROM runs")
    connection.execute("UPDATE details SET report = zeroblob(1000000)")
    os.kill(os.getpid(), 9)
"""


def python(script, *args):
    return subprocess.Popen(
        [sys.executable, "-c", script, *map(str, args)], cwd=ROOT, stdout=subprocess.PIPE, text=True
    )


def test_concurrent_writers_lose_nothing_even_if_some_are_killed(tmp_path):
    path = tmp_path / "history.db"
    killed, whole = (
        [python(WRITER, path, name, 10**6) for name in "ab"],
        [python(WRITER, path, name, 25) for name in "cd"],
    )
    stored = set()
    for writer in killed:
        stored |= {writer.stdout.readline().strip() for _ in range(10)}
        writer.kill()
    for writer in (*killed, *whole):
        stored |= set(writer.communicate(timeout=300)[0].split())
    assert [writer.returncode for writer in whole] == [0, 0]
    assert stored <= {run.run_id for run in History(path).runs(Filter(), None)}
    with closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("SELECT id FROM runs EXCEPT SELECT run FROM details").fetchall() == []


def test_a_writer_killed_in_mid_transaction_leaves_what_was_there(tmp_path):
    history, report = History(tmp_path / "history.db"), past_report()
    history.add(report, SERIES, None, Sensitivity())
    python(HALF_WRITER, history.path).communicate(timeout=300)
    assert history.path.stat().st_size > 500_000
    assert history.report(report.run_id) == report


def test_a_run_that_is_added_again_is_stored_once_and_judged_as_before(tmp_path):
    history = History(tmp_path / "history.db")
    reports = [past_report(), past_report(failed=["sync"]), past_report()]
    first = [history.add(report, SERIES, None, Sensitivity()) for report in reports]
    again = history.add(reports[1], SERIES, None, Sensitivity())
    assert (again.is_new, again.flags, again.previous) == (False, first[1].flags, reports[0])
    assert len(history.runs(Filter(), None)) == 3


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        (f"PRAGMA user_version = {VERSION + 1}", "this release reads up to"),
        ("PRAGMA application_id = 0", "another program's"),
    ],
)
def test_a_later_or_foreign_database_is_refused_and_left_alone(tmp_path, statement, cause):
    history = History(tmp_path / "history.db")
    history.create()
    with closing(sqlite3.connect(history.path)) as connection:
        connection.execute(statement)
    before = history.path.read_bytes()
    with pytest.raises(HarnessError, match=cause):
        history.add(past_report(), SERIES, None, Sensitivity())
    assert history.path.read_bytes() == before


def test_files_that_are_no_history(tmp_path):
    (tmp_path / "text").write_text("not a database\n" * 100)
    (tmp_path / "empty").touch()
    for name, cause in (("text", "not a database"), ("absent", "there is no history"), (".", "unable to open")):
        with pytest.raises(HarnessError, match=cause):
            History(tmp_path / name).runs(Filter(), None)
    assert History(tmp_path / "empty").runs(Filter(), None) == []
    with pytest.raises(HarnessError, match="there is no history"):
        History(tmp_path / "absent").forget("2020")
    assert not (tmp_path / "absent").exists()


def test_a_damaged_report_keeps_no_later_run_out(tmp_path):
    history = History(tmp_path / "history.db")
    history.add(past_report(), SERIES, None, Sensitivity())
    with closing(sqlite3.connect(history.path, isolation_level=None)) as connection:
        connection.execute("UPDATE details SET report = zeroblob(9)")
    assert history.add(past_report(failed=["sync"]), SERIES, None, Sensitivity()).flags[0].kind == "flip"
    assert len(history.runs(Filter(), None)) == 2


def test_filters_and_forgetting(tmp_path):
    history = History(tmp_path / "history.db")
    old, flipped, other = past_report(), past_report(failed=["sync"]), past_report(digest="bc")
    history.add(old, SERIES, "first", Sensitivity())
    history.add(flipped, SERIES, "second", Sensitivity())
    history.add(other, Series("server", "load", "eu-h100"), "second", Sensitivity())

    def found(limit=None, **wanted):
        return [run.run_id for run in history.runs(Filter(**wanted), limit)]

    assert found() == [other.run_id, flipped.run_id, old.run_id]
    assert found(flagged=True) == found(verdict="rejected") == found(night="s*", image="train*") == [flipped.run_id]
    assert found(1) == found(digest="bc0") == found(target="*h100") == found(scenario="load") == [other.run_id]
    assert found(since=other.started_at) == [other.run_id]
    assert history.forget(flipped.started_at) == 1
    assert (history.report(old.run_id), len(found())) == (None, 2)


def test_reports_are_added_listed_and_shown_as_text(harness):
    save(harness, "one/report.json", past_report())
    save(harness, "two.json", past_report(failed=["sync"], reason=HOSTILE))
    added = harness.run("history", "--add", "two.json", "--add", "one").expect(0)
    assert "flip  sync failed, but passed" in added.stdout
    listed = harness.run("history", "--since", "2019-12-31").expect(0).stdout
    assert [line.split()[-2] for line in listed.splitlines() if line.startswith("2020")] == ["rejected", "qualified"]
    assert "\x1b" not in listed
    assert "\n::error" not in listed
    runs = json.loads(harness.run("history", "--json", "--flagged", "--html", "page.html").expect(0).stdout)["runs"]
    assert [(run["image"], run["reason"]) for run in runs] == [("trainer", HOSTILE)]
    page = (harness.folder / "page.html").read_text()
    assert "trainer" in page
    assert "<script>" not in page
