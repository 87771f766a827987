import base64
import json
import os

import pytest

from harness.evidence.signing import PAYLOAD_TYPE, PREDICATE_TYPE, STATEMENT_TYPE
from harness.model.errors import InputError
from harness.preflight.variants import merge
from tests.preflight.sweeps import IMAGE
from tests.support.evidence import check

REPOSITORY, DIGEST = IMAGE.removesuffix(":1"), "sha256:" + "d" * 64
LATER = "2026-01-03T00:00:00Z"
UNPINNED = {"id": None, "digest": None}


def report(**changes):
    working = {
        "schema": 1, "gate": "qualify", "verdict": "qualified", "started_at": "2026-01-02T00:00:00Z", "seconds": 1,
        "subject": {"reference": IMAGE, "id": "sha256:1", "repository": REPOSITORY, "digest": DIGEST},
        "scenario": {"name": "server"}, "runner": {"target": "docker"}, "checks": [check("sync")],
    }  # fmt: skip
    return merge(working, changes)


def objections(sweep, image, *reports):
    for number, content in enumerate(reports):
        sweep.write(f"reports/{9 - number}/report.json", json.dumps(content))
    problems = sweep.problems({"image": image}, qualified=sweep.root / "reports")
    assert {problem.finding.kind for problem in problems} <= {"unqualified-image"}
    return "".join(problem.finding.explanation for problem in problems)


@pytest.mark.parametrize(
    ("image", "reports"),
    [
        (IMAGE, [report()]),
        (IMAGE.replace("/", "#", 1), [report()]),
        (f"{REPOSITORY}:other@{DIGEST}", [report()]),
        (f"{REPOSITORY}@{DIGEST}", [report(subject={"id": DIGEST, "repository": None})]),  # the containerd store
        ("docker.io/library/server:latest", [report(subject={"reference": "server"})]),
        (IMAGE, [report(verdict="rejected"), report(started_at=LATER)]),
        (IMAGE, [report(verdict="error"), report(started_at=LATER, runner={"accelerator": "cuda"})]),
        (IMAGE, [report(verdict="error", subject=UNPINNED, scenario={"name": "typo"}), report(started_at=LATER)]),
        (IMAGE, [report(), report(started_at=LATER, verdict="error", subject={"reference": "other", **UNPINNED})]),
        (IMAGE, [report(), report(started_at=LATER, verdict="rejected", gate="lint")]),
        (IMAGE, [report(checks=[check("sync"), check("user", "warned")])]),
    ],
)
def test_qualified_report_qualifies_its_image(sweep, image, reports):
    assert objections(sweep, image, *reports) == ""


@pytest.mark.parametrize(
    ("image", "reports", "says"),
    [
        (f"{REPOSITORY}:2", [report()], "no report for it"),
        (f"{IMAGE}@sha256:{'e' * 64}", [report()], "no report for it"),
        (f"other.example.com/lab/server@{DIGEST}", [report()], "no report for it"),
        (IMAGE, [report(gate="lint")], "not evidence"),
        (IMAGE, [report(runner={"target": "local"})], "not evidence"),
        (IMAGE, [report(subject={"id": None, "digest": None})], "not evidence"),
        (IMAGE, [report(verdict="incomplete")], "verdict incomplete"),
        (IMAGE, [report(), report(started_at=LATER, verdict="rejected")], "rejected"),
        (IMAGE, [report(verdict="rejected", scenario={"name": "other"}), report(started_at=LATER)], "scenario other"),
        (IMAGE, [report(), report(started_at=LATER, verdict="error", subject={"id": "sha256:2", "digest": None})], "verdict error"),
        (IMAGE, [report(), report(started_at=LATER, verdict="error")], "8/report.json, has the verdict error"),
        (IMAGE, [report(), report(started_at=LATER, verdict="incomplete")], "8/report.json, has the verdict incomplete"),
        (IMAGE, [report(verdict="error"), report()], "9/report.json, has the verdict error"),
        (IMAGE, [report(), report(started_at=LATER, verdict="error", subject=UNPINNED)], "verdict error"),
        (IMAGE, [report(), report(started_at=LATER, verdict="error", subject={"reference": None, **UNPINNED})], "verdict error"),
        (IMAGE, [report(), report(started_at="2026-01-01T23:00:00-05:00", verdict="rejected")], "rejected"),
        (IMAGE, [report(checks=[check("sync", "warned")])], "nothing passed"),
        (IMAGE, [report(), report(started_at=LATER, checks=[check("sync", "warned")])], "nothing passed"),
        (IMAGE, [report(checks=[])], "nothing was checked"),
        (IMAGE, [report(schema=2)], "not readable as reports: 9/report.json"),
    ],
)  # fmt: skip
def test_anything_less_does_not(sweep, image, reports, says):
    assert says in objections(sweep, image, *reports)


