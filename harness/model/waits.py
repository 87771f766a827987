"""A wait that lasts says what it is for, and none outlasts a signal for long."""

import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import contextmanager, suppress
from typing import TypeVar

from harness.model import interrupts
from harness.model.errors import HarnessError
from harness.model.secrets import Secrets

T = TypeVar("T")
R = TypeVar("R")

QUIET_SECONDS = 2.0
GLANCE_SECONDS = 0.2
_AGAIN_SECONDS = 60  # a log that is silent for long looks dead
_said: dict[str, float] = {}


class Abandoned(HarnessError):
    """A signal ended a wait."""


def say(words: str) -> None:
    """On stderr, so that stdout stays one document."""
    line = "".join(letter if letter.isprintable() else " " for letter in Secrets().mask(words))
    with suppress(OSError, ValueError, AttributeError):  # it may be closed, or absent
        sys.stderr.write(("\r\x1b[K" if sys.stderr.isatty() else "") + f"  note: {line}\n")
        sys.stderr.flush()


@contextmanager
def waiting_for(what: str, quiet: float = QUIET_SECONDS) -> Iterator[None]:
    """Says so if the block lasts; once for all threads that wait for the same thing."""
    over = threading.Event()

    def tell() -> None:
        pause = quiet
        while not over.wait(pause):
            pause, now = _AGAIN_SECONDS, time.monotonic()
            if now >= _said.get(what, 0):
                _said[what] = now + _AGAIN_SECONDS / 2
                say(f"waiting for {what}")

    threading.Thread(target=tell, daemon=True).start()
    try:
        yield
    finally:
        over.set()


def wait_out(what: str, work: Callable[[], T], once_interrupted: float) -> T:
    """For work during which signals are held back, such as cleaning up. Raises Abandoned, and leaves it running.

    A signal leaves it a moment more. If one came before it began, it has `once_interrupted` seconds.
    """
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    signals = interrupts.received()
    deadline = time.monotonic() + (once_interrupted if signals else float("inf"))
    threading.Thread(target=run, daemon=True).start()
    with waiting_for(what):
        while not wait([outcome], GLANCE_SECONDS).done:
            if interrupts.received() > signals:
                deadline = min(deadline, time.monotonic() + QUIET_SECONDS)
            if time.monotonic() > deadline:
                raise Abandoned(f"a signal ended the wait for {what}")
    return outcome.result()


def each(work: Callable[[T], R], items: Sequence[T], at_once: int) -> list[R]:
    """In daemon threads: an executor would hold the exit, after a signal or a failure, until all were through."""
    waiting: queue.SimpleQueue[int] = queue.SimpleQueue()
    finished: queue.SimpleQueue[tuple[int, R] | Exception] = queue.SimpleQueue()
    stop = threading.Event()

    def worker() -> None:
        while not stop.is_set() and (index := waiting.get()) < len(items):
            try:
                finished.put((index, work(items[index])))
            except Exception as error:
                finished.put(error)

    for index in range(len(items) + at_once):
        waiting.put(index)
    results: dict[int, R] = {}
    try:
        for _ in items[:at_once]:
            threading.Thread(target=worker, daemon=True).start()
        while len(results) < len(items):
            if isinstance(answer := finished.get(), Exception):
                raise answer
            results[answer[0]] = answer[1]
    finally:
        stop.set()
    return [results[index] for index in range(len(items))]
