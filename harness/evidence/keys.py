"""Reads signing keys and trusted keys, in PEM."""

import os
from pathlib import Path

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import ECDSA, EllipticCurvePrivateKey
from cryptography.hazmat.primitives.asymmetric.padding import PKCS1v15
from cryptography.hazmat.primitives.asymmetric.rsa import RSAPrivateKey, RSAPublicKey
from cryptography.hazmat.primitives.asymmetric.types import PrivateKeyTypes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.serialization import load_der_private_key, load_pem_private_key, load_pem_public_key
from securesystemslib.signer import CryptoSigner, Key, Signature, SSlibKey  # type: ignore[attr-defined]

from harness.documents.document import DocumentError
from harness.documents.text import read_text
from harness.evidence import cosign_key
from harness.model.errors import InputError

PASSWORD_VARIABLE = "HARNESS_SIGN_PASSWORD"
FOR_COSIGN = "-cosign"  # ends the keyid of a key's second signature
_FROM_ENVIRONMENT = "env://"
_SHORTEST_RSA = 2048
_MAKE_PRIVATE = "make one with: openssl genpkey -algorithm ed25519 -out key.pem"
_MAKE_PUBLIC = "write the public half with: openssl pkey -in key.pem -pubout -out key.pub"
_KINDS = "use Ed25519, ECDSA (P-256 or P-384) or RSA of 2048 bits or more"


class Signer:
    def __init__(self, private: PrivateKeyTypes) -> None:
        self._private, self._signer = private, CryptoSigner(private)
        self.public_key = self._signer.public_key

    def signatures(self, message: bytes) -> list[Signature]:
        """The first is the one that the harness verifies: RSA-PSS, or ECDSA with the curve's own hash.

        cosign 3 takes SHA-256 on every curve, and PKCS #1 v1.5 for RSA. Where that differs, it gets a second.
        """
        first = self._signer.sign(message)
        if isinstance(self._private, RSAPrivateKey):
            second = self._private.sign(message, PKCS1v15(), SHA256())
        elif isinstance(self._private, EllipticCurvePrivateKey) and self._private.key_size > 256:
            second = self._private.sign(message, ECDSA(SHA256()))
        else:
            return [first]
        return [first, Signature(first.keyid + FOR_COSIGN, second.hex())]


def load_signer(source: str) -> Signer:
    """`source` is a file, or env://NAME."""
    if "PRIVATE KEY" in source or len(source) > 1024:  # it must not be echoed as a file's name
        raise InputError("--sign-key was given a key's text", "name a file, or a variable that holds it: env://NAME")
    pem = _signing_pem(source)
    if b"OPENSSH" in pem:
        raise InputError(f"--sign-key: {source} is in OpenSSH's own format", _MAKE_PRIVATE)
    if b"PRIVATE KEY" not in pem:
        what = "is a public key, and signing needs the private one" if b"PUBLIC KEY" in pem else "is not a key in PEM"
        raise InputError(f"--sign-key: {source} {what}", _MAKE_PRIVATE)
    is_cosigns = b"SIGSTORE PRIVATE KEY" in pem or b"COSIGN PRIVATE KEY" in pem
    try:
        private = _open_cosigns(source, pem) if is_cosigns else _open(source, pem)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise InputError(f"--sign-key: {source} is damaged, or of an unknown kind", _MAKE_PRIVATE) from None
    try:
        _require_strength(private)
        return Signer(private)
    except ValueError:
        raise InputError(f"--sign-key: {source} is of a kind that cannot be used", _KINDS) from None


def _open(source: str, pem: bytes) -> PrivateKeyTypes:
    if b"ENCRYPTED" not in pem:
        return load_pem_private_key(pem, None)
    try:
        return load_pem_private_key(pem, _password(PASSWORD_VARIABLE))
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise _locked(source, PASSWORD_VARIABLE) from None


def _open_cosigns(source: str, pem: bytes) -> PrivateKeyTypes:
    """cosign encrypts every key, also under an empty password."""
    variable = next(filter(_password, (PASSWORD_VARIABLE, "COSIGN_PASSWORD")), PASSWORD_VARIABLE)
    if (der := cosign_key.decrypt(pem, _password(variable))) is None:
        raise _locked(source, variable)
    return load_der_private_key(der, None)


def _password(variable: str) -> bytes:
    return os.environ.get(variable, "").encode(errors="replace")


def _locked(source: str, variable: str) -> InputError:
    if _password(variable):
        return InputError(f"--sign-key: {variable} does not open {source}")
    return InputError(f"--sign-key: {source} is encrypted", f"put its password in {variable}")


def load_public_key(path: Path) -> Key:
    pem = _pem(path, "keys")
    if b"PRIVATE KEY" in pem:
        raise InputError(f"keys: {path} is a private key, which a policy must not hold", _MAKE_PUBLIC)
    if pem.count(b"-----BEGIN") > 1:
        raise InputError(f"keys: {path} holds several keys", "give each a file, and list them all")
    try:
        public = load_pem_public_key(pem)
    except (ValueError, UnsupportedAlgorithm):
        raise InputError(f"keys: {path} is not a public key in PEM", _MAKE_PUBLIC) from None
    try:
        _require_strength(public)
        return SSlibKey.from_crypto(public)
    except ValueError:
        raise InputError(f"keys: {path} is of a kind that cannot be used", _KINDS) from None


def _signing_pem(source: str) -> bytes:
    if not source.startswith(_FROM_ENVIRONMENT):
        return _pem(Path(source), "--sign-key")
    if not (text := os.environ.get(name := source.removeprefix(_FROM_ENVIRONMENT), "").strip()):
        raise InputError(f"--sign-key: the variable {name} is empty or not set")
    return text.replace("\\n", "\n").encode(errors="replace")  # some secret stores keep a value on one line


def _pem(path: Path, asked_by: str) -> bytes:
    try:
        return "\n".join(line.strip() for line in read_text(path).split("\n")).encode()
    except DocumentError as error:
        raise InputError(f"{asked_by}: {error}") from None


def _require_strength(key: object) -> None:
    if isinstance(key, RSAPrivateKey | RSAPublicKey) and key.key_size < _SHORTEST_RSA:
        raise ValueError