def envelope(content):
    statement = {"_type": STATEMENT_TYPE, "predicateType": PREDICATE_TYPE, "predicate": content}
    payload = base64.b64encode(json.dumps(statement).encode()).decode()
    return json.dumps({"payload": payload, "payloadType": PAYLOAD_TYPE, "signatures": []}).encode()


def holding(content):
    return lambda path: path.write_bytes(content)


def too_large(path):
    path.write_bytes(REJECTION)
    os.truncate(path, 65 << 20)


REJECTED = report(started_at=LATER, verdict="rejected")
REJECTION = json.dumps(REJECTED, indent=2).encode()
UNREADABLE = {
    "cut short": holding(REJECTION[:200]),
    "cut at its start": holding(REJECTION[:9]),
    "empty": holding(b""),
    "zeroed by a crash": holding(bytes(500)),
    "a later schema": holding(json.dumps({**REJECTED, "schema": 2}).encode()),
    "a later verdict": holding(json.dumps({**REJECTED, "verdict": "withdrawn"}).encode()),
    "no date": holding(json.dumps({**REJECTED, "started_at": "today"}).encode()),
    "Latin-1": holding(REJECTION.replace(b"server", b"s\xe9rver")),
    "a damaged envelope": holding(envelope(REJECTED)[:300]),
    "too large": too_large,
    "a dangling link": lambda path: path.symlink_to("gone"),
    "a link to itself": lambda path: path.symlink_to(path.name),
    "a link that leads outside": lambda path: path.symlink_to(__file__),
    "a FIFO": os.mkfifo,
}


@pytest.fixture
def newer(sweep):
    """The folder of a second run, beside one that qualified."""
    sweep.write("reports/old/report.json", json.dumps(report()))
    (folder := sweep.root / "reports/new").mkdir()
    return folder


@pytest.mark.parametrize("name", ["report.json", "report.dsse.json", "h100.json"])
@pytest.mark.parametrize("damage", UNREADABLE)
def test_report_that_cannot_be_read_is_not_outvoted(sweep, newer, name, damage):
    UNREADABLE[damage](newer / name)
    assert f"not readable as reports: new/{name}" in objections(sweep, IMAGE)


@pytest.mark.parametrize("end", ["gone", os.path.dirname(__file__)], ids=["dangling", "outside"])
def test_folder_that_is_not_followed_is_not_outvoted(sweep, newer, end):
    (newer / "run").symlink_to(end)
    assert "not readable as reports: new/run" in objections(sweep, IMAGE)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_report_reads_the_same_however_it_was_saved(sweep, newer, encoding):
    for content, says in ((REJECTED, "new/report.json says that it was rejected"), (report(started_at=LATER), "")):
        (newer / "report.json").write_text(json.dumps(content, indent=2), encoding, newline="\r\n")
        assert objections(sweep, IMAGE).partition(",")[0] == says


def test_report_is_held_to_its_envelope(sweep, newer):
    (newer / "report.dsse.json").write_bytes(envelope(REJECTED))
    assert "new/report.dsse.json says that it was rejected" in objections(sweep, IMAGE)
    (newer / "report.dsse.json").write_bytes(envelope(report()))
    (newer / "report.json").write_text(json.dumps(report()))
    assert objections(sweep, IMAGE) == ""
    (newer / "report.json").write_text(json.dumps(report(started_at=LATER)))
    assert "new/report.json (it is not the report that was signed)" in objections(sweep, IMAGE)


def test_other_files_are_ignored(sweep, newer):
    others = {
        "night.json": '{"schema": 1, "gate": "nightly", "verdict": "rejected"}',
        "problems.json": "[]",
        "notes.json": "not JSON",
        "settings.json": "{\n  // " + "a comment " * 20 + "\n}",
        "provenance.json": '{"payload": "e30=", "signatures": []}',
    }
    for name, content in others.items():
        (newer / name).write_text(content)
    (newer / "latest").symlink_to("../old")
    assert objections(sweep, IMAGE) == ""


def test_report_that_may_not_be_opened_is_named(sweep, newer, monkeypatch):
    def refuse(path, mode):  # root may open anything
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr(type(newer), "open", refuse)
    with pytest.raises(InputError, match=r"old/report\.json: cannot be read: Permission denied"):
        objections(sweep, IMAGE)


def test_missing_folder_is_bad_input(sweep):
    with pytest.raises(InputError, match="--qualified"):
        objections(sweep, IMAGE)


def test_reports_of_real_runs_are_read(harness, sweep, images):
    checks = "- {kind: file, path: /etc/passwd}"
    local = harness.local(checks).expect(0)
    assert sweep.kinds({"image": images.base}, qualified=local.out) == ["unqualified-image"]
    real = harness.qualify(images.base, checks).expect(0)
    assert sweep.kinds({"image": images.base}, qualified=real.out) == []
