"""A newer Docker Engine with the containerd image store: Debian's, unpacked and not installed, with no network.

HARNESS_TEST_ENGINE=trixie pytest FILE    # any test file, on the engine of that Debian release
"""

import ctypes
import json
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import docker
import pytest

from tests.support.cli import eventually
from tests.support.downloads import debian_packages_of
from tests.support.namespaces import admit, background
from tests.support.sharing import ROOT

SUITE = os.environ.get("HARNESS_TEST_ENGINE")
IN_USE = "HARNESS_TEST_ENGINE_NETWORK"  # set, to its network namespace, while DOCKER_HOST names a second engine
# runc is the host's, since Debian's newer one needs a newer libc.
_PACKAGES = ("docker.io", "docker-cli", "docker-buildx", "containerd")


def use_if_asked_for(config):
    """For the whole session. Workers start later, and inherit it."""
    if SUITE and not os.environ.get(IN_USE):
        subprocess.run([ROOT / "images/base/ensure"], check=True)
        config.add_cleanup((stack := ExitStack()).close)
        stack.enter_context(second_engine("harness-base:bookworm"))


@contextmanager
def second_engine(*host_images):
    """Yields a client of the engine, which has copies of the images. Meanwhile, the environment names that engine."""
    if os.environ.get(IN_USE):
        yield docker.from_env(timeout=600)
        return
    if os.geteuid() or not all(map(shutil.which, ("runc", "ip", "unshare"))):
        pytest.skip("an engine of our own needs root, runc, ip and unshare")
    unpacked, host = debian_packages_of(SUITE or "trixie", *_PACKAGES), docker.from_env(timeout=600)
    with tempfile.TemporaryDirectory(prefix="harness-engine-") as name, pytest.MonkeyPatch.context() as patch:
        folder = Path(name)
        with _running(folder, unpacked) as client:
            for image in host_images:
                said = list(client.api.load_image(host.api.get_image(image, 1 << 20)))
                assert not any("error" in event for event in said), said
            (folder / "config").mkdir()
            (folder / "config/cli-plugins").symlink_to(unpacked / "usr/libexec/docker/cli-plugins")
            (folder / "bin").mkdir()
            (folder / "bin/docker").symlink_to(unpacked / "usr/bin/docker")
            for variable in ("DOCKER_CONTEXT", "DOCKER_TLS_VERIFY", "DOCKER_CERT_PATH"):
                patch.delenv(variable, raising=False)
            patch.setenv("DOCKER_HOST", f"unix://{folder / 'docker.sock'}")
            patch.setenv("DOCKER_CONFIG", str(folder / "config"))
            patch.setenv("PATH", str(folder / "bin"), prepend=os.pathsep)
            patch.setenv(IN_USE, _network_behind(folder / "docker.sock"))
            yield client


@contextmanager
def _running(folder, unpacked):
    def answers():
        assert keeper.poll() is None, (folder / "log").read_text()[-3000:]
        with suppress(docker.errors.DockerException):
            return docker.DockerClient(f"unix://{folder / 'docker.sock'}", timeout=600)

    path = os.pathsep.join(map(str, (unpacked / "usr/sbin", unpacked / "usr/bin", os.environ["PATH"])))
    (folder / "settings.json").write_text(json.dumps({"owner": os.getpid(), "path": path}))
    argv = [sys.executable, "-m", "tests.support.keeper", folder, "tests.support.second_engine_node"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(argv, cwd=ROOT, stdin=subprocess.DEVNULL, stdout=log, stderr=log, process_group=0) as keeper,
    ):
        try:
            yield eventually(answers, 300)
        finally:
            keeper.terminate()


def _network_behind(path):
    with socket.socket(socket.AF_UNIX) as client:
        client.connect(str(path))
        process, _, _ = struct.unpack("3i", client.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return f"/proc/{process}/ns/net"


@contextmanager
def within_reach(port):
    """Lets a second engine, if one is in use, reach this one port of the host's loopback, under the same address."""

    def listen():
        with open(os.environ[IN_USE]) as network:
            assert ctypes.CDLL(None).setns(network.fileno(), 0) == 0
        return socket.create_server(("127.0.0.1", port))

    if not os.environ.get(IN_USE):
        yield
        return
    with ThreadPoolExecutor(1) as thread:  # only that thread changes its network, and its socket stays there
        door = thread.submit(listen).result()
    with door:
        background(admit, door, port)
        try:
            yield
        finally:
            door.shutdown(socket.SHUT_RDWR)
