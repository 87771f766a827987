"""What changed between two reports."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.evidence.reading import open_record
from harness.history.comparison import Sides
from harness.history.observation import Series
from harness.history.slowness import Sensitivity
from harness.history.store import History
from harness.model.errors import InputError
from harness.model.night import Job, Night
from harness.report import diff_text
from harness.report.diff import compare
from tests.support.runs import past_report, save

OLD = {"numpy": "2.1.0", "torch": "2.8.0+cu128", "cupy": "13.6.0", "gone": "1", "same": "1"}
NEW = {"numpy": "2.10.0", "torch": "2.8.0+cpu", "cupy": "13.5.1", "extra": "2", "same": "1"}


def nights():
    before = past_report(
        {"sync": 10, "native": 2, "tiny": 0.01}, size=10**9, driver="550.1", facts={"sync": {"installed": OLD}}
    )
    more = {"size": 12 * 10**8, "driver": "570.2", "digest": "b", "facts": {"sync": {"installed": NEW}}}
    return before, past_report({"sync": 25, "native": 2, "tiny": 0.2}, failed=["native"], **more)


def test_it_names_verdicts_timings_packages_size_and_driver(harness):
    for name, report in zip(("old/report.json", "new.json"), nights(), strict=True):
        save(harness, name, report)
    lines = [" ".join(line.split()) for line in harness.run("diff", "old", "new.json").expect(0).stdout.splitlines()]
    assert lines[3:] == [
        "verdict qualified → rejected",
        "check native passed → failed: native broke",
        "image sha256:a00000000000 → sha256:b00000000000",
        "driver 550.1 → 570.2",
        "size 1.0 GB → 1.2 GB (+200.0 MB, +20.0%)",
        "package cupy 13.6.0 → 13.5.1 (downgraded)",
        "package extra none → 2",
        "package gone 1 → none",
        "package numpy 2.1.0 → 2.10.0",
        "package torch 2.8.0+cu128 → 2.8.0+cpu",
        "time sync 10s → 25s (+15s, 2.5x)",
        "",
        "same scenario, 1 package, 2 timings (within 20% or 0.5s)",
    ]
    found = json.loads(harness.run("diff", "old", "new.json", "--json", "--strict").expect(1).stdout)
    assert [package["change"] for package in found["packages"]] == [
        "downgraded",
        "added",
        "removed",
        "upgraded",
        "changed",
    ]


def test_what_was_not_recorded_is_never_called_unchanged():
    told = diff_text.render(compare(past_report(), past_report()))
    assert "same       verdict, every check's status, image, scenario, 2 timings" in told
    assert "unknown    packages: no check listed any" in told
    assert "unknown    size: neither report has it" in told


def test_compressed_size_of_the_containerd_store_is_not_set_against_an_unpacked_one():
    smaller, larger = (past_report(subject={"id": "sha256:1", "digest": "sha256:1", "size": n}) for n in (400, 500))
    across, within = compare(past_report(size=900), smaller), compare(smaller, larger)
    assert "size: only one run used the containerd image store" in diff_text.render(across)
    assert [(each.before.size, each.after.size) for each in (across, within)] == [(None, None), (400, 500)]


def test_a_sync_that_failed_has_removed_no_package():
    diff = compare(nights()[0], past_report(failed=["sync"], facts={"sync": {"installed": {}}}))
    assert diff.packages == ()
    assert "packages of sync: only the first run listed them" in diff.not_compared


@pytest.mark.parametrize(
    ("before", "after", "worse"),
    [
        ({}, {}, False),
        ({"failed": ["sync"]}, {}, False),
        ({"failed": ["sync"]}, {"failed": ["sync"]}, False),
        ({"scope": "gpu"}, {}, True),
        ({"seconds": {"sync": 1, "dropped": 1}}, {}, True),
        ({}, {"seconds": {"sync": 99, "added": 1}}, False),
        ({}, {"verdict": "incomplete"}, True),
    ],
)
def test_worse_means_that_less_was_proved(before, after, worse):
    assert compare(past_report(**before), past_report(**after)).worse is worse


def test_an_images_text_stays_text():
    hostile = {"sync": {"installed": {"a\x1b[2J\n::error::b": "1\n##[group]"}}}
    told = diff_text.render(compare(nights()[0], past_report(facts=hostile)))
    assert "a\\x1b[2J" in told
    assert not any(mark in told for mark in ("\x1b", "\n::", "##["))


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_report_reads_the_same_as_windows_saves_it(tmp_path, encoding):
    report = past_report(started_at="2026-01-01T23:00:00Z")
    local = report.model_copy(update={"started_at": "2026-01-02T04:30:00+05:30"})
    (tmp_path / "report.json").write_bytes(
        local.model_dump_json(indent=1, by_alias=True).replace("\n", "\r\n").encode(encoding)
    )
    assert open_record(tmp_path) == report


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "is empty"),
        (b"\xff\xff{}", "not valid UTF-8"),
        (b"[" * 200_000, "nested too deeply"),
        (b'{"seconds": NaN}', "out of range"),
        (b"[]", "it has no `schema`"),
        (b'{"schema": 2}', "reads schema 1, not 2"),
        (b'{"schema": 1}', "verdict: Field required"),
        (past_report(started_at="yesterday").model_dump_json(by_alias=True).encode(), "yesterday"),
        (past_report(reason="@").model_dump_json(by_alias=True).replace("@", "\\ud800").encode(), "not a valid report"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_no_report_is_named(tmp_path, content, cause):
    (tmp_path / "report.json").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        open_record(tmp_path)


@settings(max_examples=60)
@given(
    st.recursive(
        st.none() | st.integers() | st.sampled_from(["", "1.0", "x\n"]),
        lambda inner: st.lists(inner) | st.dictionaries(st.sampled_from(["numpy", "\x1b"]), inner),
        max_leaves=5,
    )
)
def test_facts_of_any_shape_can_be_compared(value):
    odd = past_report(facts={"sync": dict.fromkeys(("installed", "uv", "python"), value)})
    assert "from" in diff_text.render(compare(nights()[0], odd))


def test_two_nights_are_compared_job_by_job(harness):
    steady, (before, after) = past_report(), nights()
    for folder, reports in (
        ("old", {"steady": steady, "broke": before, "dropped": steady}),
        ("new", {"steady": steady, "broke": after}),
    ):
        jobs = [Job(name=name, image="i", scenario="s", target="t", finished=True, folder=name) for name in reports]
        save(harness, f"{folder}/night.json", Night(id="1", name="n", started_at=steady.started_at, jobs=jobs))
        for name, report in reports.items():
            save(harness, f"{folder}/{name}/report.json", report)
    sides, old, new = Sides(History(harness.folder / "none")), str(harness.folder / "old"), str(harness.folder / "new")
    lines = [" ".join(line.split()) for line in diff_text.render_night(sides.between(old, new)).splitlines()]
    assert lines[:2] + lines[-2:] == [
        "job broke",
        "verdict qualified → rejected",
        "same 1 job: steady",
        "gone 1 job: dropped",
    ]
    with pytest.raises(InputError, match="only one is a nightly run"):
        sides.between(old, f"{new}/broke")


def test_a_night_against_its_history_names_the_jobs_that_proved_nothing(harness):
    history, tonight = History(harness.folder / "elsewhere/history.db"), str(harness.folder / "elsewhere")
    for name in ("steady", "waiting", "dropped"):
        history.add(past_report(), Series(name, "s", "t"), "last", Sensitivity())
    history.add(past_report(), Series("another-plans", "s", "t"), "other", Sensitivity())
    names, report = {"image": "i", "scenario": "s", "target": "t"}, past_report()
    jobs = [Job(name="steady/s/t", finished=True, folder="steady", **names), Job(name="waiting/s/t", **names)]
    save(harness, "elsewhere/night.json", Night(id="tonight", name="n", started_at=report.started_at, jobs=jobs))
    save(harness, "elsewhere/steady/report.json", report)
    with pytest.raises(InputError, match="is not in"):
        Sides(history).since_last_time(tonight)
    history.add(report, Series("steady", "s", "t"), "tonight", Sensitivity())
    told = harness.run("diff", "elsewhere/night.json", "--strict").expect(1).stdout
    assert [" ".join(line.split()) for line in told.splitlines()] == [
        "same 1 job: steady/s/t",
        "not run 1 job: waiting/s/t",
        "gone 1 job: dropped/s/t",
    ]
