"""The containers of one run: creates, starts and removes them, and says why one died."""

import itertools
import re
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from datetime import datetime
from typing import Any, TypeVar

import docker.errors

from harness.image.engine import ENGINE_FAULTS, Engine, explained, reason, retrying
from harness.model.errors import HarnessError, ImageFault, OutOfMemory
from harness.model.interrupts import uninterrupted
from harness.model.labels import RUN_LABEL
from harness.probe.output import Output as KeptOutput
from harness.targets.answers import Output, Ran
from harness.targets.docker import podman, reaper
from harness.targets.docker.early_start import EarlyStart
from harness.targets.docker.settings import Settings
from harness.targets.docker.stream import Stream
from harness.targets.launch import probe_command

T = TypeVar("T")

_NOT_A_PROGRAM = re.compile(r'exec: "[^"]*": ([^\n]*?)(: unknown)?$|executable file .* not found', re.MULTILINE)
_NO_SUCH_ACCOUNT = re.compile(r"unable to find (user|group) [^:]*")
_NO_PASSTHROUGH = re.compile(r"could not select device driver|nvidia-container|CDI device|adding custom device")
_BUSY_REMOVAL_SECONDS = 120  # an engine that is writing a large layer removes nothing meanwhile
_EXEC_FAILED = re.compile(rb"(standard_init_linux.go.*|exec \S+): (exec format error|no such file or directory)\n")


class NotAProgram(Exception):
    """The container's command does not exist, or its user may not run it."""


