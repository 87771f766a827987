"""Each refusal is exit 1, says why, and leaves both registries as they were."""

import base64
import json
from dataclasses import replace

import pytest

from harness.release.promotion import promote
from tests.support.evidence import ago, check, edited
from tests.support.fronts import Answer, serving
from tests.support.oci import OCI, Repo

NO_DIGESTS = {"id": None, "config_digest": None, "repository": None, "digest": None, "manifest_digest": None}


def radeon_graphics(pci_id):
    gpu = {"name": "AMD Radeon Graphics", "architecture": "gfx942", "pci_id": pci_id}
    return {"runner": {"target": "docker", "gpus": [gpu]}}


def ran_on(target, partition=None):
    return {"runner": {"target": target, "partition": partition, "gpus": [{"name": "H100"}]}}


@pytest.fixture(scope="module")
def image(staging):
    return Repo(staging.address).image()


@pytest.fixture
def refused(desk, target, staging, production):
    def refused(reports, policy="", tag="stable", **options):
        before = staging.snapshot(), production.snapshot()
        outcome = promote(reports, f"{target.name}:{tag}", desk.policy(policy), apply=True, **options)
        assert (outcome.result, outcome.exit_code) == ("refused", 1)
        assert (staging.snapshot(), production.snapshot()) == before
        assert all(each.expected and each.found and each.fix for each in outcome.refusals)
        return [f"{each.rule}: {each.summary}; {each.found}" for each in outcome.refusals]

    return refused


