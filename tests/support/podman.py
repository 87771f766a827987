"""A Podman service of the tests' own: Debian's, unpacked and not installed, with its own storage and socket."""

import os
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import docker
import pytest

from tests.support.cli import eventually
from tests.support.downloads import debian_packages

_PACKAGES = ("podman", "conmon", "golang-github-containers-common")
_CONTAINERS = """
[containers]
seccomp_profile = "{unpacked}/usr/share/containers/seccomp.json"
default_ulimits = [] # its own are higher than a sandbox may grant
[engine]
conmon_path = ["{unpacked}/usr/bin/conmon"]
conmon_env_vars = ["PATH={path}", "LD_LIBRARY_PATH={libraries}"] # conmon starts podman to clean up
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "file"
lock_type = "file"
[network]
network_config_dir = "{folder}/networks"
"""
_STORAGE = """
[storage]
driver = "overlay"
graphroot = "{folder}/storage"
runroot = "/run/containers"
[storage.options.overlay]
mount_program = "{mount_program}"
"""
# In a mount namespace, so that its mounts, and what it keeps in /run and /var/lib, end with it.
_SERVE = 'mount -t tmpfs none /run && mount -t tmpfs none /var/lib && exec "$0" system service --time=0 "$1"'


@contextmanager
def running_podman(folder):
    """Yields a client. The socket is where a rootless Podman's is, with `folder` as XDG_RUNTIME_DIR."""
    if os.geteuid() or not all(map(shutil.which, ("apt-get", "runc", "unshare"))):
        pytest.skip("a Podman of our own needs root, apt-get, runc and unshare")
    unpacked, socket = debian_packages(*_PACKAGES, with_dependencies=True), folder / "podman/podman.sock"
    for made in (socket.parent, folder / ".config/containers"):
        made.mkdir(parents=True)
    shutil.copy(unpacked / "etc/containers/policy.json", folder / ".config/containers")
    libraries, path = ":".join(map(str, unpacked.glob("**/lib/*-linux-gnu"))), os.environ["PATH"]
    env = {"PATH": path, "HOME": str(folder), "LD_LIBRARY_PATH": libraries}
    places = {"folder": folder, "unpacked": unpacked, "libraries": libraries, "path": path}
    places["mount_program"] = shutil.which("fuse-overlayfs") or ""
    for name, text in (("CONTAINERS", _CONTAINERS), ("CONTAINERS_STORAGE", _STORAGE), ("CONTAINERS_REGISTRIES", "")):
        env[f"{name}_CONF"] = str(folder / f"{name.lower()}.conf")
        Path(env[f"{name}_CONF"]).write_text(text.format(**places))
    argv = ["unshare", "--mount", "sh", "-c", _SERVE, unpacked / "usr/bin/podman", f"unix://{socket}"]
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(argv, cwd=folder, env=env, stdout=log, stderr=log) as service,
    ):
        try:
            eventually(lambda: socket.exists() or service.poll() is not None)
            assert service.poll() is None, (folder / "log").read_text()
            client = docker.DockerClient(f"unix://{socket}", timeout=600)
            try:
                yield client
            finally:
                for container in client.api.containers(all=True):
                    client.api.remove_container(container["Id"], force=True)
        finally:
            service.kill()
    shutil.rmtree(folder / "storage", ignore_errors=True)
