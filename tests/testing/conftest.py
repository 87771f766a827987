import io
import os
import subprocess
import sys
import tarfile

import pytest

from tests.support.cli import Harness
from tests.support.downloads import debian_packages


class Pytest(Harness):
    """pytest as a user starts it, with a folder of its own for temporary files."""

    def __init__(self, folder):
        super().__init__(folder)
        self.command = [sys.executable, "-m", "pytest", "-p", "no:cacheprovider", "-p", "no:hypothesispytest"]
        self.write("pytest.ini", "[pytest]\naddopts = --strict-markers\n")


@pytest.fixture
def user(tmp_path):
    return Pytest(tmp_path)


@pytest.fixture(scope="session")
def server_image(images):
    """Debian with its package database, ps and sudo."""
    if os.geteuid() or "bookworm" not in subprocess.getoutput("cat /etc/os-release"):
        pytest.skip("fetching procps and sudo needs root on Debian 12")
    folder = debian_packages("procps", "libproc2-0", "sudo", unpack=False)
    files = {f"debs/{deb.name}": deb.read_bytes() for deb in folder.iterdir()}
    files |= {
        "srv/data.bin": bytes(range(256)) * 4,
        "srv/naïve 'name'.txt": "déjà vu\r\n".encode(),
        "srv/no-run-bit": b"true",
        "etc/sudoers.d/sky": b"sky ALL=(ALL) NOPASSWD: ALL\nDefaults !fqdn\n",
    }
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w") as tar:
        for path, data in files.items():
            (entry := tarfile.TarInfo(path)).size = len(data)
            tar.addfile(entry, io.BytesIO(data))
    assert images.base  # makes the whole one too
    # One commit: some storage drivers would compare all of Debian's files at each line of a Dockerfile.
    script = "dpkg -i /debs/* && useradd --create-home --groups video sky"
    container = images.client.containers.create("harness-base:bookworm", ["sh", "-c", script], network_mode="none")
    try:
        container.put_archive("/", archive.getvalue())
        container.start()
        assert container.wait()["StatusCode"] == 0, container.logs()
        changes = ["ENV LANG=C.UTF-8", "WORKDIR /srv", "USER sky", f"LABEL {images.label}"]
        return container.commit(images.name("server"), changes=changes).tags[0]
    finally:
        container.remove(force=True)
