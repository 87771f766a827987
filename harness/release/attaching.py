"""Stores the signed reports beside a promoted image: as they were signed, and as attestations that cosign verifies."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.evidence.attestations import BUNDLE_TYPE, Attestation, attestations_in
from harness.evidence.keys import load_signer
from harness.evidence.signing import (
    ENVELOPE_TYPE,
    PAYLOAD_TYPE,
    PREDICATE_TYPE,
    is_signed_by,
    open_envelope,
    signed_statement,
    subject_entry,
)
from harness.registry import cosign_tags, referrers
from harness.registry.contents import Contents
from harness.registry.errors import RegistryError
from harness.registry.manifest import Manifest, digest_of
from harness.registry.repository import Repository
from harness.release.evidence import Evidence
from harness.release.outcome import Refusal, refusal

_KEY, _REPORT = "gpu-image-harness.key", "gpu-image-harness.report"
_COSIGNS_KEYS = ("ed25519", "ecdsa", "rsa")
_BUNDLES = "application/vnd.dev.sigstore.bundle"

_Annotations = dict[str, str]


class SignedReports:
    def __init__(self, evidence: Sequence[Evidence], sign_key: str | None) -> None:
        self._evidence = evidence
        self._signer = None if sign_key is None else load_signer(sign_key)
        self._signed = [
            (each, *open_envelope(Path(each.name), json.loads(each.envelope))) for each in evidence if each.envelope
        ]

    def refusals(self) -> Iterator[Refusal]:
        """Signing a report that anyone could have written would make it evidence wherever that key is trusted."""
        if not self._signer:
            return
        ours = [each for each, envelope, _ in self._signed if is_signed_by(envelope, self._signer.public_key)]
        for each in self._evidence:
            if not (each.signed_by or each.signature_errors or each in ours):
                expected = "a signature by that key, or by one of the policy's `keys`"
                found = "a signature that was not verified" if each.envelope else "no signature"
                fix = "qualify with --sign-key, and name its public half in the policy's `keys`"
                yield refusal("signature", "cannot be vouched for with --sign-key", expected, found, fix, each.name)

    def notes(self, digest: str | None) -> Iterator[str]:
        """`digest` is None for an image that is yet to be exported."""
        usable = [one for _, envelope, _ in self._signed for one in attestations_in(envelope) if one.suits_cosign_3]
        signs_again = self._signer and self._signer.public_key.keytype in _COSIGNS_KEYS
        if not signs_again and not any(one.is_about(digest) for one in usable):
            why = "names the digest that is promoted" if usable else "has a signature of a kind that it takes"
            yield f"cosign will not verify this image, since no signed report {why}; promote with --sign-key for that"

    def store_envelopes(self, root: Manifest, repository: Repository) -> list[str]:
        return [
            referrers.attach(repository, root, PAYLOAD_TYPE, ENVELOPE_TYPE, each.envelope, _described(each))
            for each in self._evidence
            if each.envelope
        ]

    def store_attestations(self, contents: Contents, repository: Repository, is_new: bool) -> tuple[int, list[str]]:
        """Beside each manifest that they name. Returns how many were added, and notes.

        Unless the promotion `is_new`, only a key's first are added, or a nightly run would add some every night.
        """
        attestations, added, notes = list(self._attestations(contents, repository.name)), 0, []
        for manifest in contents.manifests:
            if not (about := [(one, marks) for one, marks in attestations if one.is_about(manifest.digest)]):
                continue
            beside = referrers.artifacts(repository, manifest.digest)
            bundles = [dict(one.annotations) for one in beside if _is_bundle(one)]
            # cosign reads its older tags only while the image has no bundle, so the first one would hide them.
            uses_tags = not bundles and cosign_tags.is_signed(repository, manifest.digest)
            stored = cosign_tags.annotations(repository, manifest.digest) if uses_tags else bundles
            keys, pairs = {one.get(_KEY) for one in stored}, {(one.get(_KEY), one.get(_REPORT)) for one in stored}
            missing = {
                pair: (one, marks)
                for one, marks in reversed(about)  # so that the report's own signature stands for its key
                if (pair := (marks[_KEY], marks[_REPORT])) not in pairs and (is_new or marks[_KEY] not in keys)
            }
            if not uses_tags:
                _add_bundles(repository, manifest, list(missing.values()))
            elif missing and (failure := _add_to_tag(repository, manifest, list(missing.values()))):
                notes.append(f"cosign will not verify the reports of {manifest.digest}: {failure}")
                continue
            added += len(missing)
        return added, notes

    def _attestations(self, contents: Contents, name: str) -> Iterator[tuple[Attestation, _Annotations]]:
        for each, envelope, report in self._signed:
            envelopes = [envelope]
            if self._signer:
                tested = (each.report.subject.digest, each.report.subject.manifest_digest)
                shipped = (one.digest for one in reversed(contents.manifests))
                subjects = [subject_entry(name, one) for one in shipped if one in (contents.digest, *tested)]
                envelopes.append(signed_statement(subjects, report, self._signer))
            marks = _described(each) | {_REPORT: digest_of(envelope.payload)}
            yield from ((one, marks | {_KEY: one.keyid[:200]}) for held in envelopes for one in attestations_in(held))


def _described(evidence: Evidence) -> _Annotations:
    return {
        "in-toto.io/predicate-type": PREDICATE_TYPE,
        "org.opencontainers.image.created": evidence.report.started_at,
        "org.opencontainers.image.description": f"{evidence.scenario[:200]} on {evidence.report.subject.platform}",
    }


def _is_bundle(artifact: Manifest) -> bool:
    return any(layer.media_type.startswith(_BUNDLES) for layer in artifact.layers)


def _add_bundles(repository: Repository, subject: Manifest, new: Sequence[tuple[Attestation, _Annotations]]) -> None:
    kind = {"dev.sigstore.bundle.content": "dsse-envelope", "dev.sigstore.bundle.predicateType": PREDICATE_TYPE}
    for one, marks in new:
        referrers.attach(repository, subject, BUNDLE_TYPE, BUNDLE_TYPE, one.as_bundle(), marks | kind)


def _add_to_tag(repository: Repository, subject: Manifest, new: Sequence[tuple[Attestation, _Annotations]]) -> str:
    """Returns why it could not. A registry whose tags are immutable refuses, and that must not stop a promotion."""
    layers = [(one.as_envelope(), marks | {"predicateType": PREDICATE_TYPE}) for one, marks in new]
    try:
        cosign_tags.add_attestations(repository, subject.digest, ENVELOPE_TYPE, layers)
    except RegistryError as error:
        return error.message
    return ""
