"""Slow work runs in threads, and each result is handled in the main one, which alone changes the night."""

import queue
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

from harness.model.errors import HarnessError, internal_error

T = TypeVar("T")


class Background:
    def __init__(self) -> None:
        self.doing: list[str] = []
        self._done: queue.SimpleQueue[tuple[str, Callable[[], None]]] = queue.SimpleQueue()

    def start(self, doing: str, work: Callable[[], T], then: Callable[[T | HarnessError], None]) -> None:
        def run() -> None:
            result: T | HarnessError
            try:
                result = work()
            except Exception as error:
                result = error if isinstance(error, HarnessError) else internal_error(error)
            self._done.put((doing, lambda: then(result)))

        self.doing.append(doing)
        threading.Thread(target=run, daemon=True).start()  # an interrupted night does not wait for a pull

    def handle_next(self, seconds: float) -> bool:
        with suppress(queue.Empty):
            doing, then = self._done.get(timeout=seconds)
            self.doing.remove(doing)
            then()
            return True
        return False
