"""Turns signals into exceptions, and holds them back while something half-made could be lost."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass


class Interrupted(BaseException):
    def __init__(self, number: int) -> None:
        super().__init__(f"interrupted by {signal.Signals(number).name}")
        self.exit_code = 128 + number


@dataclass
class _Deferral:
    depth: int = 0
    pending: int | None = None
    received: int = 0


_deferral = _Deferral()


def _handle(number: int, frame: object) -> None:
    _deferral.received += 1
    if _deferral.depth:
        _deferral.pending = number
    else:
        raise Interrupted(number)


def received() -> int:
    """How many signals have come, held back or not. A wait that cannot be interrupted asks this."""
    return _deferral.received


def raise_on_signals() -> None:
    _deferral.received = 0
    signal.signal(signal.SIGINT, _handle)
    signal.signal(signal.SIGTERM, _handle)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, _handle)


@contextmanager
def uninterrupted() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _deferral.depth += 1
    try:
        yield
    finally:
        _deferral.depth -= 1
        if not _deferral.depth and _deferral.pending:
            number, _deferral.pending = _deferral.pending, None
            raise Interrupted(number)
