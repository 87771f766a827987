"""A real registry on loopback, with a password: Debian's docker-registry, unpacked and not installed."""

import base64
import json
import socket
import subprocess
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from tests.support.cli import eventually
from tests.support.downloads import debian_program
from tests.support.second_engine import within_reach

USER, PASSWORD = "tester", "correct-horse"
_HASHED = "$2b$04$7CX8HRL4cAI5EJwrjdXzp.7MmH9k55WR3lDt36HCk3pjP5bylnHi2"  # bcrypt of the password


@dataclass
class Registry:
    address: str
    folder: Path | None = None
    program: Path | str | None = None
    process: subprocess.Popen | None = None

    @property
    def auth(self):
        return {"username": USER, "password": PASSWORD}

    def docker_config(self, *addresses):
        token = base64.b64encode(f"{USER}:{PASSWORD}".encode()).decode()
        return json.dumps({"auths": {address: {"auth": token} for address in (self.address, *addresses)}})

    def start(self):
        def listens():
            with socket.socket() as client:
                return client.connect_ex(("127.0.0.1", int(self.address.partition(":")[2]))) == 0

        with (self.folder / "log").open("a") as log:
            self.process = subprocess.Popen([self.program, "serve", self.folder / "config.yml"], stdout=log, stderr=log)
        eventually(listens)

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def snapshot(self):
        """Everything in its storage. Even a write of the same bytes changes this."""
        return {str(path): path.stat().st_mtime_ns for path in (self.folder / "data").rglob("*")}

    def blob_file(self, digest):
        digits = digest.partition(":")[2]
        return self.folder / f"data/docker/registry/v2/blobs/sha256/{digits[:2]}/{digits}/data"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def running_registry(folder, auth="password", tls=None):
    """`auth` is "password", None, or the registry's own `auth` settings. `tls` is its `http.tls`."""
    program, port = debian_program("docker-registry", "usr/bin/docker-registry"), free_port()
    (folder / "users").write_text(f"{USER}:{_HASHED}\n")
    if auth == "password":
        auth = {"htpasswd": {"realm": "tests", "path": str(folder / "users")}}
    config = {
        "version": 0.1,
        "storage": {"filesystem": {"rootdirectory": str(folder / "data")}, "delete": {"enabled": True}},
        "http": {"addr": f"127.0.0.1:{port}", **({"tls": tls} if tls else {})},
        **({"auth": auth} if auth else {}),
    }
    (folder / "config.yml").write_text(json.dumps(config))
    registry = Registry(f"127.0.0.1:{port}", folder, program)
    try:
        registry.start()
        with within_reach(port):
            yield registry
    finally:
        registry.kill()
