"""Leaves this process and all that it starts only their own addresses, as a container with no network has.

A seccomp filter cannot read an address, so it holds each connect(2) and sendto(2) for a parent to judge.
"""

from __future__ import annotations

import ctypes
import errno
import fcntl
import os
import re
import select
import socket
import struct

from ..filesystem import text_or_empty
from ..process.seccomp import (
    ALLOW,
    ASK,
    AUDIT_ARCHITECTURES,
    FAIL_WITH,
    IF_EQUAL,
    IO_URING_SETUP,
    LOAD,
    PR_SET_NO_NEW_PRIVS,
    RETURN,
    assemble,
)

_CALLS = {"x86_64": (317, 42, 44), "aarch64": (277, 203, 206)}  # seccomp(2), connect(2) and sendto(2)
_PR_SET_DUMPABLE, _PR_SET_CHILD_SUBREAPER = 4, 36
_SET_MODE_FILTER, _NEW_LISTENER, _CONTINUE = 1, 8, 1
_RECEIVE, _RESPOND = 0xC0502100, 0xC0182101
_NOTICE = struct.Struct("QIIiIQ6Q")

_libc = ctypes.CDLL(None, use_errno=True)


def confine(not_for_the_parent: list[int]) -> None:
    """Returns in a child, confined, or else raises there. The parent judges until that child ends."""
    machine, release = os.uname().machine, os.uname().release
    if machine not in _CALLS or [int(part) for part in re.findall(r"\d+", release)[:2]] < [5, 5]:
        raise OSError(f"it needs Linux 5.5 on x86-64 or arm64, not {release} on {machine}")
    _prctl(_PR_SET_DUMPABLE, 1)
    _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # Yama lets a process read only its own descendants
    upper, lower = socket.socketpair()
    if child := os.fork():
        try:
            for descriptor in (lower.detach(), *not_for_the_parent):
                os.close(descriptor)
            _supervise(child, upper)
        finally:
            os._exit(1)
    upper.close()
    with lower:
        if lower.recv(1) != b"y":
            raise OSError("the node does not let a process read its children's memory")
        listener = _install(AUDIT_ARCHITECTURES[machine], *_CALLS[machine])
        lower.sendmsg([b"y"], [(socket.SOL_SOCKET, socket.SCM_RIGHTS, struct.pack("i", listener))])
        os.close(listener)


def _prctl(option: int, value: int) -> None:
    _libc.prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _install(architecture: int, seccomp: int, connect: int, sendto: int) -> int:
    steps = [
        (LOAD, 0, 0, 4),
        (IF_EQUAL, 0, 6, architecture),
        (LOAD, 0, 0, 0),
        (IF_EQUAL, 6, 0, IO_URING_SETUP),
        (IF_EQUAL, 4, 0, connect),
        (IF_EQUAL, 0, 2, sendto),
        (LOAD, 0, 0, 56),  # the length of its address, which send(2) leaves at 0
        (IF_EQUAL, 0, 1, 0),
        (RETURN, 0, 0, ALLOW),
        (RETURN, 0, 0, ASK),
        (RETURN, 0, 0, FAIL_WITH | errno.EPERM),
    ]
    program = assemble(steps)
    _prctl(PR_SET_NO_NEW_PRIVS, 1)
    listener: int = _libc.syscall(*map(ctypes.c_long, (seccomp, _SET_MODE_FILTER, _NEW_LISTENER)), program)
    if listener < 0:
        raise OSError(f"the kernel refused the seccomp filter: {os.strerror(ctypes.get_errno())}")
    return listener


def _supervise(child: int, line: socket.socket) -> None:
    try:
        os.close(os.open(f"/proc/{child}/mem", os.O_RDONLY))
        line.send(b"y")
        listeners = [struct.unpack("i", data[:4])[0] for _, _, data in line.recvmsg(1, socket.CMSG_LEN(4))[1]]
    except OSError:
        listeners = []
    line.close()
    waiting = select.poll()
    for listener in listeners:
        waiting.register(listener, select.POLLIN)
    while True:
        for listener, event in waiting.poll(100):
            if event & select.POLLIN:
                _judge_next(listener)
        while ended := os.waitpid(-1, os.WNOHANG)[0]:
            if ended == child:
                return


def _judge_next(listener: int) -> None:
    notice = bytearray(_NOTICE.size)
    try:
        fcntl.ioctl(listener, _RECEIVE, notice)
        key, pid, _, call, _, _, *arguments = _NOTICE.unpack(notice)
        place, size = arguments[1:3] if call == _CALLS[os.uname().machine][1] else arguments[4:6]
        refusal = 0 if _stays_here(pid, place, size & 0xFFFFFFFF) else -errno.ENETUNREACH
        fcntl.ioctl(listener, _RESPOND, struct.pack("QqiI", key, 0, refusal, 0 if refusal else _CONTINUE))
    except OSError:
        pass  # a signal took the caller out of its call


def _stays_here(pid: int, place: int, size: int) -> bool:
    try:
        with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory:
            address = os.pread(memory.fileno(), min(size, 28), place).ljust(28, b"\0") if place else bytes(28)
        family = struct.unpack_from("H", address)[0]
        if family not in (socket.AF_INET, socket.AF_INET6):
            return True
        six = family == socket.AF_INET6
        host = socket.inet_ntop(family, address[8:24] if six else address[4:8])
        if text_or_empty(f"/proc/sys/net/ipv{6 if six else 4}/ip_nonlocal_bind").strip() == "1":
            return host.startswith(("127.", "::ffff:127.")) or host in ("::1", "::", "0.0.0.0")
        # Only an address of the pod's own can be bound. NCCL and gloo dial the one of eth0.
        with socket.socket(family, socket.SOCK_DGRAM) as trial:
            trial.bind((host, 0, 0, struct.unpack_from("I", address, 24)[0]) if six else (host, 0))
    except (OSError, OverflowError):
        return False
    return True
