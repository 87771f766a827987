"""The host's end of the conversation with one probe, over any byte pipe."""

import json
import marshal
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import Any, Protocol

from harness.model.errors import HarnessError, OutOfDisk, OutOfMemory
from harness.targets.answers import Identity
from harness.targets.launch import GREETING
from harness.targets.queries import Query

MAX_FRAME = 64 << 20
_MAX_BANNER = 1 << 20
_GRACE_SECONDS = 30


class Pipe(Protocol):
    def send(self, data: bytes) -> None: ...

    def receive(self, seconds: float) -> bytes:
        """Empty at the end; raises TimeoutError."""

    def stderr(self) -> str: ...

    def close(self) -> None: ...


class ChannelLost(HarnessError):
    """The probe ended, hung or spoke nonsense. Its container cannot be used any more."""


class Unanswered(HarnessError):
    """The probe is well, but could not observe this."""

    def __init__(self, fault: str, message: str) -> None:
        fix = {
            "timeout": "raise the check's `timeout`",
            "denied": "run the harness as a user who may read it: what cannot be read is never taken as absent",
        }.get(fault)
        super().__init__(f"could not tell: {message}", fix)
        self.fault = fault
        self.cause = message


@dataclass(frozen=True)
class Reply:
    value: Any
    error: HarnessError | None
    seconds: float


def reply_to(query: Query[Any], answer: dict[str, Any]) -> Reply:
    seconds = float(answer["seconds"])
    if "fault" not in answer:
        return Reply(query.parse(answer["value"]), None, seconds)
    fault, message = str(answer["fault"]), str(answer["message"])
    exhausted = {"disk": OutOfDisk, "memory": OutOfMemory}.get(fault)
    return Reply(None, exhausted("the probe", message) if exhausted else Unanswered(fault, message), seconds)


def _sources(folder: Traversable, package: str = "") -> Iterator[tuple[str, str]]:
    for file in folder.iterdir():
        if file.is_dir():
            yield from _sources(file, f"{package}{file.name}.")
        elif file.name.endswith(".py"):
            yield package + file.name.removesuffix(".py"), file.read_text(encoding="utf-8")


@cache
def _program() -> bytes:
    sources = dict(_sources(files("harness.probe")))
    return f"exec({sources.pop('loader')!a})\n".encode() + _frame(sources)


def _frame(value: Any) -> bytes:
    data = marshal.dumps(value, 4)  # the newest version that Python 3.8 reads
    return len(data).to_bytes(4, "big") + data


class Channel:
    def __init__(self, pipe: Pipe, boot_seconds: float) -> None:
        self._pipe = pipe
        self._buffer = bytearray()
        deadline = time.monotonic() + boot_seconds
        try:
            self._send(b"\n")
            while (position := self._buffer.find(GREETING)) < 0:
                del self._buffer[:-_MAX_BANNER]
                self._fill(deadline)
            del self._buffer[: position + len(GREETING)]
            self._send(_program())
            self.identity = Identity.model_validate(self._receive(deadline)["value"])
        except (ValueError, KeyError, TypeError):
            raise self._lost("gave an answer that makes no sense") from None

    def exchange(self, queries: Sequence[Query[Any]]) -> list[Reply]:
        # A probe-side alarm would cut short the clean-up of a query that keeps its own time.
        self._send(_frame([(q.operation, q.arguments, 0 if q.keeps_its_own_time else q.timeout) for q in queries]))
        deadline = time.monotonic() + sum(query.patience for query in queries) + _GRACE_SECONDS
        try:
            return [reply_to(query, self._receive(deadline)) for query in queries]
        except (ValueError, KeyError, TypeError, OverflowError):
            raise self._lost("gave an answer that makes no sense") from None

    def close(self) -> None:
        self._pipe.close()

    def _send(self, data: bytes) -> None:
        try:
            self._pipe.send(data)
        except OSError:
            deadline = time.monotonic() + 1
            while True:  # ends by raising, with the probe's last words
                self._buffer.clear()
                self._fill(deadline)

    def _receive(self, deadline: float) -> Any:
        size = int.from_bytes(self._take(4, deadline), "big")
        if size > MAX_FRAME:
            raise self._lost(f"sent more than the limit of {MAX_FRAME >> 20} MiB in one answer")
        try:
            return json.loads(self._take(size, deadline))
        except RecursionError:
            raise ValueError from None

    def _take(self, size: int, deadline: float) -> bytearray:
        while len(self._buffer) < size:
            self._fill(deadline)
        taken = self._buffer[:size]
        del self._buffer[:size]
        return taken

    def _fill(self, deadline: float) -> None:
        try:
            if (left := deadline - time.monotonic()) <= 0:
                raise TimeoutError
            data = self._pipe.receive(min(left, 86400))
        except TimeoutError:
            raise self._lost("did not answer in time") from None
        except OSError:
            data = b""
        if not data:
            raise self._lost("ended")
        self._buffer += data

    def _lost(self, how: str) -> ChannelLost:
        said = self._buffer[-2000:].decode(errors="replace") if not hasattr(self, "identity") else ""
        lost = ChannelLost(f"the probe {how}", detail=(said + self._pipe.stderr()).strip())
        self.close()
        return lost
