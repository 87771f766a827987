"""Which steps count as slow, and which checks as having flipped."""

import random

import pytest

from harness.history.observation import Series
from harness.history.slowness import Sensitivity, baseline
from harness.history.store import History
from tests.support.runs import past_report

SERIES = Series("trainer", "smoke", "docker")
STEADY = [10.2, 9.8, 10.1, 9.9, 10.0, 10.3, 9.7, 10.0]


@pytest.fixture
def add(tmp_path):
    def added(seconds=10, series=SERIES, **more):
        return History(tmp_path / "history.db").add(past_report({"sync": seconds}, **more), series, None, Sensitivity())

    return added


def kinds(judged):
    return [(flag.kind, flag.step) for flag in judged.flags]


@pytest.mark.parametrize(
    ("past", "now", "is_slow"),
    [
        (STEADY, 14, True),
        (STEADY, 11.5, False),
        (STEADY, 2, False),
        (STEADY[:4], 100, False),  # too few to know
        ([10, 14, 7, 12, 9, 15, 6, 11], 14, False),  # the same time, but within this step's noise
        ([10, 14, 7, 12, 9, 15, 6, 11], 40, True),
        ([0.01] * 8, 0.9, False),  # ninety times as long, and still nothing
        ([600] * 8, 700, False),
        ([10, 10, 300, 10, 10, 10, 10, 10], 20, True),  # one freak night hides nothing
        ([10, 30, 10, 10, 10, 30, 10, 10, 30, 10], 31, False),  # a cold cache on some nights
    ],
)
def test_a_step_is_slow_only_beyond_its_own_noise(add, past, now, is_slow):
    for seconds in past:
        add(seconds)
    assert kinds(add(now)) == ([("slow", "sync")] if is_slow else [])


@pytest.mark.parametrize("runs", [5, 10, 20])
def test_noise_is_seldom_flagged_and_a_doubling_nearly_always(runs):
    noise, alarms, caught = random.Random(runs), 0, 0
    for _ in range(2000):
        *past, now = (30 * noise.lognormvariate(0, 0.08) for _ in range(runs + 1))
        limit = baseline(past, 0, Sensitivity()).limit
        alarms, caught = alarms + (now > limit), caught + (2 * now > limit)
    assert alarms < 10
    assert caught > 1750


def test_a_regression_stays_flagged_until_it_is_the_new_normal(add):
    for seconds in STEADY:
        add(seconds, driver="550.1")
    flags = [add(20, driver="570.2").flags for _ in range(11)]
    assert [bool(found) for found in flags] == [True] * 9 + [False] * 2
    assert flags[2][0].summary.endswith("slow for 3 runs now; the driver was 550.1")


def test_only_comparable_runs_of_the_same_job_count(add):
    for seconds in STEADY:
        add(seconds, gpus=["H100"])
    assert not add(50, gpus=["T4"]).flags
    assert not add(50, gpus=["H100"], runner={"target": "docker", "cpus": 2, "gpus": [{"name": "H100"}]}).flags
    assert not add(50, Series("other", "smoke", "docker"), gpus=["H100"]).flags
    judged = add(50, gpus=["H100"], digest="b", sha256="2")
    assert "the scenario has changed" in judged.flags[0].summary
    assert [point.seconds for point in judged.trends[0].points] == [*STEADY, 50]


def test_the_time_of_a_failure_is_neither_flagged_nor_learnt(add):
    for seconds in STEADY:
        add(seconds)
    assert [add(600, failed=["sync"], digest="b").flags for _ in range(9)] == [()] * 9
    assert kinds(add(20, digest="c")) == [("slow", "sync")]


def test_a_check_that_flips_on_one_digest_is_flagged_each_way(add):
    add(driver="550.1")
    broke = add(failed=["sync"], driver="570.2")
    assert kinds(broke) == [("flip", "sync")]
    assert "failed, but passed on the same digest" in broke.flags[0].summary
    assert "the driver was 550.1" in broke.flags[0].summary
    assert not add(failed=["sync"]).flags
    assert "it passed 2 of 4 runs" in add().flags[0].summary


@pytest.mark.parametrize("change", [{"digest": "b"}, {"sha256": "2"}, {"gpus": ["T4"]}], ids=str)
def test_another_digest_scenario_or_gpu_is_no_flip(add, change):
    add()
    assert not add(failed=["sync"], **change).flags


def test_a_skip_or_an_error_is_no_flip_and_hides_none(add):
    add()
    for status in ("skipped", "error"):
        assert not add(checks=[{"id": "sync", "kind": "uv-sync", "status": status, "summary": ""}]).flags
    assert kinds(add(failed=["sync"])) == [("flip", "sync")]


def test_a_flaky_test_is_named_in_place_of_its_suite(tmp_path):
    history, suite = History(tmp_path / "history.db"), dict.fromkeys(("suite", "suite::a", "suite::b"), 1)
    history.add(past_report(suite), SERIES, None, Sensitivity())
    judged = history.add(past_report(suite, failed=["suite", "suite::b"]), SERIES, None, Sensitivity())
    assert kinds(judged) == [("flip", "suite::b")]


@pytest.mark.parametrize(("target", "flags"), [("docker", [("slow", "boot")]), ("k8s:eu", [])])
def test_a_slow_boot_counts_except_where_it_is_a_queue(add, target, flags):
    for seconds in (*STEADY, 300):
        judged = add(runner={"target": target}, steps=[{"name": "boot", "seconds": seconds}])
    assert kinds(judged) == flags
