"""The limit on nodes pulling at once. It holds over all clusters, since they share the registry."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager


class Stopped(Exception):
    pass


class Turns:
    """Given in the order asked, so that no cluster starves another."""

    def __init__(self, most: int) -> None:
        self.most = most
        self.taken = 0
        self.stopped = False
        self._line: deque[threading.Event] = deque()
        self._changed = threading.Condition()

    @contextmanager
    def turn(self) -> Iterator[None]:
        granted = threading.Event()
        with self._changed:
            self._line.append(granted)
            self._grant()
        granted.wait()
        try:
            if self.stopped:
                raise Stopped
            yield
        finally:
            with self._changed:
                self.taken -= 1
                self._grant()
                self._changed.notify_all()

    def _grant(self) -> None:
        while self._line and self.taken < self.most:
            self.taken += 1
            self._line.popleft().set()

    def stop(self) -> None:
        """Returns when every pod has been deleted."""
        with self._changed:
            self.stopped = True
            self._changed.wait_for(lambda: not self.taken)
