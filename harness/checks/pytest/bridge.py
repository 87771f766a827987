"""Lends a run's container to pytest processes: each connection asks one thing, and many may be open at once."""

import itertools
import re
import select
import socket
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from harness.checks.code import Runtime
from harness.checks.pytest import messages
from harness.checks.pytest.shell import Progress, Shell
from harness.model.errors import HarnessError
from harness.model.image import ImageConfig
from harness.model.units import format_size
from harness.targets.protocol import Session

MOST_OUTPUT = 512 * 10**6  # of one command, which pytest must hold in memory
_CLIENT_SECONDS = 60
# While the probe waits on one command it cannot be told of the next, so with several clients it waits less.
_WAIT_ALONE, _WAIT_IN_COMPANY = 0.025, 0.003
_ASKS_FOR_AN_OWNER = re.compile(rb"stat -Lc %[UuGg] ")  # as testinfra's `file` does
_numbers = itertools.count(1)  # a probe outlives a bridge, so no number is used twice


@dataclass
class _Job:
    connection: socket.socket
    shell: Shell
    command: bytes
    printed: int = 0


class Bridge:
    def __init__(
        self,
        listener: socket.socket,
        runtime: Runtime,
        synced: Callable[[], Runtime],
        config: ImageConfig | None,
        facts: Mapping[str, Any],
        mask: Callable[[str], str] = str,
    ) -> None:
        """`synced` gives the runtime that has the venv, and is called only if a test asks for it."""
        self.commands = 0  # that ran to their end
        self.lost: HarnessError | None = None
        self._listener = listener
        self._runtime = runtime
        self._synced = synced
        self._keep_home = config is not None and "HOME" in config.env
        self._facts = facts
        self._mask = mask
        self._shells: dict[Session, Shell] = {}
        self._jobs: dict[int, _Job] = {}
        self._wait = _WAIT_ALONE

    @property
    def under_way(self) -> list[str]:
        return [job.command.decode(errors="replace") for job in self._jobs.values()]

    def step(self) -> None:
        """Does what there is to do, within a small part of a second."""
        waiting = {job.connection: number for number, job in self._jobs.items()}
        pause = 0 if any(shell.is_busy for shell in self._shells.values()) else 0.01
        for ready in select.select([self._listener, *waiting], [], [], pause)[0]:
            if ready is self._listener:
                self._hear(ready.accept()[0])
            else:  # it has hung up, as after Ctrl-C or a test's own timeout
                self._drop(waiting[ready])
        if len(self._jobs) > 1:
            self._wait = _WAIT_IN_COMPANY
        for shell in self._shells.values():
            if shell.is_busy:
                self._advance(shell)

    def close(self) -> None:
        """Ends the commands that are still under way: later checks may use the same container."""
        for number in list(self._jobs):
            self._drop(number)
        for shell in self._shells.values():
            if shell.is_busy and not self.lost:
                with suppress(HarnessError):
                    shell.advance(0)

    def _hear(self, connection: socket.socket) -> None:
        connection.settimeout(_CLIENT_SECONDS)
        try:
            request = messages.receive(connection)
            if request["ask"] == "run":
                return self._start(connection, request)
            answer = self._venv() if request["ask"] == "venv" else self._describe()
        except HarnessError as error:
            answer = self._refusal(error)
        except OSError:
            return connection.close()
        with connection, suppress(OSError):
            return messages.send(connection, answer)

    def _describe(self) -> dict[str, Any]:
        return {**self._facts, "commands": self.commands, "lost": self.lost and self._mask(self.lost.message)}

    def _venv(self) -> dict[str, Any]:
        runtime = self._synced()
        return {"path": runtime.venv and runtime.venv.path, "python": runtime.python}

    def _start(self, connection: socket.socket, request: Mapping[str, Any]) -> None:
        if self.lost:
            raise self.lost
        runtime = self._synced() if request["venv"] else self._runtime
        if runtime.session.runs_as_the_caller and _ASKS_FOR_AN_OWNER.match(request["command"]):
            with connection:
                messages.send(connection, {"skip": "this target shows every file as the caller's; use a `file` check"})
            return
        if (shell := self._shells.get(runtime.session)) is None:
            shell = self._shells[runtime.session] = Shell(runtime, self._keep_home)
        number = next(_numbers)
        self._jobs[number] = _Job(connection, shell, request["command"])
        shell.start(number, request["command"], request["user"])

    def _advance(self, shell: Shell) -> None:
        try:
            news = shell.advance(self._wait)
        except HarnessError as error:
            self.lost = self.lost or error
            for number in list(shell.running):
                self._drop(number, self._refusal(error))
        else:
            for progress in news:
                self._pass_on(progress)

    def _pass_on(self, progress: Progress) -> None:
        if not (job := self._jobs.get(progress.job)):
            return None
        job.printed += len(progress.stdout) + len(progress.stderr)
        if progress.refusal:
            return self._drop(progress.job, self._refusal(HarnessError(f"cannot run it: {progress.refusal[:300]}")))
        if job.printed > MOST_OUTPUT:
            error = HarnessError(f"it printed over {format_size(MOST_OUTPUT)}", "pipe it through head or sha256sum")
            return self._drop(progress.job, self._refusal(error))
        status = progress.status if progress.status is None or progress.status >= 0 else 128 - progress.status
        try:
            messages.send(job.connection, {"stdout": progress.stdout, "stderr": progress.stderr, "status": status})
        except OSError:
            return self._drop(progress.job)
        if status is not None:
            self.commands += 1
            self._jobs.pop(progress.job).connection.close()
        return None

    def _drop(self, number: int, last_words: dict[str, Any] | None = None) -> None:
        job = self._jobs.pop(number)
        if number in job.shell.running:
            job.shell.cancel(number)
        with job.connection, suppress(OSError):
            if last_words:
                messages.send(job.connection, last_words)

    def _refusal(self, error: HarnessError) -> dict[str, Any]:
        return {**refusal(error, self._mask), "is_lost": self.lost is not None}


def refusal(error: HarnessError, mask: Callable[[str], str]) -> dict[str, Any]:
    return {"error": mask(error.message), "fix": error.fix and mask(error.fix), "detail": mask(error.detail)}
