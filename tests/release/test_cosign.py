"""What the real cosign makes of a promoted image, with the command of the promotion guide."""

import base64
import json
from pathlib import Path

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, mldsa, rsa
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from securesystemslib.dsse import Envelope
from securesystemslib.signer import SSlibKey

from harness.evidence.attestations import BUNDLE_TYPE, attestations_in
from harness.evidence.keys import load_public_key, load_signer
from harness.evidence.signing import PREDICATE_TYPE, open_envelope
from harness.model.errors import InputError
from harness.release.promotion import promote
from harness.release.rollback import roll_back
from harness.release.views import as_text
from tests.support.cosign import PASSWORD, POLICY, offline_cosign
from tests.support.evidence import ago, edited
from tests.support.fronts import Answer, forward, front, serving
from tests.support.oci import DOCKER, OCI, Repo, sha

KINDS = {
    "ed25519": ed25519.Ed25519PrivateKey.generate,
    "p256": lambda: ec.generate_private_key(ec.SECP256R1()),
    "p384": lambda: ec.generate_private_key(ec.SECP384R1()),
    "p521": lambda: ec.generate_private_key(ec.SECP521R1()),
    "rsa": lambda: rsa.generate_private_key(65537, 2048),
}
RELEASED = Path(__file__).parents[1] / "stored/key-types-1"
WRONG_KEY, NOTHING = "accepted signatures do not match threshold", "no matching attestations"


@pytest.fixture(scope="module")
def cosign(tmp_path_factory, production):
    (folder := tmp_path_factory.mktemp("cosign")).joinpath(".docker").mkdir()
    (folder / ".docker/config.json").write_text(production.docker_config())
    with offline_cosign(folder) as cosign:
        cosign.run("generate-key-pair")
        yield cosign


@pytest.fixture
def stable(target):
    return f"{target.name}:stable"


@pytest.fixture
def ci(desk):
    return desk.key("ci").with_suffix(".pub")


def bundles(repo, digest):
    return [each for each in repo.referrers(digest) if each["artifactType"] == BUNDLE_TYPE]


def for_cosign(outcome):
    return [note for note in outcome.notes if note.startswith("cosign")]


@pytest.mark.parametrize("kind", KINDS)
def test_right_key_verifies_and_another_does_not(cosign, desk, source, stable, kind):
    ours, other = (desk.key(name, KINDS[kind]()).with_suffix(".pub") for name in ("ci", "other"))
    report = desk.report(source.image(kind=DOCKER), key="ci")
    outcome = promote([report], stable, desk.policy("keys: ci.pub"), apply=True)
    assert (cosign.objection(stable, ours), for_cosign(outcome)) == (None, [])
    assert WRONG_KEY in cosign.objection(stable, other)
    if own_hash := {"p384": "sha384", "p521": "sha512"}.get(kind):
        assert cosign.objection(stable, ours, "--signature-digest-algorithm", own_hash) is None
    # All that commit 2989901 does to verify an envelope.
    envelope = Envelope.from_dict(json.loads(report.with_suffix(".dsse.json").read_text()))
    assert envelope.verify([SSlibKey.from_crypto(load_pem_public_key(ours.read_bytes()))], 1)


@pytest.mark.parametrize("kind", [*KINDS, "mldsa44", "mldsa65", "mldsa87"])
def test_envelope_of_commit_2989901_promotes(cosign, desk, source, stable, ci, kind):
    config = source.blob(OCI[2], b'{"architecture":"amd64","os":"linux","rootfs":{"type":"layers","diff_ids":[]}}')
    image, key = source.manifest(OCI[1], config=config, layers=[]), RELEASED / f"{kind}.pub"
    policy = desk.policy(f"keys: {key}").model_copy(update={"max_age": float("inf")})  # the samples grow older
    arguments = [RELEASED / f"{kind}.dsse.json"], stable, policy
    outcome = promote(*arguments, source=source.name, apply=True)
    assert (outcome.result, outcome.digest, outcome.reports[0].signed_by) == ("promoted", image.digest, str(key))
    if kind in ("ed25519", "p256"):
        assert (cosign.objection(stable, key), for_cosign(outcome)) == (None, [])
        return
    assert "a signature of a kind" in for_cosign(outcome)[0]
    if kind in KINDS:
        assert NOTHING in cosign.objection(stable, key)
        promote(*arguments, source=source.name, apply=True, sign_key=str(desk.key("ci")))
        assert cosign.objection(stable, ci) is None
    else:
        useless = desk.key("lattice", mldsa.MLDSA44PrivateKey.generate())
        assert for_cosign(promote(*arguments, source=source.name, sign_key=str(useless)))


