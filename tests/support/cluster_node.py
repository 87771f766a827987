"""The first process of the node's namespaces: prepares them, starts every part, and relays the host's connections."""

import io
import json
import os
import socket
import ssl
import subprocess
import sys
import tarfile
import time
from contextlib import closing, suppress
from hashlib import sha256
from http.client import HTTPException, HTTPSConnection
from pathlib import Path

from tests.support import cluster_settings as parts
from tests.support.namespaces import admit, background, reap_for_ever, run, settle_in

ARCHITECTURE = {"x86_64": "amd64", "aarch64": "arm64"}.get(os.uname().machine, os.uname().machine)
_STARTS = 4
# The kubelet sets these at its start. They belong to no namespace, so it is shown scratch files.
_SYSCTLS = (
    "vm/overcommit_memory",
    "vm/panic_on_oom",
    "kernel/panic",
    "kernel/panic_on_oops",
    "kernel/keys/root_maxkeys",
    "kernel/keys/root_maxbytes",
)


def _isolate():
    socket.sethostname(parts.NODE)
    Path("/run/hosts").write_text(f"127.0.0.1 localhost {parts.NODE}\n")
    run("mount", "--bind", "/run/hosts", "/etc/hosts")
    for name in _SYSCTLS:
        if (real := Path("/proc/sys", name)).exists():
            (scratch := Path("/run", real.name)).write_text(real.read_text())
            run("mount", "--bind", scratch, real)
    run("mount", "--make-rshared", "/")
    commands = f"""
        link set lo up
        link add node0 type veth peer name node1
        address add {parts.ADDRESS}/24 dev node0
        address add {parts.API_SERVICE}/32 dev node0
        link set node0 up
        link set node1 up
    """
    run("ip", "-batch", "-", input=commands.strip().encode())


def archive(files):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w") as tar:
        for name, content in files.items():
            entry = tarfile.TarInfo(name)
            entry.size, entry.mode = len(content), 0o755
            tar.addfile(entry, io.BytesIO(content))
    return buffer.getvalue()


def _import_pause(busybox):
    layer = archive({"bin/sleep": Path(busybox).read_bytes()})
    config = {
        "os": "linux",
        "architecture": ARCHITECTURE,
        "config": {"Entrypoint": ["/bin/sleep", "2147483647"], "User": "65535"},
        "rootfs": {"type": "layers", "diff_ids": [f"sha256:{sha256(layer).hexdigest()}"]},
    }
    manifest = [{"Config": "config.json", "RepoTags": [parts.PAUSE], "Layers": ["layer.tar"]}]
    documents = {"config.json": json.dumps(config).encode(), "manifest.json": json.dumps(manifest).encode()}
    _until(Path(parts.RUNTIME).exists)
    importing = ("ctr", "--connect-timeout=300s", "-a", parts.RUNTIME, "-n", "k8s.io", "images", "import", "-")
    run(*importing, input=archive({**documents, "layer.tar": layer}))


def _until(condition):
    while not condition():
        time.sleep(0.1)


def _api_is_ready(certificate):
    context = ssl.create_default_context(cafile=certificate)
    with (
        suppress(OSError, HTTPException),
        closing(HTTPSConnection("127.0.0.1", parts.API_PORT, context=context)) as api,
    ):
        api.request("GET", "/readyz")
        return api.getresponse().status == 200
    return False


def _supervise(name, command, log):
    """On a busy machine a part may give up waiting for another. As on a real node, it is started again."""
    for _ in range(_STARTS):
        with log.open("a") as output:
            subprocess.call(command, stdin=subprocess.DEVNULL, stdout=output, stderr=output)
        sys.stderr.write(f"{name} ended\n")
    os._exit(1)


def main(folder, settings):
    settle_in(folder / "disk", settings["hierarchies"])
    _isolate()
    doors = {name: socket.socket(fileno=number) for name, number in settings["doors"].items()}
    ports = {name: door.getsockname()[1] for name, door in doors.items()}
    commands = parts.commands(folder, settings["programs"], settings["token"], ports)

    def start(*names):
        for name in names:
            background(_supervise, name, commands[name], folder / f"{name}.log")

    start("etcd", "kube-apiserver", "containerd", "open", "private")
    _import_pause(settings["programs"]["busybox"])
    _until(lambda: _api_is_ready(folder / "tls.crt"))  # the controller manager would wait only ten seconds
    start("kubelet", "kube-scheduler", "kube-controller-manager")
    for name, door in doors.items():
        # A registry has one address inside and out, as it is part of every image's name.
        background(admit, door, parts.API_PORT if name == "api" else ports[name])
    (folder / "ports.tmp").write_text(json.dumps(ports))
    (folder / "ports.tmp").rename(folder / "ports.json")
    reap_for_ever()


if __name__ == "__main__":
    main(Path(sys.argv[1]), json.loads(sys.argv[2]))
