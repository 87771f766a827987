"""The image's own command as a child of the probe, which hands on its output and talks to its server."""

from __future__ import annotations

import _socket
import os
import subprocess
import threading

from .. import observer, state
from ..filesystem import names_or_empty, text_or_empty
from .processes import oom_kills

_MOST_KEPT = 8 << 20  # of each stream between two looks; beyond it the oldest is dropped


class _Workload:
    def __init__(self, argv: tuple[str, ...]) -> None:
        self.kills_before = oom_kills()
        self.process = subprocess.Popen(
            argv,
            env=state.environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
        state.process_groups.add(self.process.pid)
        state.awaited[self.process.pid] = None
        self.lock = threading.Lock()
        self.output = [bytearray(), bytearray()]
        # In threads, so that it never waits on a pipe while the probe waits for its answer.
        pipes = zip((self.process.stdout, self.process.stderr), self.output)
        self.readers = [
            threading.Thread(target=self._read, args=(p.fileno(), kept), daemon=True) for p, kept in pipes if p
        ]
        for reader in self.readers:
            reader.start()

    def _read(self, descriptor: int, kept: bytearray) -> None:
        for data in iter(lambda: os.read(descriptor, 1 << 16), b""):
            with self.lock:
                kept += data
                del kept[:-_MOST_KEPT]


_running: list[_Workload] = []
_connection: list[_socket.socket] = []


def begin(argv: tuple[str, ...]) -> str | None:
    """Why it did not start, if so."""
    try:
        _running.append(_Workload(argv))
    except OSError as error:
        if error.filename is None:  # the fork failed, which is no fault of the program
            raise
        return f"exec {argv[0]}: {(error.strerror or '').lower()}"
    return None


def look() -> dict[str, object]:
    (workload,) = _running
    state.reap()
    ending, status = state.awaited[workload.process.pid], None
    if ending is not None:
        status = 128 + os.WTERMSIG(ending) if os.WIFSIGNALED(ending) else os.WEXITSTATUS(ending)
        for reader in workload.readers:
            reader.join(1)  # a daemon that it left may hold the pipes
    with workload.lock:
        stdout, stderr = map(bytes, workload.output)
        for kept in workload.output:
            kept.clear()
    return {
        "stdout": stdout,
        "stderr": stderr,
        "status": status,
        "out_of_memory": bool(status) and oom_kills() > workload.kills_before,
        "processor_seconds": _processor_seconds(),
    }


def _processor_seconds() -> float:
    """Of all processes in the container but the probe, with their children that have ended."""
    others = (name for name in names_or_empty("/proc") if name.isdigit() and int(name) != os.getpid())
    fields = (text_or_empty(f"/proc/{name}/stat").rpartition(")")[2].split()[11:15] for name in others)
    return sum(int(ticks) for each in fields for ticks in each) / os.sysconf("SC_CLK_TCK")


def send_signal(number: int) -> None:
    (workload,) = _running
    if state.awaited[workload.process.pid] is None:
        os.kill(workload.process.pid, number)


def ports() -> list[int]:
    return observer.ports()


def carry(verb: str, what: tuple[str, int] | bytes | None, timeout: float) -> dict[str, object]:
    """One connection at a time."""
    try:
        if verb in ("connect", "close"):
            while _connection:
                _connection.pop().close()
        if isinstance(what, tuple):
            _connection.append(_socket.socket(_socket.AF_INET6 if ":" in what[0] else _socket.AF_INET))
        for connection in _connection:
            connection.settimeout(timeout)
            if isinstance(what, tuple):
                connection.connect((what[0].encode(), what[1]))
            elif what is not None:
                connection.sendall(what)
            else:
                return {"data": connection.recv(1 << 16)}
    except OSError as error:
        return {"error": error.strerror or "timed out"}
    return {}