class Containers:
    def __init__(self, engine: Engine, run_id: str, early_start: EarlyStart | None = None) -> None:
        self.engine = engine
        self._run_id = run_id
        self._numbers = itertools.count(1)
        self._remover = ThreadPoolExecutor(4)
        self._removals: dict[str, Future[None] | None] = {}
        self._lock = threading.RLock()  # a command that was started beside the checks has a thread of its own
        self._is_closed = False
        self._reaper = reaper.Reaper(run_id)
        self._early_start = early_start
        self.early_seconds = 0.0
        self._root_probes: dict[str, Stream] = {}  # that the early start has already started

    def create(self, settings: Settings, argv: Sequence[str], user: str | None = None) -> str:
        def attempt() -> str:
            name = f"harness-{self._run_id}-{next(self._numbers)}"  # a lost answer must not block the retry
            with uninterrupted(), self._lock:
                if self._is_closed:
                    raise HarnessError("the run has ended")
                if self.engine.is_podman:
                    podman.create_volumes(self.engine, settings)
                self.engine.api.create_container_from_config(settings.request(argv, user), name)
                self._removals[name] = None
            return name

        return self.engine.call("create a container", attempt)

    def start(
        self, settings: Settings, argv: Sequence[str], user: str | None = None, archive: bytes | None = None
    ) -> tuple[str, Stream]:
        """`archive` is a tar file to unpack in it first."""

        def attempt() -> tuple[str, Stream]:
            name = self.create(settings, argv, user)
            try:
                if archive:
                    self.engine.api.put_archive(name, "/", archive)
                return name, self._attach_and_start(name, stdin=True)
            except BaseException:
                self.remove(name)
                raise

        early_start, self._early_start = self._early_start, None
        if early_start and (booted := early_start.take(settings.request(argv, user))):
            self._removals[booted.name], self.early_seconds = None, booted.seconds
            if booted.as_root:
                self._root_probes[booted.name] = Stream(booted.as_root)
            return booted.name, Stream(booted.attached)
        return _starting(settings, attempt)

    def start_created(self, settings: Settings, name: str) -> Stream:
        patiently = podman.waiting_out("container state improper", 60)
        return _starting(settings, lambda: patiently(self._attach_and_start, name, stdin=False))

    def _attach_and_start(self, name: str, stdin: bool) -> Stream:
        stream = Stream(
            self.engine.api.attach_socket(name, {"stdin": int(stdin), "stdout": 1, "stderr": 1, "stream": 1})
        )
        try:
            self.engine.api.start(name)
        except BaseException:
            stream.close()
            raise
        return stream

    def start_root_probe(self, name: str, python: str) -> Stream:
        def attempt() -> Stream:
            created = self.engine.api.exec_create(name, probe_command(python), stdin=True, user="0")
            return Stream(self.engine.api.exec_start(created["Id"], socket=True))

        return self._root_probes.pop(name, None) or self.engine.call("start a process in the container", attempt)

    def run_once(self, settings: Settings, argv: Sequence[str], timeout: float, user: str | None = None) -> Ran:
        """Runs a program as a container of its own, where there is no probe to run it."""
        started = time.monotonic()
        try:
            name, stream = self.start(settings, argv, user)
        except NotAProgram as error:
            return Ran(start_error=str(error))
        kept, timed_out = (KeptOutput(), KeptOutput()), False
        try:
            stream.end_input()
            while (frame := stream.next_frame(started + timeout))[1]:
                kept[frame[0]].add(frame[1])
        except TimeoutError:
            timed_out = True
        finally:
            stream.close()
        seconds = time.monotonic() - started
        status, out_of_memory = (None, False) if timed_out else self._ending(name, _BUSY_REMOVAL_SECONDS)
        self.remove(name)
        if status is None and not timed_out:
            raise HarnessError("could not tell: the engine did not say how the command ended")
        stdout, stderr = (Output.model_construct(**output.kept()) for output in kept)  # type: ignore[arg-type]
        if status == 1 and (failed := _EXEC_FAILED.fullmatch(stderr.head)):
            return Ran(start_error=failed[2].decode())
        return Ran(
            status=status,
            seconds=seconds,
            timed_out=timed_out,
            out_of_memory=out_of_memory,
            stdout=stdout,
            stderr=stderr,
        )

    def explain_death(self, name: str, lost: HarnessError) -> HarnessError:
        status, out_of_memory = self._ending(name)
        if out_of_memory:
            return OutOfMemory("the container", lost.detail)
        if status is None:
            return HarnessError(f"contact with the container was lost: {lost.message}", None, lost.detail)
        fix = "see whether something on the runner stopped it: docker events --since 10m"
        return HarnessError(f"the container died with status {status}", fix, lost.detail)

    def ran_out_of_memory(self, name: str) -> bool:
        return self._ending(name)[1]

    def _ending(self, name: str, patience: int = 5) -> tuple[int | None, bool]:
        """Read from the engine's events, since the container removes itself as it ends.

        The engine keeps only its last few hundred, so they are read again and again while the removal lasts.
        """
        deadline = time.monotonic() + patience
        while True:
            is_gone = self._is_removed_within(name, 1)
            try:
                events = podman.past_events(self.engine, name) if self.engine.is_podman else self._past_events(name)
            except ENGINE_FAULTS:
                return None, False
            codes = [int(event["Actor"]["Attributes"]["exitCode"]) for event in events if event["Action"] == "die"]
            if codes or is_gone or time.monotonic() > deadline:
                break
        status = codes[-1] if codes else None
        return status, status != 0 and any(event["Action"] == "oom" for event in events)

    def _is_removed_within(self, name: str, seconds: int) -> bool:
        try:
            self.engine.api.wait(name, timeout=seconds, condition="removed")
        except ENGINE_FAULTS as error:
            return isinstance(error, docker.errors.NotFound)
        return True

    def _past_events(self, name: str) -> list[dict[str, Any]]:
        api = self.engine.api
        now = datetime.fromisoformat(api.info()["SystemTime"]).timestamp()
        return list(api.events(since=1, until=f"{now:.6f}", filters={"container": name}, decode=True))  # type: ignore[call-overload]

    def remove(self, name: str) -> None:
        """Begins the removal; `settle` waits for it."""
        if unused := self._root_probes.pop(name, None):
            unused.close()
        with self._lock:
            if self._removals.get(name) is None:
                self._removals[name] = self._remover.submit(reaper.remove_container, self.engine, name)

    def settle(self) -> None:
        wait([removal for removal in list(self._removals.values()) if removal])

    def close(self) -> None:
        """If this fails, the reaper is left to try again once the harness has ended."""
        with uninterrupted():
            with self._lock:
                self._is_closed = True
            for name in list(self._removals):
                self.remove(name)
            self._remover.shutdown()
            reaper.sweep(self.engine, f"{RUN_LABEL}={self._run_id}")
            self._reaper.dismiss()


def _starting(settings: Settings, attempt: Callable[[], T]) -> T:
    with explained("start the container"):
        try:
            return retrying(attempt)
        except docker.errors.APIError as error:
            _raise_known(reason(error), settings)
            raise


def _raise_known(cause: str, settings: Settings) -> None:
    if account := _NO_SUCH_ACCOUNT.search(cause):
        fix = "create it before the USER line (RUN useradd ...), or use a number"
        raise ImageFault(
            f"the image cannot start as '{settings.user}': {account.group()}",
            "an account in /etc/passwd",
            fix,
            code="boot.no-account",
            subject=str(settings.user),
        )
    if _NO_PASSTHROUGH.search(cause):
        fix = "install the NVIDIA Container Toolkit and restart Docker, or fix the device; or use --gpu off"
        raise HarnessError("the engine cannot pass a device of this runner through", fix, cause)
    if program := _NOT_A_PROGRAM.search(cause):
        raise NotAProgram(program[1] or program[0])
