"""What may stand in for tonight's result, and what a night's folder keeps."""

from datetime import UTC, datetime, timedelta

import pytest
from cryptography.hazmat.primitives import serialization as pem
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from harness import __version__
from harness.evidence.signing import signing_with
from harness.model.errors import InputError
from harness.model.night import Flag, Job, Night, Prewarm, Promotion
from harness.nightly import resume, verdict
from harness.nightly.folder import NightFolder
from harness.nightly.load import load_plan
from harness.nightly.signing import Signing
from tests.support.nights import write_plan
from tests.support.runs import past_report

PLAN = "vars: {TAG: one}\nimages: ['app:${TAG}']\nscenarios: [smoke.yaml]\n"
SMOKE = "version: 1\nvars: {FILE: /etc}\nchecks: [{kind: file, path: '${FILE}'}]"


def night_of(loaded=None, hours_ago=1, **more):
    started = f"{datetime.now(UTC) - timedelta(hours=hours_ago):%Y-%m-%dT%H:%M:%SZ}"
    fields = {"id": "20260101-000000-abcd", "name": "plan", "harness": __version__, "started_at": started}
    return Night(**{**fields, "plan_sha256": loaded and loaded.sha256, **more})


@pytest.fixture
def loaded(harness):
    return load_plan(write_plan(harness, PLAN, smoke=SMOKE), {})


@pytest.mark.parametrize(
    ("last", "by_itself", "when_asked"),
    [
        ({}, None, None),
        ({"state": "interrupted"}, None, None),
        ({"state": "finished"}, "it has finished", None),
        ({"hours_ago": 13}, "not in the last", None),
        ({"hours_ago": -2}, "not in the last", None),
        ({"harness": "0.0.0"}, "begun by harness 0.0.0", "begun by harness 0.0.0"),
    ],
)
def test_only_a_recent_unfinished_night_goes_on_by_itself(loaded, last, by_itself, when_asked):
    for is_asked_for, cause in ((False, by_itself), (True, when_asked)):
        found = resume.why_not_resumable(night_of(loaded, **last), loaded, is_asked_for)
        assert cause in found if cause else found is None


@pytest.mark.parametrize(
    ("plan", "smoke", "options", "goes_on"),
    [
        (PLAN + "# tonight\nparallel: 9\ntimeout: 1h", SMOKE + " # edited", ({},), True),
        (PLAN, SMOKE, ({"TAG": "two"},), False),
        (PLAN, SMOKE, ({}, "auto"), False),
        (PLAN, SMOKE.replace("/etc", "/usr"), ({},), False),
        (PLAN + "set: {FILE: /usr}", SMOKE, ({},), False),
        (PLAN + "targets: [{name: docker, target: 'k8s:eu'}]", SMOKE, ({},), False),
    ],
)
def test_a_change_to_what_is_qualified_begins_a_new_night(harness, loaded, plan, smoke, options, goes_on):
    changed = load_plan(write_plan(harness, plan, smoke=smoke), *options)
    assert (resume.why_not_resumable(night_of(loaded), changed, True) is None) is goes_on


@pytest.mark.parametrize(
    ("change", "stands"),
    [
        ({}, True),
        ({"failed": ["sync"]}, True),
        ({"failed": ["sync"], "error": {"summary": "interrupted by SIGTERM"}}, False),
        ({"verdict": "error"}, False),
        ({"checks": [{"id": "sync", "kind": "command", "status": "warned", "summary": "it warned"}]}, False),
        ({"subject": {"reference": "another"}}, False),
        ({"scenario": {"name": "smoke", "sha256": "another"}}, False),
    ],
)
def test_only_a_whole_verdict_on_the_pinned_image_stands(loaded, change, stands):
    job = loaded.jobs[0]
    report = past_report(**{"scenario": job.scenario_record, "steps": [{"name": "boot", "seconds": 1}], **change})
    assert resume.is_reusable(report, job, "trainer:nightly") is stands


def test_the_folder_keeps_the_last_nights_and_all_that_is_not_its_own(harness):
    harness.write("out/earlier/notes/keep.txt", "mine")
    folder = NightFolder(harness.folder / "out", print)
    for day in (1, 2, 3):
        folder.write(night_of(id=f"2026010{day}-000000-abcd"), {})
        folder.emptied("a/b/c")
        folder.archive(folder.last_night(), keep=2)
    assert sorted(path.name[:8] for path in (folder.path / "earlier").iterdir()) == ["20260102", "20260103", "notes"]
    assert (folder.path / "earlier/20260103-000000-abcd/jobs/a/b/c").is_dir()
    assert folder.last_night() is None
    harness.write("out/index.html", "a site")
    with pytest.raises(InputError, match="belongs to no nightly run"):
        folder.last_night()
    folder.write(night_of(id="../../elsewhere"), {})
    with pytest.raises(InputError, match="not the record of a nightly run"):
        folder.last_night()
    folder.close()


@pytest.mark.parametrize(
    ("verdicts", "promotion", "strict", "code"),
    [
        (["qualified"], {"status": "planned"}, False, 0),
        (["qualified"], {"status": "withheld"}, True, 1),
        (["qualified", "incomplete"], {"status": "withheld"}, False, 3),
        (["error", "incomplete"], {"status": "promoted"}, False, 2),
        (["error", "rejected"], {"status": "error"}, False, 1),
        (["qualified"], {"status": "refused"}, False, 1),
        (["qualified"], {"status": "error"}, False, 2),
        (["qualified"], {"status": "promoted", "prewarms": [Prewarm(context="eu", problems=["dead"])]}, False, 2),
    ],
)
def test_exit_code(verdicts, promotion, strict, code):
    names = {"image": "i", "scenario": "s", "target": "t", "flags": [Flag(kind="slow", step="sync", summary="")]}
    jobs = [Job(name=word, finished=True, verdict=word, **names) for word in verdicts]
    promotions = [Promotion(image="i", to="t", **promotion)]
    word, _ = verdict.decide(jobs, promotions, "finished")
    assert verdict.exit_code(night_of(jobs=jobs, promotions=promotions, verdict=word), strict) == code
    assert verdict.decide(jobs, promotions, "running")[0] != "qualified"


def test_with_a_key_only_what_that_key_signed_stands(harness, loaded):
    for name in ("ours", "theirs"):
        harness.write(
            name,
            Ed25519PrivateKey.generate().private_bytes(pem.Encoding.PEM, pem.PrivateFormat.PKCS8, pem.NoEncryption()),
        )
    ours, theirs, folder = str(harness.folder / "ours"), str(harness.folder / "theirs"), harness.folder
    signing, report = Signing(loaded, ours), past_report(failed=["sync"])
    assert not signing.covers(report, folder)
    harness.write("report.dsse.json", signing_with(ours)(report))
    assert signing.covers(report, folder)
    assert not signing.covers(report.model_copy(update={"verdict": "qualified"}), folder)
    assert not Signing(loaded, theirs).covers(report, folder)