def test_keys_of_cosign_sign_and_are_trusted(cosign, desk, source, stable, monkeypatch):
    private, public = cosign.folder / "cosign.key", cosign.folder / "cosign.pub"
    monkeypatch.delenv("HARNESS_SIGN_PASSWORD", raising=False)
    for password, cause in (("", "is encrypted"), ("barley", "COSIGN_PASSWORD does not open")):
        monkeypatch.setenv("COSIGN_PASSWORD", password)
        with pytest.raises(InputError, match=cause):
            load_signer(str(private))
    monkeypatch.setenv("HARNESS_SIGN_PASSWORD", PASSWORD)
    (desk.folder / "ci.pem").write_text(private.read_text(), "utf-8-sig", newline="\r\n")
    promote([desk.report(source.image(), key="ci")], stable, desk.policy(f"keys: {public}"), apply=True)
    assert cosign.objection(stable, public) is None


def test_key_of_cosign_with_no_password_opens_and_a_damaged_one_is_named(cosign, desk, monkeypatch):
    for name in ("HARNESS_SIGN_PASSWORD", "COSIGN_PASSWORD"):
        monkeypatch.delenv(name, raising=False)
    cosign.run("generate-key-pair", "--output-key-prefix", desk.folder / "open", COSIGN_PASSWORD="")
    key = desk.folder / "open.key"
    assert load_signer(str(key)).public_key == load_public_key(desk.folder / "open.pub")
    begin, *middle, end = key.read_text().strip().split("\n")
    box = base64.b64decode("".join(middle))
    for damaged in (box[:-9], box.replace(b'"N":', b'"N":9999999'), box.replace(b"salt", b"sand"), b"[]", b"[" * 9999):
        key.write_text("\n".join([begin, base64.b64encode(damaged).decode(), end]))
        with pytest.raises(InputError, match=r"open\.key is damaged"):
            load_signer(str(key))


def test_index_verifies_by_its_tag_and_by_each_platform_that_was_tested(cosign, desk, source, target, stable, ci):
    amd, arm, untested = (source.image(None, f"linux/{name}") for name in ("amd64", "arm64", "s390x"))
    index = source.index([amd, arm, untested])
    reports = [desk.report(image, index, key="ci") for image in (amd, arm)]
    promote(reports, stable, desk.policy("platforms: [linux/amd64, linux/arm64]"), apply=True)
    assert [len(bundles(target, each.digest)) for each in (index, amd, arm, untested)] == [2, 1, 1, 0]
    assert [cosign.objection(name, ci) for name in (stable, f"{target.name}@{arm.digest}")] == [None, None]


@pytest.mark.parametrize("case", ["index made after the runs", "image qualified before its push"])
def test_digest_that_no_report_names_needs_a_key_at_promotion(cosign, harness, desk, source, target, stable, ci, case):
    if case.startswith("index"):
        source.index(images := [source.image(), source.image(None, "linux/arm64")], "new")
        reports = [desk.report(image, key="ci") for image in images]
    else:
        reports = [desk.report(source.image("new"), key="ci", subject={"digest": None, "manifest_digest": None})]
    for apply in (False, True):
        outcome = promote(reports, stable, source=f"{source.name}:new", apply=apply)
        assert "no signed report names the digest" in for_cosign(outcome)[0]
    assert NOTHING in cosign.objection(stable, ci)
    command = ["promote", "--report", *reports, "--to", f"{target.name}:v2", "--from", f"{source.name}:new", "--apply"]
    said = harness.run(*command, "--sign-key", desk.key("ci")).expect(0).stdout
    assert ("for cosign" in said, "cosign will not" in said, cosign.objection(stable, ci)) == (True, False, None)


def test_nightly_run_promotes_a_local_image_that_verifies(cosign, harness, images, desk, stable, ci):
    image = images.build(f"FROM scratch\nCOPY marker /\nLABEL {images.label}", {"marker": "for cosign"})
    harness.write("policy.yaml", "{version: 1, scope: cpu-only}")
    harness.write("marker.yaml", "{version: 1, name: marker, checks: [{kind: file, path: /marker}]}")
    entry = {"name": "app", "image": image, "pull": "never", "promote": {"to": stable, "policy": "policy.yaml"}}
    plan = {"version": 1, "gpu": "off", "min_free": "1MB", "images": [entry], "scenarios": ["marker.yaml"]}
    harness.write("plan.yaml", json.dumps(plan))
    harness.run("nightly", "--plan", "plan.yaml", "--sign-key", desk.key("ci"), "--apply").expect(0)
    assert cosign.objection(stable, ci) is None


