"""What the first process in a keeper's namespaces does, whatever it goes on to run."""

import os
import socket
import subprocess
import threading
from contextlib import suppress
from pathlib import Path


def run(*argv, **options):
    subprocess.run(argv, check=True, **options)


def settle_in(disk, hierarchies):
    """Hides the host's sockets, state and cgroups."""
    assert os.getpid() == 1, "only the keeper starts this, in namespaces of its own"
    background(_end_with_the_keeper)
    run("mount", "-t", "tmpfs", "none", "/run")
    for place in ("/var/lib", "/var/log"):
        (own := disk / Path(place).name).mkdir(parents=True)
        run("mount", "--bind", own, place)
    _own_cgroups(hierarchies)


def reap_for_ever():
    while True:
        with suppress(ChildProcessError):
            os.wait()  # every orphan is this process's to reap


def _own_cgroups(hierarchies):
    """Mounted anew, each hierarchy has the node's own group as its root."""
    root = Path("/sys/fs/cgroup")
    run("umount", "--lazy", root)
    if only_version_2 := hierarchies == [[str(root), ""]]:
        run("mount", "-t", "cgroup2", "none", root)
    else:
        run("mount", "-t", "tmpfs", "none", root)
        for folder, controllers in hierarchies:
            Path(folder).mkdir()
            kind = ("cgroup", "-o", controllers) if controllers else ("cgroup2",)
            run("mount", "-t", *kind, "none", folder)
    if only_version_2:
        (root / "init").mkdir()
        for process in (root / "cgroup.procs").read_text().split():
            (root / "init/cgroup.procs").write_text(process)
        offered = (root / "cgroup.controllers").read_text().split()
        (root / "cgroup.subtree_control").write_text(" ".join(f"+{name}" for name in offered))


def background(function, *args):
    (thread := threading.Thread(target=function, args=args, daemon=True)).start()
    return thread


def admit(door, port):
    """Relays what comes to the door to that port of this process's loopback, until the door is shut."""
    with suppress(OSError):
        while True:
            background(_relay, door.accept()[0], port)


def _relay(outer, port):
    with outer, suppress(OSError), socket.create_connection(("127.0.0.1", port)) as inner:
        for side in (outer, inner):
            side.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = background(_copy, inner, outer)
        _copy(outer, inner)
        back.join()


def _copy(source, sink):
    with suppress(OSError):
        while data := source.recv(1 << 18):
            sink.sendall(data)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _end_with_the_keeper():
    os.read(0, 1)
    os._exit(0)
