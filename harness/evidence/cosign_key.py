"""Opens a private key of `cosign generate-key-pair`: PKCS#8 in a NaCl secretbox, under a key from scrypt."""

import base64
import json

from cryptography.hazmat.primitives.kdf.scrypt import Scrypt
from nacl.exceptions import CryptoError
from nacl.secret import SecretBox

# The three that cosign itself accepts. Any other could ask for any amount of memory.
_COSTS = [{"N": 1 << bits, "r": 8, "p": 1} for bits in (15, 16, 17)]


def decrypt(pem: bytes, password: bytes) -> bytes | None:
    """The key in DER, or None if that is not its password. Raises ValueError if the file is damaged."""
    try:
        box = json.loads(base64.b64decode(pem.split(b"-----")[2]))
        cost = _COSTS[_COSTS.index(box["kdf"]["params"])]
        salt, nonce, sealed = map(base64.b64decode, (box["kdf"]["salt"], box["cipher"]["nonce"], box["ciphertext"]))
    except (LookupError, TypeError, RecursionError):
        raise ValueError from None
    secret = Scrypt(salt, SecretBox.KEY_SIZE, cost["N"], cost["r"], cost["p"]).derive(password)
    try:
        return SecretBox(secret).decrypt(sealed, nonce)
    except CryptoError:
        return None
