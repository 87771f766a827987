"""Keeps one node for as long as its owner lives, and then removes all of it.

    python -m tests.support.keeper FOLDER FIRST_MODULE [DOOR ...]

The node has its own network, mount, PID and cgroup namespaces. So its processes, mounts and addresses
go when its first process does, and only its cgroups and its folder are left to remove.
"""

import json
import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

CGROUPS = Path("/sys/fs/cgroup")


def hierarchies():
    """Each mounted hierarchy's folder and controllers (none in version 2), and this process's group in it."""
    groups = [line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines()]
    for line in Path("/proc/self/mounts").read_text().splitlines():
        _, folder, kind, options = line.split()[:4]
        for controllers, group in groups:
            first = kind == "cgroup" and controllers.split(",")[0] in options.split(",")
            if first or (kind == "cgroup2" and not controllers):
                yield Path(folder), controllers, group


def _make_groups(name):
    for folder, controllers, own in hierarchies():
        # In version 2, a group that holds processes cannot hand controllers down.
        group = folder / (own.lstrip("/") if controllers else "") / name
        group.mkdir()
        if "cpuset" in controllers:
            for setting in ("cpuset.cpus", "cpuset.mems"):
                (group / setting).write_text((group.parent / setting).read_text())
        yield group


def _remove_groups(groups):
    deadline = time.monotonic() + 60
    while any(group.exists() for group in groups) and time.monotonic() < deadline:
        for group in groups:
            for folder, _, _ in os.walk(group, topdown=False):
                with suppress(OSError):  # its last processes are still dying
                    os.rmdir(folder)
        time.sleep(0.05)


def keep(folder, first_module, door_names):
    settings = json.loads((folder / "settings.json").read_text())
    owner = os.pidfd_open(settings["owner"]) if settings["owner"] else None
    woken, wake = socket.socketpair()
    wake.setblocking(False)
    signal.set_wakeup_fd(wake.fileno())
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda *_: None)
    # A socket stays in the network where it was made, so these are the host's doors into the node.
    doors = {name: socket.create_server(("127.0.0.1", 0), backlog=512) for name in door_names}
    settings["doors"] = {name: door.fileno() for name, door in doors.items()}
    settings["hierarchies"] = [(str(place), controllers) for place, controllers, _ in hierarchies()]
    groups = []
    try:
        groups.extend(_make_groups(f"harness-test-{os.getpid()}"))
        node = subprocess.Popen(
            [
                *("unshare", "--net", "--mount", "--pid", "--cgroup", "--uts", "--ipc", "--propagation=private"),
                *("--kill-child", "--mount-proc", sys.executable, "-m", first_module),
                *(folder, json.dumps(settings)),
            ],
            stdin=subprocess.PIPE,  # it ends when this closes, so it does not outlive a killed keeper either
            pass_fds=settings["doors"].values(),
            preexec_fn=lambda: [(group / "cgroup.procs").write_text("0") for group in groups],
        )
        select.select([woken, os.pidfd_open(node.pid), *([] if owner is None else [owner])], [], [])
        node.communicate()
    finally:
        (folder / "ready.json").unlink(missing_ok=True)
        _remove_groups(groups)
        shutil.rmtree(folder / "disk", ignore_errors=True)


if __name__ == "__main__":
    keep(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
