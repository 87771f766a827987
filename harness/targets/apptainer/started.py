"""The image's own command, as the child of a probe that watches it from inside its container."""

import signal
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import Base64Bytes

from harness.model.errors import HarnessError
from harness.model.report import Record
from harness.targets.answers import Output, Ran
from harness.targets.protocol import Session
from harness.targets.queries import Query, Read, Run
from harness.targets.started import Connection, OnOutput, PortTaken, Started

_MOST_READ = 1 << 20


class _Seen(Record):
    stdout: Base64Bytes
    stderr: Base64Bytes
    status: int | None
    out_of_memory: bool
    processor_seconds: float


class _Carried(Record):
    data: Base64Bytes = b""
    error: str | None = None


@dataclass(frozen=True)
class _Begin(Query[str | None]):
    operation, returns = "process.workload.begin", str | None
    argv: tuple[str, ...]


@dataclass(frozen=True)
class _Look(Query[_Seen]):
    operation, returns = "process.workload.look", _Seen


@dataclass(frozen=True)
class _Signal(Query[None]):
    operation, returns = "process.workload.send_signal", None
    number: int


@dataclass(frozen=True)
class _Ports(Query[frozenset[int]]):
    operation, returns = "process.workload.ports", frozenset[int]


@dataclass(frozen=True)
class _Carry(Query[_Carried]):
    operation, returns, keeps_its_own_time = "process.workload.carry", _Carried, True
    verb: Literal["connect", "send", "receive", "close"]
    what: tuple[str, int] | bytes | None = None


class _Connection:
    def __init__(self, session: Session, host: str, port: int) -> None:
        self._session = session
        self._carry(_Carry("connect", (host, port), timeout=10))

    def send(self, data: bytes) -> None:
        self._carry(_Carry("send", data, timeout=10))

    def receive(self, seconds: float) -> bytes:
        return self._carry(_Carry("receive", timeout=max(seconds, 0.001)))

    def close(self) -> None:
        self._carry(_Carry("close"))

    def _carry(self, query: _Carry) -> bytes:
        if error := (carried := self._session.ask(query)).error:
            raise TimeoutError if error == "timed out" else ConnectionError(error[:200])
        return carried.data


class StartedCommand(Started):
    def __init__(self, session: Session, argv: Sequence[str], stop_signal: str, on_output: OnOutput) -> None:
        """Takes the session, and closes it."""
        self.rerun = session.reproduce(argv, {})
        self._session, self._stop_signal, self._on_output = session, stop_signal, on_output
        self._time: tuple[float, float] | None = None
        try:
            self._others_ports = session.ask(_Ports())
            self._ended = Ran(start_error=error) if (error := session.ask(_Begin(tuple(argv)))) else None
        except BaseException:
            session.close()
            raise

    def ending(self) -> Ran | None:
        if not self._ended:
            seen = self._session.ask(_Look())
            for is_stderr, data in ((False, seen.stdout), (True, seen.stderr)):
                if data:
                    self._on_output(is_stderr, data)
            self._time = time.monotonic(), seen.processor_seconds
            if seen.status is not None:
                self._ended = Ran(status=seen.status, out_of_memory=seen.out_of_memory)
        return self._ended

    def processor_time(self) -> tuple[float, float] | None:
        return self._time

    def ports(self) -> frozenset[int]:
        return self._session.ask(_Ports()) - self._others_ports

    def listens_on(self, port: int) -> bool:
        self._require_own(port)
        return port in self.ports()

    def connect(self, host: str, port: int) -> Connection:
        self._require_own(port)
        return _Connection(self._session, host, port)

    def _require_own(self, port: int) -> None:
        if port in self._others_ports:
            raise PortTaken(port)

    def run(self, argv: Sequence[str], timeout: float) -> Ran:
        ran = self._session.ask(Run(tuple(argv), timeout=timeout))
        both = (ran.stdout.text + ran.stderr.text).encode()
        return ran.model_copy(update={"stdout": Output.model_construct(head=both, size=len(both))})

    def read(self, path: str) -> bytes | None:
        try:
            return self._session.ask(Read(path, _MOST_READ))
        except HarnessError:
            return None

    def ask_to_stop(self, grace: float) -> None:
        self._session.ask(_Signal(_number_of(self._stop_signal)))

    def close(self) -> None:
        try:
            if self._session.alive:
                self.ending()  # its last lines
        finally:
            self._session.close()


def _number_of(name: str) -> int:
    """STOPSIGNAL takes 15, TERM, SIGTERM and SIGRTMIN+3."""
    base, _, more = name.upper().removeprefix("SIG").partition("+")
    try:
        return int(base if base.isdecimal() else signal.Signals[f"SIG{base}"]) + int(more or 0)
    except (KeyError, ValueError):
        raise HarnessError(f"could not tell which signal STOPSIGNAL {name[:40]} means") from None
