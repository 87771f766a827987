"""A signed report in the forms that cosign reads. Each holds exactly one signature."""

import base64
import json
from dataclasses import dataclass
from typing import Final

from securesystemslib.dsse import Envelope
from sigstore_models import intoto
from sigstore_models.bundle.v1 import Bundle, VerificationMaterial
from sigstore_models.common.v1 import PublicKeyIdentifier

from harness.evidence.keys import FOR_COSIGN

BUNDLE_TYPE: Final = "application/vnd.dev.sigstore.bundle.v0.3+json"
# An envelope does not name its algorithms, but a signature's length tells them apart.
_LONGEST_P256 = 72  # Ed25519's is shorter
_LONGEST_P521 = 139  # RSA's and ML-DSA's are longer
_MOST_SIGNATURES = 4  # anyone can add to an envelope, and each would be stored with the whole report


@dataclass(frozen=True)
class Attestation:
    envelope: Envelope
    keyid: str
    signature: bytes

    @property
    def suits_cosign_3(self) -> bool:
        """Otherwise it is ECDSA with the curve's own hash, which needs --signature-digest-algorithm there."""
        return self.keyid.endswith(FOR_COSIGN) or len(self.signature) <= _LONGEST_P256

    def is_about(self, digest: str | None) -> bool:
        algorithm, _, digits = (digest or "").partition(":")
        try:
            return any(each["digest"].get(algorithm) == digits for each in json.loads(self.envelope.payload)["subject"])
        except (LookupError, TypeError, AttributeError):
            return False

    def as_envelope(self) -> bytes:
        return self._alone().to_json().encode()

    def as_bundle(self) -> bytes:
        material = VerificationMaterial(public_key=PublicKeyIdentifier(hint=self.keyid), tlog_entries=[])
        bundle = Bundle(media_type=BUNDLE_TYPE, verification_material=material, dsse_envelope=self._alone())
        return bundle.to_json().encode()

    def _alone(self) -> intoto.Envelope:
        """With no keyid: cosign works out another for the same key, and skips a signature that has ours."""
        return intoto.Envelope(
            payload=base64.b64encode(self.envelope.payload),
            payload_type=self.envelope.payload_type,
            signatures=[intoto.Signature(sig=base64.b64encode(self.signature))],
        )


def attestations_in(envelope: Envelope) -> list[Attestation]:
    """One for each signature of a kind that cosign can verify."""
    signatures = envelope.signatures.items()
    every = (Attestation(envelope, str(keyid), bytes.fromhex(each.signature)) for keyid, each in signatures)
    usable = [each for each in every if each.suits_cosign_3 or len(each.signature) <= _LONGEST_P521]
    return usable[:_MOST_SIGNATURES]