CASES = {
    "rejected": ({"verdict": "rejected", "reason": "sync failed"}, "", "verdict: has the verdict rejected; rejected: sync failed"),
    "error": ({"verdict": "error"}, "", "verdict: has the verdict error"),
    "only": ({"verdict": "incomplete", "checks": [check("sync"), check("native", "skipped")]}, "", "verdict: has the verdict incomplete"),
    "only, called qualified": ({"checks": [check("sync"), check("native", "skipped")]}, "", "verdict: says qualified, but its checks do not; native did not run"),
    "failed, called qualified": ({"checks": [check("sync", "failed")]}, "", "verdict: says qualified, but its checks do not; sync failed"),
    "no checks": ({"checks": []}, "", "verdict: says qualified, but its checks do not; nothing was checked"),
    "all warned": ({"gpu": None, "checks": [check("sync", "warned")]}, "scope: cpu-only\nallow_discovery: true\nallow_accepted: true", "verdict: says qualified, but its checks do not; nothing passed"),
    "cpu-only": ({"gpu": None}, "", "scope: is cpu-only"),
    "cpu-only, called gpu": ({"gpu": None, "scope": "gpu"}, "", "scope: says scope gpu, but its run does not; device skipped"),
    "cpu-only for this scenario": ({"gpu": None}, "scope: cpu-only\nscenarios: {name: trainer, scope: gpu}", "scope: is cpu-only"),
    "old": ({"started_at": ago(days=3)}, "", "age: is too old"),
    "older than max_age": ({"started_at": ago(minutes=61)}, "max_age: 1h", "age: is too old"),
    "future": ({"started_at": ago(hours=-2)}, "", "age: is dated in the future"),
    "no time zone": ({"started_at": ago(hours=1)[:-1]}, "", "age: has no valid date"),
    "lint": ({"gate": "lint"}, "", "evidence: is no evidence about an image; a report of `lint`"),
    "local": ({"runner": {"target": "local"}}, "", "evidence: is no evidence about an image; a report of `--target local`"),
    "only an id": ({"subject": {**NO_DIGESTS, "id": "sha256:" + "1" * 64}}, "", "evidence: is no evidence about an image; a run that pinned no image"),
    "a tag for a digest": ({"subject": {"digest": "nightly"}}, "", "evidence: is no evidence about an image; 'nightly', which is not a digest"),
    "another config": ({"subject": {"config_digest": "sha256:" + "1" * 64}}, "", "digest: is about another digest"),
    "another manifest": ({"subject": {"manifest_digest": "sha256:" + "1" * 64}}, "", "digest: is about another digest"),
    "gone": ({"subject": {"digest": "sha256:" + "1" * 64}}, "", "source: the qualified digest is not in the registry"),
    "another platform": ({"subject": {"platform": "linux/arm64"}}, "", "platform: is about another platform; linux/arm64"),
    "a platform it lacks": ({}, "platforms: [linux/amd64, linux/arm64]", "platform: the image is not for linux/arm64"),
    "a scenario for no platform": ({}, "scenarios: [trainer, {name: b, platforms: linux/arm}]", "platform: the scenario b applies to no platform"),
    "missing scenario": ({}, "scenarios: [trainer, serving]", "scenario: the scenario serving has no report; trainer"),
    "discovered": ({"scenario": {"name": "discovered", "discovered": True}}, "", "scenario: had no scenario"),
    "discovered under a name": ({"scenario": {"name": "trainer", "discovered": True}}, "scenarios: trainer", "scenario: had no scenario"),
    "hash": ({}, f"scenarios: [{{name: trainer, sha256: {'b' * 64}}}]", "hash: ran another version of the scenario trainer; aaaa"),
    "absent check": ({}, "checks: [synk]", "check: the check synk did not pass; no check has that id; did you mean 'sync'?"),
    "skipped check": ({"gpu": None}, "scope: cpu-only\nchecks: [device]", "check: the check device did not pass; skipped in"),
    "warned check": ({"checks": [check("sync", "warned"), check("user")]}, "scenarios: {name: trainer, checks: sync}", "check: the check sync did not pass in trainer; warned in"),
    "lint's check": ({"checks": [check("sync"), check("user", kind="lint")]}, "checks: user", "check: the check user did not pass"),
    "another GPU": ({"gpu": "NVIDIA L40S"}, "gpus: L4", "gpu: the image was not qualified on L4; NVIDIA L40S"),
    "another GPU of that architecture": (radeon_graphics("1002:74a5"), "gpus: MI300X", "gpu: the image was not qualified on MI300X; AMD Instinct MI325X (gfx942, 1002:74a5)"),
    "a GPU whose model is not known": (radeon_graphics(None), "gpus: MI300X", "gpu: the image was not qualified on MI300X; AMD Radeon Graphics (gfx942)"),
    "another architecture": (radeon_graphics("1002:74a1"), "gpus: gfx94", "gpu: the image was not qualified on gfx94"),
    "one GPU of two": ({}, "scenarios: {name: trainer, gpus: [H100, A100]}", "gpu: the scenario trainer was not qualified on A100"),
    "another target": ({}, "targets: slurm", "target: the image has no report from slurm; reports from docker"),
    "another context": (ran_on("k8s:production"), "targets: kubernetes:prod", "target: the image has no report from k8s:prod; reports from k8s:production"),
    "another partition than it asked for": (ran_on("slurm:gpu", "spare"), "targets: slurm:gpu", "target: the image has no report from slurm:gpu; reports from slurm:spare"),
    "Apptainer outside Slurm": (ran_on("apptainer"), "scenarios: {name: trainer, targets: [apptainer, slurm]}", "target: the scenario trainer has no report from slurm; reports from apptainer"),
    "a GPU that ran no kernel": ({"scope": "cpu-only"}, "scope: cpu-only\ngpus: H100", "gpu: the image was not qualified on H100; no kernel ran"),
}  # fmt: skip


@pytest.mark.parametrize(("fields", "policy", "reason"), CASES.values(), ids=CASES)
def test_refused_for_exactly_one_reason(desk, image, refused, fields, policy, reason):
    assert [each[: len(reason)] for each in refused([desk.report(image, **fields)], policy)] == [reason]


@pytest.mark.parametrize(
    ("fields", "policy"),
    [
        ({"gpu": None}, "scope: cpu-only"),
        (radeon_graphics("1002:74a1"), "gpus: [MI300X, gfx942, gfx9*, '1002:74A1']"),
        (ran_on("slurm", "gpu"), "targets: [slurm, slurm:gpu]"),
        (ran_on("k8s:arn:aws:eks:eu:1:cluster/a"), "targets: [kubernetes, k8s, k8s:arn:aws:eks:eu:1:cluster/a]"),
        ({"started_at": ago(days=3)}, "max_age: 4d"),
        ({"started_at": ago(minutes=-2)}, ""),
        ({"scenario": {"name": "discovered", "discovered": True}}, "scenarios: [discovered]"),
        (
            {},
            f"scenarios: {{name: trainer, sha256: [{'b' * 64}, sha256:{'A' * 64}], checks: [sync, device], gpus: H100 80GB}}",
        ),
    ],
)
def test_what_the_policy_allows_is_not_refused(desk, image, target, fields, policy):
    assert promote([desk.report(image, **fields)], f"{target.name}:a", desk.policy(policy)).result == "planned"


