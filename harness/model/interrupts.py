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
class _Holding:
    depth: int = 0
    pending: int | None = None
    received: int = 0


_holding = _Holding()


def _handle(number: int, frame: object) -> None:
    _holding.received += 1
    if _holding.depth:
        _holding.pending = number
    else:
        raise Interrupted(number)


def received() -> int:
    """How many signals have come, held back or not. A wait that cannot be interrupted asks this."""
    return _holding.received


def raise_on_signals() -> None:
    _holding.received = 0
    signal.signal(signal.SIGINT, _handle)
    signal.signal(signal.SIGTERM, _handle)
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        signal.signal(signal.SIGHUP, _handle)


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """Raises TimeoutError, even inside a regular expression. Only the main thread can be held to it."""

    def expire(number: int, frame: object) -> None:
        raise TimeoutError

    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGALRM, expire)
    signal.setitimer(signal.ITIMER_REAL, seconds)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


@contextmanager
def uninterrupted() -> Iterator[None]:
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    _holding.depth += 1
    try:
        yield
    finally:
        _holding.depth -= 1
        if not _holding.depth and _holding.pending:
            number, _holding.pending = _holding.pending, None
            raise Interrupted(number)
