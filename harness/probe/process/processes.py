"""Runs programs with a deadline and bounded output."""

from __future__ import annotations

import os
import re
import select
import signal
import subprocess
import time

from .. import state
from ..filesystem import text_or_empty
from ..output import Output
from ..wire import HostGone
from . import seccomp

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    Changes = Iterable[tuple[str, "str | None"]]

_OOM_COUNTERS = {"": "/sys/fs/cgroup{}/memory.events", "memory": "/sys/fs/cgroup/memory{}/memory.oom_control"}
_LONGEST_LINE = 1 << 20


def environment(changes: Changes) -> dict[str, str]:
    merged = {**state.environment, **dict(changes)}
    return {name: value for name, value in merged.items() if value is not None}


def oom_kills() -> int:
    """An engine shows a container its own cgroup at the top. A Slurm job's is further down.

    A setuid Apptainer shows no cgroup at all, which leaves the whole machine's count.
    """
    own = dict(re.findall(r"^\d+:(memory|):(/.*)$", text_or_empty("/proc/self/cgroup"), re.MULTILINE))
    paths = [path.format(below) for kind, path in _OOM_COUNTERS.items() for below in (own.get(kind, ""), "")]
    found = re.search(r"^oom_kill (\d+)", "".join(map(text_or_empty, [*paths, "/proc/vmstat"])), re.MULTILINE)
    return int(found.group(1)) if found else 0


class Lines:
    """Hands whole lines to a reader as they arrive."""

    def __init__(self, reader: Callable[[str], None]) -> None:
        self._reader = reader
        self._rest = b""

    def add(self, data: bytes) -> None:
        *lines, rest = (self._rest + data).split(b"\n")
        self._rest = rest[-_LONGEST_LINE:]
        for line in lines:
            self._reader(line.decode("utf-8", "replace"))


class Child:
    """One process group, whose pipes are emptied while the caller waits on it."""

    def __init__(
        self, argv: Iterable[str], env: Changes, before_exec: Callable[[], None] | None = None, keep: int = -1
    ) -> None:
        self._kills_before = oom_kills()
        self.stdout, self.stderr = Output(), Output()
        self.started = time.monotonic()
        self.process = subprocess.Popen(
            list(argv),
            env=environment(env),
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
            preexec_fn=before_exec,
            pass_fds=[keep] if keep >= 0 else [],
        )
        state.process_groups.add(self.process.pid)
        self._pipes = [pipe for pipe in (self.process.stdout, self.process.stderr) if pipe]
        out, self.stderr_descriptor = (pipe.fileno() for pipe in self._pipes)
        self.readers: dict[int, list[Callable[[bytes], None]]] = {
            out: [self.stdout.add],
            self.stderr_descriptor: [self.stderr.add],
        }

    def wait(self, give_up: Callable[[], bool]) -> bool:
        """True once the process has ended. A daemon that it left holding the pipes is not waited for."""
        while self.process.poll() is None:
            if give_up():
                return False
            self._read(0.02 if self.readers else 0.001)
        self._drain()
        return True

    def send(self, number: int) -> None:
        try:  # noqa: SIM105
            os.killpg(self.process.pid, number)
        except OSError:
            pass

    def finish(self) -> dict[str, object]:
        seconds = time.monotonic() - self.started
        if self.process.poll() is None:
            self.send(signal.SIGKILL)
            deadline = time.monotonic() + 5  # a process stuck in a driver does not die
            self.wait(lambda: time.monotonic() > deadline)
        for pipe in self._pipes:
            pipe.close()
        self._forget()
        return {
            "status": self.process.returncode,
            "seconds": seconds,
            "out_of_memory": self.process.returncode != 0 and oom_kills() > self._kills_before,
        }

    def _drain(self) -> None:
        for _ in range(64):
            if not self._read(0):
                break

    def _read(self, seconds: float) -> bool:
        ready = select.select([*self.readers, *state.host_descriptors], [], [], seconds)[0]
        for descriptor in ready:
            if descriptor in state.host_descriptors:
                raise HostGone
            data = os.read(descriptor, 1 << 20)
            for reader in self.readers[descriptor] if data else self.readers.pop(descriptor):
                reader(data)
        return bool(ready)

    def _forget(self) -> None:
        state.reap()
        try:
            os.killpg(self.process.pid, 0)
        except OSError:
            state.process_groups.discard(self.process.pid)  # the number may be given to a stranger


def run(
    argv: tuple[str, ...],
    env: Changes,
    timeout: float,
    stop_on: str | None = None,
    deny_network: bool = False,
) -> dict[str, object]:
    """`stop_on` is a regex: the first line of stderr that it matches ends the process at once."""
    before_exec = seccomp.installer() if deny_network else None
    try:
        child = Child(argv, env, before_exec)
    except subprocess.SubprocessError:
        raise OSError("the kernel refused the seccomp filter that takes the network away") from None
    except OSError as error:
        if error.filename is None:  # the fork failed, which is no fault of the program
            raise
        return {"start_error": error.strerror}
    stopped: list[str] = []
    if stop_on:
        search = re.compile(stop_on).search
        lines = Lines(lambda line: stopped.append(line) if search(line) else None)
        child.readers[child.stderr_descriptor].append(lines.add)
    ended = child.wait(lambda: bool(stopped) or time.monotonic() > child.started + timeout)
    return {
        **child.finish(),
        "timed_out": not ended and not stopped,
        "stdout": child.stdout.kept(),
        "stderr": child.stderr.kept(),
    }


def which(names: tuple[str, ...], env: Changes) -> str | None:
    """The first of these programs that this user can run: names on PATH, or paths."""
    merged = environment(env)
    for name in names:
        if name.startswith("~/"):
            name = merged.get("HOME", "") + name[1:]
        for folder in [""] if "/" in name else os.get_exec_path(merged):
            path = os.path.abspath(os.path.join(folder, name))
            if os.path.isfile(path) and os.access(path, os.X_OK):
                return path
    return None