def test_key_of_the_promotion_vouches_only_for_verified_reports(cosign, desk, source, target, stable, ci):
    image, key = source.image(), str(desk.key("release"))
    for report in (desk.report(image), signed := desk.report(image, key="ci")):
        outcome = promote([report], stable, apply=True, sign_key=key)
        assert ([each.rule for each in outcome.refusals], target.tags()) == (["signature"], [])
    promote([signed], stable, desk.policy("keys: ci.pub"), apply=True, sign_key=key)
    assert [cosign.objection(stable, each) for each in (ci, desk.folder / "release.pub")] == [None, None]


def test_key_of_the_promotion_names_only_what_was_promoted(desk, source, target, stable):
    report = desk.report(image := source.image(), key="ci")
    promote([report], stable, desk.policy("keys: ci.pub"), apply=True, sign_key=str(desk.key("release")))
    stored = (
        target.call("GET", f"blobs/{each['layers'][0]['digest']}").json() for each in bundles(target, image.digest)
    )
    subjects = [json.loads(base64.b64decode(each["dsseEnvelope"]["payload"]))["subject"] for each in stored]
    assert [{"name": target.name, "digest": {"sha256": image.digest[7:]}}] in subjects


def test_promoting_again_adds_only_what_is_missing(cosign, desk, source, target, stable, production, ci):
    desk.key("wide", KINDS["p384"]())
    promote([desk.report(image := source.image())], stable, apply=True)
    arguments, key = [desk.report(image, key="wide")], str(desk.key("wide"))
    before = production.snapshot()
    assert (promote(arguments, stable).result, production.snapshot()) == ("unchanged", before)
    outcome = promote(arguments, stable, apply=True, sign_key=key)
    assert (outcome.result, outcome.attestations) == ("unchanged", 2)
    assert "only its attestations for cosign were written" in as_text(outcome)
    assert cosign.objection(stable, desk.folder / "wide.pub") is None
    before, newer = production.snapshot(), desk.report(image, key="wide", started_at=ago(minutes=1))
    assert (promote([newer], stable, apply=True, sign_key=key).attestations, production.snapshot()) == (0, before)
    assert promote(arguments, f"{target.name}:v2", apply=True, sign_key=key).attestations == 0
    assert promote([newer], f"{target.name}:v3", apply=True).attestations == 2


def test_attestations_follow_the_image_onward_and_back(cosign, desk, source, target, stable, production, ci):
    first, onward = source.image(), Repo(production.address)
    for image in (first, source.image()):
        promote([desk.report(image, key="ci")], stable, apply=True)
    assert roll_back(stable, apply=True).digest == first.digest
    promote([desk.report(first)], f"{onward.name}:stable", source=stable, apply=True)
    assert [cosign.objection(name, ci) for name in (stable, f"{onward.name}:stable")] == [None, None]


@pytest.mark.parametrize("verdict", ["qualified", "rejected", "incomplete", "error"])
def test_report_that_is_attached_by_hand_verifies_only_if_it_qualified(cosign, desk, target, stable, ci, verdict):
    report = desk.report(image := target.image("stable"), key="ci", verdict=verdict)
    if verdict != "qualified":
        assert (promote([report], stable, apply=True).result, target.tags()) == ("refused", ["stable"])
    envelope, _ = open_envelope(report, json.loads(report.with_suffix(".dsse.json").read_text()))
    blobs = {
        "config": target.blob("application/vnd.oci.empty.v1+json", b"{}"),
        "layers": [target.blob(BUNDLE_TYPE, attestations_in(envelope)[0].as_bundle())],
    }
    artifact = target.manifest(OCI[1], artifactType=BUNDLE_TYPE, subject=image.descriptor, **blobs)
    target.index([artifact], image.digest.replace(":", "-"))
    objection = cosign.objection(stable, ci)
    assert objection is None if verdict == "qualified" else "digest" in objection


