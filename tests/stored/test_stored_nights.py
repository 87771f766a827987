"""A plan, a night and a history of an earlier release still open, whole. Add samples here; never edit one."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

from harness.evidence.reading import open_record
from harness.history.observation import Series
from harness.history.slowness import Sensitivity
from harness.history.store import Filter, History
from harness.nightly import summary
from harness.nightly.load import load_plan
from tests.stored.test_stored_data import holds

HERE = Path(__file__).parent


def test_plan_version_1():
    loaded = load_plan(HERE / "plan-1.yaml", {})
    job = loaded.jobs[-1]
    assert (len(loaded.jobs), job.name, job.gpus, job.variables) == (5, "trainer/large/eu-h100", 2, {"FOLDER": "/srv"})


def test_night_version_1():
    night = open_record(HERE / "night-1.json")
    assert holds(night.model_dump(mode="json", by_alias=True), json.loads((HERE / "night-1.json").read_text()))
    assert "did not promote app" in summary.render(night)


def test_history_version_1_is_listed_and_judges_a_new_run(tmp_path):
    history = History(tmp_path / "history.db")
    with closing(sqlite3.connect(history.path)) as connection:
        connection.executescript((HERE / "history-1.sql").read_text())
    flipped, first = history.runs(Filter(), None)
    assert (first.verdict, flipped.flags[0].kind) == ("qualified", "flip")
    again = history.report(first.run_id).model_copy(update={"run_id": "new", "started_at": "2030-01-01T00:00:00Z"})
    judged = history.add(again, Series("trainer", "smoke", "docker"), None, Sensitivity())
    assert "it passed 2 of 3 runs" in judged.flags[0].summary
