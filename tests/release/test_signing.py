"""Keys as people have them, and envelopes as other tools read them."""

import base64
import json

import pytest
from cryptography.hazmat.primitives.asymmetric import ec, ed448, rsa
from cryptography.hazmat.primitives.serialization import load_pem_public_key
from hypothesis import given
from hypothesis import strategies as st

from harness.evidence import cosign_key
from harness.evidence.keys import load_public_key, load_signer
from harness.model.errors import InputError
from harness.release.evidence import read_evidence
from harness.release.promotion import promote
from tests.support.oci import Pushed

IMAGE = Pushed(
    "registry.example/a", {"digest": "sha256:" + "1" * 64}, {"config": {"digest": "sha256:" + "2" * 64}}, "linux/amd64"
)


def test_statement_beside_the_image_verifies_by_the_dsse_specification_alone(desk, source, target):
    desk.key("other")
    report = desk.report(image := source.image(), key="ci")
    outcome = promote(
        list(report.parent.glob("*.json")),
        f"{target.name}:stable",
        desk.policy("keys: [other.pub, ci.pub]"),
        apply=True,
    )
    assert [each.signed_by for each in outcome.reports] == [str(desk.folder / "ci.pub")]
    artifact, _ = target.referrers(image.digest)
    assert (artifact["subject"], artifact["layers"][0]["mediaType"]) == (
        image.descriptor,
        "application/vnd.dsse.envelope.v1+json",
    )
    envelope = target.call("GET", f"blobs/{artifact['layers'][0]['digest']}").json()
    payload = base64.b64decode(envelope["payload"])
    signed = b"DSSEv1 28 application/vnd.in-toto+json %d %b" % (len(payload), payload)
    load_pem_public_key((desk.folder / "ci.pub").read_bytes()).verify(
        base64.b64decode(envelope["signatures"][0]["sig"]), signed
    )
    statement = json.loads(payload)
    assert (statement["_type"], statement["predicate"]) == (
        "https://in-toto.io/Statement/v1",
        json.loads(report.read_text()),
    )
    assert statement["subject"][0] == {"name": source.name, "digest": {"sha256": image.digest[7:]}}


def test_signature_that_no_key_was_asked_for_is_not_called_verified(desk, source, target):
    outcome = promote([desk.report(source.image(), key="ci")], f"{target.name}:stable")
    assert (outcome.reports[0].signed_by, "was not verified" in outcome.notes[0]) == (None, True)


@pytest.mark.parametrize(
    "make",
    [lambda: None, lambda: ec.generate_private_key(ec.SECP256R1()), lambda: rsa.generate_private_key(65537, 2048)],
    ids=["ed25519", "ecdsa", "rsa"],
)
def test_envelope_alone_is_evidence_with_each_kind_of_key(desk, make):
    desk.key("ci", make())
    (report := desk.report(IMAGE, key="ci")).unlink()
    (evidence,), _ = read_evidence([report.with_suffix(".dsse.json")], desk.policy("keys: ci.pub"))
    assert (evidence.signed_by.name, evidence.signature_errors, evidence.report.subject.digest) == (
        "ci.pub",
        (),
        IMAGE.digest,
    )


def test_files_that_windows_has_saved_still_verify(desk):
    report = desk.report(IMAGE, key="ci")
    for path, encoding in (
        (report, "utf-16"),
        (report.with_suffix(".dsse.json"), "utf-8-sig"),
        (desk.folder / "ci.pub", "utf-8-sig"),
    ):
        path.write_text(path.read_text(), encoding, newline="\r\n")
    (evidence,), _ = read_evidence([report], desk.policy("keys: ci.pub"))
    assert (evidence.signed_by.name, evidence.signature_errors, evidence.envelope[:1]) == ("ci.pub", (), b"{")


def test_encrypted_key_from_a_variable(desk, monkeypatch):
    monkeypatch.setenv("CI_KEY", desk.key("ci", password=b"sesame").read_text().replace("\n", "\\n"))
    for password, cause in (("", "is encrypted"), ("barley", "does not open")):
        monkeypatch.setenv("HARNESS_SIGN_PASSWORD", password)
        with pytest.raises(InputError, match=cause):
            load_signer("env://CI_KEY")
    monkeypatch.setenv("HARNESS_SIGN_PASSWORD", "sesame")
    assert load_signer("env://CI_KEY").public_key == load_public_key(desk.folder / "ci.pub")


def test_unusable_keys_are_named_and_never_shown(desk):
    good = desk.key("ci")
    (cut := desk.folder / "cut.pem").write_text(good.read_text().replace("MC4", "", 1))
    (two := desk.folder / "two.pub").write_text(good.with_suffix(".pub").read_text() * 2)
    for load, named, cause in [
        (load_signer, "absent.pem", "cannot be read"),
        (load_signer, "env://NOT_SET", "NOT_SET is empty or not set"),
        (load_signer, good.read_text(), "a key's text"),
        (load_signer, str(good.with_suffix(".pub")), "is a public key"),
        (load_signer, str(cut), "is damaged"),
        (load_signer, str(desk.key("weak", rsa.generate_private_key(65537, 1024))), "cannot be used"),
        (load_signer, str(desk.key("odd", ed448.Ed448PrivateKey.generate())), "cannot be used"),
        (load_public_key, desk.folder / "weak.pub", "cannot be used"),
        (load_public_key, good, "is a private key"),
        (load_public_key, two, "several keys"),
    ]:
        with pytest.raises(InputError, match=cause) as caught:
            load(named)
        assert good.read_text().split("\n")[1] not in caught.value.message


ANYTHING = st.recursive(
    st.none() | st.integers() | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["params", "salt", "nonce", "N"]), inner)
    ),
    max_leaves=6,
)


@given(st.dictionaries(st.sampled_from(["kdf", "cipher", "ciphertext"]), ANYTHING) | ANYTHING)
def test_any_other_json_in_a_key_of_cosign_is_called_damaged(box):
    with pytest.raises(ValueError):  # noqa: PT011
        cosign_key.decrypt(b"-----BEGIN-----\n%b\n-----END-----" % base64.b64encode(json.dumps(box).encode()), b"")
