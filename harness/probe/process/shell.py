"""Runs shell commands as `docker exec` does: several at once, with all of their output, handed over in pieces."""

from __future__ import annotations

import functools
import os
import select
import signal
import subprocess
import time

from .. import state
from ..wire import HostGone
from . import identity
from .processes import environment

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .processes import Changes

_PIECE = 4 << 20  # of all commands together; beyond it they wait on their pipes until the host asks again
_LINGER_SECONDS = 2  # how long the engine waits for pipes that a command left to a daemon


class _Job:
    def __init__(self, command: bytes, env: Changes, user: str | None, keep_home: bool) -> None:
        variables, before_exec = environment(env), None
        if user is not None:
            uid, gid, _, home = identity.resolve(user)
            if not keep_home and "HOME" not in dict(env) and variables.get("HOME") == _own_home():
                variables["HOME"] = home
            if (uid, gid) != (os.geteuid(), os.getegid()):
                if os.geteuid():
                    raise OSError(0, f"this target runs nothing as anyone but uid {os.geteuid()}")
                before_exec = functools.partial(_take_on, user)
        self.process = subprocess.Popen(
            [b"/bin/sh", b"-c", command],
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
            preexec_fn=before_exec,
        )
        state.process_groups.add(self.process.pid)
        self.stdout, self.stderr = bytearray(), bytearray()
        streams = ((self.process.stdout, self.stdout), (self.process.stderr, self.stderr))
        self.pipes = {pipe.fileno(): (pipe, kept) for pipe, kept in streams if pipe}
        self._lingers_until: float | None = None

    def read(self, descriptor: int) -> int:
        pipe, kept = self.pipes[descriptor]
        data = os.read(descriptor, 1 << 16)
        kept += data
        if not data:
            pipe.close()
            del self.pipes[descriptor]
        return len(data)

    def has_ended(self) -> bool:
        if self.process.poll() is None:
            return False
        self._lingers_until = self._lingers_until or time.monotonic() + _LINGER_SECONDS
        if not self.pipes or time.monotonic() < self._lingers_until:
            return not self.pipes
        for descriptor in select.select(list(self.pipes), [], [], 0)[0]:
            self.read(descriptor)
        return True

    def close(self) -> None:
        for pipe, _ in self.pipes.values():
            pipe.close()
        try:
            os.killpg(self.process.pid, 0)
        except OSError:
            state.process_groups.discard(self.process.pid)  # the number may be given to a stranger

    def kill(self) -> None:
        try:  # noqa: SIM105
            os.killpg(self.process.pid, signal.SIGKILL)
        except OSError:
            pass


_jobs: dict[int, _Job] = {}


def advance(
    start: tuple[tuple[int, bytes, Changes, str | None], ...], cancel: tuple[int, ...], keep_home: bool, timeout: float
) -> list[dict[str, object]]:
    """Waits until a command ends, or for `timeout` seconds, and tells what each has done since the last call."""
    news: list[dict[str, object]] = []
    for number in cancel:
        if number in _jobs:
            _jobs[number].kill()
            _jobs.pop(number).close()
    for number, command, env, user in start:
        try:
            _jobs[number] = _Job(command, env, user, keep_home)
        except KeyError:
            news.append({"job": number, "refusal": f"the image has no account {user}"})
        except OSError as error:
            place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
            news.append({"job": number, "refusal": f"{place}{error.strerror}"})
        except (ValueError, subprocess.SubprocessError) as error:
            news.append({"job": number, "refusal": str(error)})
    ended = _wait(0 if news else timeout)
    for number, job in list(_jobs.items()):
        if number in ended or job.stdout or job.stderr:
            status = job.process.returncode if number in ended else None
            news.append({"job": number, "stdout": bytes(job.stdout), "stderr": bytes(job.stderr), "status": status})
            del job.stdout[:], job.stderr[:]
        if number in ended:
            _jobs.pop(number).close()
    _reap_orphans()
    return news


def _wait(seconds: float) -> set[int]:
    deadline, size, pause = time.monotonic() + seconds, 0, 0.0001
    while _jobs:
        owners = {descriptor: job for job in _jobs.values() for descriptor in job.pipes}
        left = max(0, deadline - time.monotonic())
        # A process closes its pipes a moment before it can be waited for.
        if not all(job.pipes for job in _jobs.values()):
            left, pause = min(left, pause), pause * 2
        for descriptor in select.select([*owners, *state.host_descriptors], [], [], left)[0]:
            if descriptor not in owners:
                raise HostGone
            size += owners[descriptor].read(descriptor)
        ended = {number for number, job in _jobs.items() if job.has_ended()}
        if ended or size >= _PIECE or time.monotonic() >= deadline:
            return ended
    return set()


def _reap_orphans() -> None:
    """They fall to process 1, and a test would find a daemon that it has stopped still among the processes."""
    running = {job.process.pid: job.process for job in _jobs.values()}
    try:
        while True:
            found = os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            if found is None:
                return
            if found.si_pid not in running or running.pop(found.si_pid).poll() is None:
                os.waitpid(found.si_pid, os.WNOHANG)
    except (ChildProcessError, AttributeError):  # macOS has no waitid, and there the probe is never process 1
        pass


def _own_home() -> str:
    return identity.resolve(str(os.geteuid()))[3]


def _take_on(user: str) -> None:
    identity.take_on(user, [])
