"""One night of 20 real jobs, with one broken image and one slowed step, killed halfway and resumed."""

import json
from types import SimpleNamespace

import pytest

from harness.history.observation import Series
from harness.history.slowness import Sensitivity
from harness.history.store import Filter, History
from tests.support.cli import eventually
from tests.support.nights import OUT, jobs, record, reports, run_night, start_night, write_plan
from tests.support.runs import past_report

SCENARIOS = {
    "ready": """{id: ready, kind: command, run: 'echo "$SAYS"; test $READY = yes'}""",
    "warm": "{id: warm, kind: command, run: 'sleep $DELAY'}",
    "python": "{id: python, kind: file, path: /usr/bin/python3}",
    "platform": "{id: platform, kind: config, workdir: /}",
}
NAMES = ("alpha", "broken", "gamma", "slowed", "omega")


@pytest.fixture(scope="module")
def night(module_harness, images, engine):
    harness = module_harness
    working = images.derive("ENV READY=yes DELAY=0", parent=images.base)
    special = {
        "broken": images.derive('ENV READY=no SAYS="<script>alert(1)</script>\x1b[2J"', parent=working),
        "slowed": images.derive("ENV DELAY=4", parent=working),
    }
    listed = ", ".join(f"{{name: {name}, image: {special.get(name, working)}}}" for name in NAMES)
    files = ", ".join(f"{name}.yaml" for name in SCENARIOS)
    write_plan(harness, f"gpu: auto\nslow: {{min_increase: 3s}}\nimages: [{listed}]\nscenarios: [{files}]", **SCENARIOS)
    history = History(harness.folder / OUT / "history.db")
    _remember_earlier_nights(history, engine, working)

    def settled():
        return {name: r["run_id"] for name, r in reports(harness).items() if r["steps"] and not r["error"]}

    with start_night(harness) as process:
        eventually(lambda: len(settled()) >= 10 or process.poll() is not None, 600)
        process.kill()
    before = SimpleNamespace(record=record(harness), settled=settled(), started=reports(harness))
    run = run_night(harness, env={"GITHUB_STEP_SUMMARY": "step-summary.md"})
    return SimpleNamespace(harness=harness, killed=before, run=run, history=history)


def _remember_earlier_nights(history, engine, image):
    info, platform = engine.info(), f"linux/{engine.api.inspect_image(image)['Architecture']}"
    runner = {"target": "docker", "cpus": info["NCPU"], "storage": info["Driver"]}
    for seconds in (0.01, 0.03, 0.02, 0.01, 0.05):
        for name in NAMES:
            for scenario in SCENARIOS:
                report = past_report({scenario: seconds}, runner=runner, subject={"platform": platform})
                history.add(report, Series(name, scenario, "docker"), "earlier", Sensitivity())


def test_it_reports_exactly_the_broken_image_and_the_slowed_step(night):
    night.run.expect(1)
    found = jobs(night.harness)
    assert len(found) == 20
    assert {name: job["verdict"] for name, job in found.items() if job["verdict"] != "qualified"} == {
        "broken/ready/docker": "rejected"
    }
    assert [(name, f["kind"], f["step"]) for name, job in found.items() for f in job["flags"]] == [
        ("slowed/warm/docker", "slow", "warm")
    ]
    assert "verdict: qualified → rejected" in found["broken/ready/docker"]["changes"]
    last_words = night.run.stdout.rpartition("\nrejected  ")[2]
    assert "20 jobs: 19 qualified, 1 rejected; 1 flag" in last_words
    assert "no GPU qualification is claimed" in last_words
    assert "slowed/warm/docker: warm took 4" in last_words


def test_the_killed_night_left_no_green_record_and_no_container(night, images):
    assert (night.killed.record["state"], night.killed.record["verdict"] == "qualified") == ("running", False)
    for report in night.killed.started.values():
        eventually(lambda report=report: not images.leftovers(report["run_id"]))


def test_it_resumed_without_repeating_a_finished_job(night):
    found, settled = jobs(night.harness), night.killed.settled
    assert 10 <= len(settled) < 20
    assert {name: (found[name]["run_id"], found[name]["resumed"]) for name in settled} == {
        name: (run_id, True) for name, run_id in settled.items()
    }
    assert (
        night.run.stdout.count("· started ") == sum(not job["resumed"] for job in found.values()) <= 20 - len(settled)
    )
    night_id = record(night.harness)["id"]
    assert night_id == night.killed.record["id"]
    assert sorted(run.run_id for run in night.history.runs(Filter(night=night_id), None)) == sorted(
        job["run_id"] for job in found.values()
    )


def test_its_views_show_the_images_output_as_text(night):
    page, summary = ((night.run.out / name).read_text() for name in ("index.html", "summary.md"))
    assert "&lt;script&gt;alert(1)" in page
    assert "<script>" not in page
    assert "\x1b" not in page + summary + night.run.stdout
    assert (night.harness.folder / "step-summary.md").read_text() == summary + "\n"


def test_two_of_its_runs_are_compared_by_their_ids(night):
    found = jobs(night.harness)
    ids = [found[f"{name}/warm/docker"]["run_id"][:8] for name in ("alpha", "slowed")]
    diff = json.loads(night.harness.run("diff", *ids, "--json").expect(0).stdout)
    assert diff["same_image"] is False
    assert diff["before"]["size"] > 1_000_000
    assert "warm" in [timing["name"] for timing in diff["timings"] if timing["changed"]]
