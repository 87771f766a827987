"""promote, preflight --qualified and a resumed nightly run take and refuse the same reports."""

from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from harness.evidence.reading import open_report
from harness.model.errors import InputError
from harness.nightly import resume
from harness.preflight.qualified import QualifiedImages
from harness.release.evidence import read_evidence
from harness.release.policy import default_policy
from harness.release.validity import refusals_of
from tests.support.evidence import H100, Desk, check, edited
from tests.support.oci import Pushed

IMAGE = Pushed(
    "registry.example/a", {"digest": "sha256:" + "1" * 64}, {"config": {"digest": "sha256:" + "2" * 64}}, "linux/amd64"
)
REFERENCE = "registry.example/a:nightly"
CHANGES = {
    "nothing": ({}, True),
    "a warning": ({"checks": [check("sync"), check("user", "warned")]}, True),
    "a field of a later release": ({"later": 1}, True),
    "a failed check": ({"checks": [check("sync"), check("user", "failed")]}, False),
    "a check that could not tell": ({"checks": [check("sync"), check("user", "error")]}, False),
    "a skipped check": ({"checks": [check("sync"), check("user", "skipped")]}, False),
    "only warnings": ({"checks": [check("sync", "warned")]}, False),
    "no checks": ({"checks": []}, False),
    "an error": ({"error": {"summary": "interrupted"}}, False),
    "lint's gate": ({"gate": "lint"}, False),
    "a nightly run's gate": ({"gate": "nightly", "id": "1", "name": "n"}, False),
    "the local target": ({"runner": {"target": "local", "gpus": [{"name": H100}]}}, False),
    "a later schema": ({"schema": 2}, False),
    "no date": ({"started_at": "today"}, False),
    "a time that is no number": ({"seconds": float("nan")}, False),
    "half a character": ({"reason": "\ud800"}, False),
}


def promote_takes(file):
    policy = default_policy()
    try:
        evidence, damaged = read_evidence([file], policy)
    except InputError:
        return False
    return not damaged and not refusals_of(evidence[0], policy, datetime.now(UTC))


def preflight_takes(file):
    return not QualifiedImages(file.parent).findings(REFERENCE)


def nightly_takes(file):
    try:
        report = open_report(file)
    except InputError:
        return False
    return resume.is_reusable(report, SimpleNamespace(scenario_record=report.scenario), REFERENCE)


@pytest.mark.parametrize("change", CHANGES)
def test_report_that_says_qualified_is_judged_alike(tmp_path, change):
    fields, is_taken = CHANGES[change]
    file = Desk(tmp_path).report(IMAGE, steps=[{"name": "boot", "seconds": 1}])
    edited(file, lambda data: data.update(fields))
    assert [takes(file) for takes in (promote_takes, preflight_takes, nightly_takes)] == [is_taken] * 3


@pytest.mark.parametrize("digest", [None, "sha256:1"], ids=["none", "malformed"])
def test_report_with_an_id_but_no_digest_vouches_for_an_image_but_cannot_ship_it(tmp_path, digest):
    file = Desk(tmp_path).report(IMAGE, subject=dict.fromkeys(("digest", "manifest_digest", "config_digest"), digest))
    assert (promote_takes(file), preflight_takes(file)) == (False, True)


@pytest.mark.parametrize(
    ("name", "fields", "is_taken"),
    [
        ("report.json", {}, True),
        ("report.json", {"later": 1}, False),
        ("report.dsse.json", {"payloadType": "text/plain"}, False),
        ("report.dsse.json", {"signatures": None}, False),
    ],
)
def test_signed_report_is_judged_alike(tmp_path, name, fields, is_taken):
    file = Desk(tmp_path).report(IMAGE, key="ci")
    edited(file.with_name(name), lambda data: data.update(fields))
    assert (promote_takes(file), preflight_takes(file)) == (is_taken, is_taken)
