"""Every client takes the certificates that kubectl and docker take, and refuses those that they refuse."""

import json
import ssl
import sys
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
import requests
import urllib3

from harness.cluster import connection, credentials
from harness.image.engine import Engine
from harness.model.errors import HarnessError
from harness.registry.wire import Wire
from harness.targets.kubernetes.stream import open_websocket
from tests.support.certificates import issue
from tests.support.cluster import cluster  # noqa: F401
from tests.support.cluster_settings import OLD_NAME, kubeconfig


@pytest.fixture(autouse=True)
def strict_python(monkeypatch):
    """urllib3 then asks OpenSSL for the checks of Python 3.13, whichever Python this is."""
    version = max((3, 13), tuple(sys.version_info))
    monkeypatch.setattr("urllib3.util.ssl_.sys", SimpleNamespace(version_info=version))


ROOT = issue("root")
INTERMEDIATE = issue("intermediate", ROOT)
CLIENT = issue("client", ROOT, "127.0.0.1")


class Answering(BaseHTTPRequestHandler):
    def do_GET(self):
        body = b'{"gitVersion": "reached", "ApiVersion": "1.41", "message": "reached"}'
        self.send_response(403 if "Upgrade" in self.headers else 200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def serving(folder, served, trusted):
    """Gives the address of a server that wants the client's certificate, and writes that and `trusted` to the folder."""
    files = {"ca.pem": trusted.pem, "cert.pem": CLIENT.pem, "key.pem": CLIENT.secret}
    for name, content in {**files, "server.pem": served.pem + served.secret}.items():
        (folder / name).write_bytes(content)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "server.pem")
    context.load_verify_locations(cadata=ROOT.pem.decode())
    context.verify_mode = ssl.CERT_REQUIRED
    with ThreadingHTTPServer(("127.0.0.1", 0), Answering) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def cluster_at(address, folder, monkeypatch, **more):
    config = kubeconfig({"old": (f"https://{address}", folder / "ca.pem", "token", "default")})
    config["clusters"][0]["cluster"].update(more)
    config["users"][0]["user"] = {"client-certificate": f"{folder}/cert.pem", "client-key": f"{folder}/key.pem"}
    (folder / "kubeconfig").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(folder / "kubeconfig"))
    return closing(connection.Cluster("old", credentials.load("old")))


def api(*where, **more):
    with cluster_at(*where, **more) as old:
        return old.get("/version")["gitVersion"] == "reached"


def pod_stream(*where, **more):
    with cluster_at(*where, **more) as old, pytest.raises(connection.ClusterError) as caught:
        open_websocket(old, "/exec", {})
    if not caught.value.status:
        raise caught.value
    return caught.value.said == "reached"


def registry(address, folder, monkeypatch):
    (certs := folder / "certs.d" / address).mkdir(parents=True)
    for name, source in {"ca.crt": "ca.pem", "client.cert": "cert.pem", "client.key": "key.pem"}.items():
        (certs / name).symlink_to(folder / source)
    monkeypatch.setenv("DOCKER_CONFIG", str(folder))
    with closing(Wire(address, ())) as wire:
        return wire.send("GET", f"https://{address}/v2/").json()["message"] == "reached"


def docker(address, folder, monkeypatch):
    for name, value in {"HOST": f"tcp://{address}", "TLS_VERIFY": "1", "CERT_PATH": str(folder)}.items():
        monkeypatch.setenv(f"DOCKER_{name}", value)
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", requests.certs.where())  # docker does not read it
    with closing(Engine().api) as client:
        return client.api_version == "1.41"


each_client = pytest.mark.parametrize("client", [api, pod_stream, registry, docker])


def test_plain_python_refuses_the_old_authority(tmp_path):
    with (
        serving(tmp_path, issue("server", ROOT, "127.0.0.1"), ROOT) as address,
        pytest.raises(requests.exceptions.SSLError, match="Missing Authority Key Identifier"),
    ):
        requests.get(f"https://{address}", verify=str(tmp_path / "ca.pem"), timeout=60)


@each_client
@pytest.mark.parametrize("authority", [ROOT, INTERMEDIATE], ids=["root", "intermediate"])
def test_old_authority_is_trusted(client, authority, tmp_path, monkeypatch):
    with serving(tmp_path, issue("server", authority, "127.0.0.1"), authority) as address:
        assert client(address, tmp_path, monkeypatch)


@each_client
@pytest.mark.parametrize(
    ("served", "said"),
    [
        (issue("server", issue("stranger"), "127.0.0.1"), "unable to get local issuer"),
        (issue("server", ROOT, "127.0.0.2"), "mismatch"),
        (issue("server", ROOT, "127.0.0.1", days=-1), "has expired"),
    ],
    ids=["stranger", "other-host", "expired"],
)
def test_verification_stays_on(client, served, said, tmp_path, monkeypatch):
    with serving(tmp_path, served, ROOT) as address, pytest.raises(HarnessError) as caught:
        client(address, tmp_path, monkeypatch)
    assert said in f"{caught.value.message} {caught.value.detail}"


@pytest.mark.parametrize("client", [api, pod_stream])
@pytest.mark.parametrize("setting", [{"tls-server-name": "127.0.0.2"}, {"insecure-skip-tls-verify": True}])
def test_kubeconfig_may_name_the_server_or_skip_verification(client, setting, tmp_path, monkeypatch, recwarn):
    with serving(tmp_path, issue("server", ROOT, "127.0.0.2"), ROOT) as address:
        assert client(address, tmp_path, monkeypatch, **setting)


def test_real_api_server_with_an_old_authority_is_reached(cluster, tmp_path, monkeypatch):  # noqa: F811
    authority = cluster.folder / "old-ca.crt"
    with (
        urllib3.PoolManager(ca_certs=str(authority), server_hostname=OLD_NAME, retries=False) as plain,
        pytest.raises(urllib3.exceptions.SSLError, match="Missing Authority Key Identifier"),
    ):
        plain.request("GET", f"{cluster.server}/version")
    config = kubeconfig({"old": (cluster.server, authority, cluster.token, "default")})
    config["clusters"][0]["cluster"]["tls-server-name"] = OLD_NAME
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "kubeconfig"))
    with closing(connection.connect("old")) as old, pytest.raises(connection.ClusterError, match='"absent" not found'):
        open_websocket(old, f"{old.path('pods', 'absent')}/exec", {"command": "true", "stdout": "true"})