def test_good_report_does_not_outweigh_a_bad_one(desk, image, refused):
    assert (
        len(refused([desk.report(image), desk.report(image, name="extra", verdict="rejected")], "scenarios: trainer"))
        == 1
    )


def test_scenario_that_the_policy_does_not_name_cannot_supply_a_check_or_a_gpu(desk, image, refused):
    reports = [desk.report(image), desk.report(image, name="easy", gpu="NVIDIA A100", checks=[check("native")])]
    reasons = refused(reports, "scenarios: trainer\nchecks: native\ngpus: A100")
    assert [reason.partition(":")[0] for reason in reasons] == ["check", "gpu"]


def test_report_on_another_digest_does_not_count_for_its_scenario(desk, source, image, refused):
    reports = [desk.report(image), desk.report(other := source.image(), name="serving")]
    about, missing = refused(reports, "scenarios: [trainer, serving]")
    assert about.startswith(f"digest: is about another digest; digest {other.digest}")
    assert missing.startswith("scenario: the scenario serving has no report")


def test_from_a_tag_that_has_moved(desk, source, refused):
    report = desk.report(source.image("nightly"))
    source.image("nightly")
    assert refused([report], source=f"{source.name}:nightly")[0].startswith("digest: is about another digest")


@pytest.mark.parametrize("disguise", ["none", "no platform", "nested", "a second amd64", "a variant"])
def test_every_image_of_an_index_needs_a_report(desk, source, refused, disguise):
    amd = source.image()
    other = source.image(
        platform={"a second amd64": "linux/amd64", "a variant": "linux/amd64/v3"}.get(disguise, "linux/arm64")
    )
    child = {"no platform": replace(other, platform=None), "nested": source.index([other])}.get(disguise, other)
    policy = "platforms: linux/amd64" if disguise == "a variant" else ""
    assert refused([desk.report(amd, source.index([amd, child]))], policy) == [
        f"platform: {other.platform} has no report; none"
    ]


def test_each_platform_needs_the_target_from_a_scenario_that_counts(desk, source, target, refused):
    amd, arm = source.image(), source.image(platform="linux/arm64")
    index, on_slurm = source.index([amd, arm]), ran_on("slurm:gpu", "gpu")
    reports = [desk.report(amd, index, **on_slurm), desk.report(arm, index), desk.report(arm, index, "b", **on_slurm)]
    assert refused(reports, "targets: slurm\nscenarios: trainer") == [
        "target: the image has no report from slurm on linux/arm64; reports from docker"
    ]
    one_each = "scenarios: [{name: b, platforms: linux/arm64}, {name: trainer, targets: slurm, platforms: linux/amd64}]"
    for policy in ("targets: slurm", one_each):
        assert promote(reports, f"{target.name}:a", desk.policy(policy)).result == "planned"


def test_image_does_not_escape_its_report_by_the_type_of_its_config(desk, source, refused):
    amd, arm = source.image(), source.image(None, "linux/arm64", (*OCI[:2], "text/plain", OCI[3]))
    assert refused([desk.report(amd, source.index([amd, arm]))]) == ["platform: linux/arm64 has no report; none"]


def test_index_that_offers_an_image_as_another_platform(desk, source, refused):
    image = source.image()
    (reason,) = refused([desk.report(image, source.index([replace(image, platform="linux/arm64")]))])
    assert reason.startswith("platform: the index offers a linux/amd64 image as linux/arm64")


def test_artifact_is_not_an_image(desk, source, refused):
    chart = source.manifest(
        OCI[1], None, "linux/amd64", config=source.blob("application/vnd.cncf.helm.config.v1+json", b"{}"), layers=[]
    )
    assert "holds no image" in refused([desk.report(chart)])[-1]


def test_immutable_tag_and_unexpected_current(desk, image, target, refused):
    old = target.image("v1")
    assert refused([desk.report(image)], "immutable: [latest, 'v[0-9]*']", "v1") == [
        f"immutable: the tag v1 is immutable, by the policy's `v[0-9]*`; {old.digest}"
    ]
    assert refused([desk.report(image)], tag="v1", current="sha256:" + "1" * 64)[0].startswith("current:")