def test_policy_of_the_guide_tells_a_gpu_run_from_another(cosign, desk, source, target, ci):
    (policy := desk.folder / "gpu.cue").write_text(POLICY)
    for tag, gpu in (("gpu", "H100"), ("cpu", None)):
        report = desk.report(source.image(), key="ci", gpu=gpu)
        promote([report], f"{target.name}:{tag}", desk.policy("scope: cpu-only"), apply=True)
    assert cosign.objection(f"{target.name}:gpu", ci, "--policy", policy) is None
    assert "validation errors" in cosign.objection(f"{target.name}:cpu", ci, "--policy", policy)


def test_what_cosign_2_signed_stays_visible(cosign, desk, source, target, stable, production, sign_in, ci):
    """cosign 3 ignores those tags on an image that has any bundle."""
    image, offline = source.image(), ["--trusted-root", "trusted-root.json"]
    old = ["--key", "cosign.key", "--new-bundle-format=false", "--use-signing-config=false", "--tlog-upload=false"]
    (predicate := desk.folder / "predicate.json").write_text("{}")
    cosign.run("sign", "-y", *old, *offline, name := f"{source.name}@{image.digest}")
    cosign.run("attest", "-y", *old, *offline, "--type", "urn:other", "--predicate", predicate, name)
    report = desk.report(image, key="ci")
    outcomes = [promote([report], f"{target.name}:{tag}", apply=True) for tag in ("stable", "v2")]
    assert [(each.attestations, each.notes[1:]) for each in outcomes] == [(1, ()), (0, ())]
    cosign.run("verify", "--key", "cosign.pub", "--insecure-ignore-tlog", *offline, stable)
    assert cosign.objection(stable, cosign.folder / "cosign.pub", "--type", "urn:other") is None
    assert cosign.objection(stable, ci) is None
    assert WRONG_KEY in cosign.objection(stable, desk.key("other").with_suffix(".pub"))

    with front(production, lambda request: Answer(400) if request.is_a("PUT", ".att") else None) as immutable:
        sign_in(immutable.address)
        outcome = promote([desk.report(image, key="other")], f"{immutable.address}/{target.path}:v3", apply=True)
    assert (outcome.result, outcome.attestations, "answered 400" in for_cosign(outcome)[0]) == ("promoted", 0, True)


def test_registry_with_the_referrers_api(cosign, desk, source, staging, ci):
    """Debian's registry predates that API, so the front adds it."""
    listed, target = [], Repo(staging.address)

    def with_the_api(request):
        if request.is_a("GET", "/referrers/"):
            return Answer(200, {"Content-Type": OCI[0]}, json.dumps({"schemaVersion": 2, "manifests": listed}).encode())
        answer = forward(request, staging)
        if request.is_a("PUT", "/manifests/") and "subject" in (body := json.loads(request.body)):
            answer.headers["OCI-Subject"] = body["subject"]["digest"]
            described = {"mediaType": OCI[1], "digest": sha(request.body), "size": len(request.body)}
            listed.append(described | {key: body[key] for key in ("artifactType", "annotations")})
        return answer

    with serving(with_the_api) as server:
        arguments = [desk.report(source.image(), key="ci")], f"{server.address}/{target.path}:stable"
        assert [promote(*arguments, apply=True).attestations for _ in range(2)] == [1, 0]
        assert cosign.objection(arguments[1], ci) is None
    assert listed[-1]["annotations"]["dev.sigstore.bundle.predicateType"] == PREDICATE_TYPE
    assert not any(tag.startswith("sha256-") for tag in target.tags())


def test_405_from_the_referrers_api_falls_back_to_the_tag(cosign, desk, source, staging, ci):
    between, target = Repo(staging.address), Repo(staging.address)
    with front(staging, lambda request: Answer(405) if "/referrers/" in request.path else None) as server:
        first, second = (f"{server.address}/{repo.path}:stable" for repo in (between, target))
        promote([desk.report(image := source.image(), key="ci")], first, apply=True)
        assert promote([desk.report(image)], second, source=first, apply=True).carried == 2
    assert cosign.objection(f"{target.name}:stable", ci) is None


def test_signatures_added_to_an_envelope_do_not_multiply_what_is_stored(desk, source, stable):
    report = desk.report(source.image(), key="ci")
    more = [{"keyid": str(number), "sig": "AAAA"} for number in range(50)]
    edited(report.with_suffix(".dsse.json"), lambda envelope: envelope["signatures"].extend(more))
    assert promote([report], stable, apply=True).attestations == 4
