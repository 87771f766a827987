"""A token server that a real registry trusts, and the certificate that both it and TLS use."""

import base64
import ipaddress
import json
import time
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qs, urlsplit

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, utils

from tests.support.fronts import Answer, serving
from tests.support.registry import PASSWORD, USER, running_registry

REFRESH_TOKEN = "refresh-me-please"
BASIC = "Basic " + base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()


def certificate(folder, owner="tests"):
    """Writes ca.crt and ca.key: self-signed, for 127.0.0.1."""
    key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={owner}")
    day, now = timedelta(days=1), datetime.now(UTC)
    signed = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), now - day, now + day)
        .add_extension(x509.BasicConstraints(ca=True, path_length=None), critical=True)
        .add_extension(x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    (folder / "ca.crt").write_bytes(signed.public_bytes(pem))
    (folder / "ca.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return key, signed


class Issuer:
    """Anyone may pull from public/. The user may do anything, except push to frozen/."""

    def __init__(self, folder):
        self._key, signed = certificate(folder)
        self._chain = [base64.b64encode(signed.public_bytes(serialization.Encoding.DER)).decode()]
        self.life = 300
        self.expired = 0  # how many of the next tokens the registry will find too old

    def __call__(self, request):
        form = parse_qs(request.body.decode() or urlsplit(request.path).query)
        password = request.headers.get("Authorization")
        is_user = password == BASIC or form.get("refresh_token") == [REFRESH_TOKEN]
        if (password or request.body) and not is_user:
            return Answer(401, body=b'{"errors": [{"code": "UNAUTHORIZED", "message": "wrong password"}]}')
        granted = []
        for scope in " ".join(form.get("scope", ())).split():
            _, name, actions = scope.split(":")
            may = {"pull"} if is_user or name.startswith("public/") else set()
            may |= {"push"} if is_user and not name.startswith("frozen/") else set()
            granted.append((name, sorted(may & set(actions.split(",")))))
        is_expired, self.expired = self.expired > 0, max(self.expired - 1, 0)
        token = self.token(granted, form["service"][0], -3600 if is_expired else 3600)
        return Answer(
            200, body=json.dumps({"access_token" if request.body else "token": token, "expires_in": self.life}).encode()
        )

    def token(self, granted, service="registry", seconds=3600):
        access = [{"type": "repository", "name": name, "actions": actions} for name, actions in granted]
        claims = {"iss": "tests", "aud": service, "exp": int(time.time()) + seconds, "nbf": 1, "access": access}
        text = b".".join(_encoded(json.dumps(part).encode()) for part in ({"alg": "ES256", "x5c": self._chain}, claims))
        numbers = utils.decode_dss_signature(self._key.sign(text, ec.ECDSA(hashes.SHA256())))
        return (text + b"." + _encoded(b"".join(number.to_bytes(32) for number in numbers))).decode()

    def headers_for(self, path):
        return {"Authorization": f"Bearer {self.token([(path, ['pull', 'push'])])}"}


def _encoded(data):
    return base64.urlsafe_b64encode(data).rstrip(b"=")


@contextmanager
def token_registry(folder):
    with serving(Issuer(folder)) as server:
        token = {"realm": f"http://{server.address}/token", "service": "registry", "issuer": "tests"}
        with running_registry(folder, {"token": {**token, "rootcertbundle": str(folder / "ca.crt")}}) as registry:
            yield registry, server
