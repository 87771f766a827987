"""Answers batches of queries until the host closes the channel, then removes what it made."""

from __future__ import annotations

import errno
import os
import signal
import sys
import time

from . import state
from .wire import HostGone, Wire, encode

TYPE_CHECKING = False  # importing `typing` would slow every boot
if TYPE_CHECKING:
    from typing import Any, NoReturn

_FAULTS = {
    errno.EACCES: "denied",
    errno.EPERM: "denied",
    errno.ENOENT: "absent",
    errno.ENOSPC: "disk",
    errno.EDQUOT: "disk",
    errno.ENOMEM: "memory",
}


class OutOfTime(BaseException):
    pass


def serve() -> None:
    wire = Wire()
    state.host_descriptors.append(wire.inward)
    state.answer_descriptors.append(wire.outward)
    signal.signal(signal.SIGALRM, _out_of_time)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        # With no handler, process 1 cannot be signalled by the commands that it runs.
        signal.signal(number, signal.SIG_DFL if os.getpid() == 1 else _host_gone)
    try:
        wire.send([encode({"value": _call("process.identity.describe", {})})])
        while True:
            batch: Any = wire.receive()
            wire.send([encode(_answer(*query)) for query in batch])
    except HostGone:
        if os.getpid() != 1:  # a container takes its processes and files with it
            _call("process.scratch.release", {})


def _answer(operation: str, arguments: dict[str, Any], limit: float) -> dict[str, object]:
    started = time.monotonic()
    answer: dict[str, object]
    try:
        signal.setitimer(signal.ITIMER_REAL, limit)
        try:
            answer = {"value": _call(operation, arguments)}
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
    except OutOfTime:
        answer = {"fault": "timeout", "message": f"no answer within {limit:g}s"}
    except Exception as error:
        answer = describe_fault(error)
    answer["seconds"] = time.monotonic() - started
    return answer


def describe_fault(error: Exception) -> dict[str, object]:
    if isinstance(error, OSError):
        place = f"{error.filename}: " if error.filename else ""
        return {
            "fault": _FAULTS.get(error.errno or 0, "other"),
            "message": f"{place}{error.strerror or error}",
        }
    kind = "memory" if isinstance(error, MemoryError) else "other"
    return {"fault": kind, "message": f"{type(error).__name__}: {error}"}


def _call(operation: str, arguments: dict[str, Any]) -> object:
    module, function = operation.rsplit(".", 1)
    name = f"{__package__}.{module}"
    __import__(name)
    return getattr(sys.modules[name], function)(**arguments)


def _out_of_time(number: int, frame: object) -> NoReturn:
    raise OutOfTime


def _host_gone(number: int, frame: object) -> NoReturn:
    raise HostGone