def change_payload(envelope):
    payload = base64.b64decode(envelope["payload"]).replace(b'"cpu-only"', b'"gpu"')
    envelope["payload"] = base64.b64encode(payload).decode()


TAMPERING = {
    "report edited": (lambda report, envelope: edited(report, lambda data: data.update(scope="gpu")), "is not the report that was signed; differences in scope"),
    "payload edited": (lambda report, envelope: edited(envelope, change_payload), "was changed after it was signed"),
    "signatures removed": (lambda report, envelope: edited(envelope, lambda data: data.update(signatures=[])), "is not signed by a trusted key; no signature"),
    "signature garbled": (lambda report, envelope: edited(envelope, lambda data: data["signatures"][0].update(sig="AAAA")), "was changed after it was signed"),
    "type changed": (lambda report, envelope: edited(envelope, lambda data: data.update(payloadType="text/plain")), "is damaged"),
    "envelope cut short": (lambda report, envelope: envelope.write_text(envelope.read_text()[:99]), "is damaged"),
    "envelope removed": (lambda report, envelope: envelope.unlink(), "is not signed"),
}  # fmt: skip


@pytest.mark.parametrize(("tamper", "reason"), TAMPERING.values(), ids=TAMPERING)
def test_signed_report_that_was_tampered_with(desk, image, refused, tamper, reason):
    report = desk.report(image, gpu=None, key="ci")
    tamper(report, report.with_suffix(".dsse.json"))
    assert refused([report], "scope: cpu-only\nkeys: ci.pub")[0].startswith(f"signature: {reason}")


def test_edited_signed_report_is_refused_even_if_the_policy_names_no_keys(desk, image, refused):
    report = edited(desk.report(image, gpu=None, key="ci"), lambda data: data.update(scope="gpu"))
    assert [reason.partition(":")[0] for reason in refused([report])] == ["signature", "scope"]


def test_wrong_key_and_a_key_that_is_trusted_for_another_scenario(desk, image, refused):
    desk.key("ci")
    report = desk.report(image, key="laptop")
    for policy in ("keys: ci.pub", "keys: laptop.pub\nscenarios: {name: trainer, keys: ci.pub}"):
        assert refused([report], policy)[0].startswith("signature: is not signed by a trusted key")


def test_report_with_a_wrong_key_does_not_choose_which_host_is_contacted(desk, image, refused):
    desk.key("ci")
    with serving(lambda request: Answer(404)) as elsewhere:
        refused([desk.report(replace(image, repository=f"{elsewhere.address}/a"), key="laptop")], "keys: ci.pub")
    assert elsewhere.seen == []


def test_refusal_outranks_a_registry_that_cannot_be_read(desk, image, sign_in):
    with serving(lambda request: Answer(403)) as closed:
        outcome = promote([desk.report(image, gpu=None)], f"{closed.address}/a:b")
    assert (outcome.result, outcome.refusals[0].rule) == ("refused", "scope")
    assert "there may be more reasons" in outcome.notes[0]


def test_command_lists_every_reason_and_shows_a_reports_text_as_text(harness, desk, image, target, production):
    target.image("v1")
    hostile = "\x1b[2J\n::error::gotcha https://me:hunter2@example.com"
    reports = [
        desk.report(image, gpu=None, started_at=ago(days=3, hours=2)),
        desk.report(image, name=hostile, verdict="rejected", reason=hostile),
    ]
    policy = desk.policy_file("scenarios: [trainer, serving]\nchecks: native\ngpus: A100\nimmutable: v*")
    command = [
        "promote",
        "--report",
        reports[0],
        "--report",
        reports[1],
        "--to",
        f"{target.name}:v1",
        "--policy",
        policy,
        "--apply",
    ]
    before = production.snapshot()
    shown, record = harness.run(*command).expect(1).stdout, harness.run(*command, "--json").expect(1).stdout
    rules = [each["rule"] for each in json.loads(record)["refusals"]]
    assert rules == ["scope", "age", "verdict", "scenario", "check", "gpu", "immutable"]
    assert [line.split()[1] for line in shown.splitlines() if line.startswith("✗")] == rules
    assert "3d2h ago" in shown
    assert not any(line.lstrip().startswith("::") for line in shown.splitlines())
    assert "\x1b" not in shown
    assert "hunter2" not in shown + record
    assert production.snapshot() == before
