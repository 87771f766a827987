"""Watches a started command until it has come up, ended or gone idle, and stops it."""

import time
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

from harness.checks.workload.start.health import wants_a_gpu, why_it_cannot_run
from harness.checks.workload.start.log import Log
from harness.model.errors import HarnessError
from harness.model.image import HealthCheck
from harness.targets.answers import Ran
from harness.targets.started import Started

T = TypeVar("T")
State = Literal["exited", "listening", "healthy", "ready", "idle", "loading", "unhealthy"]

SERVING = ("listening", "healthy")
IDLE_SECONDS = 10
GRACE_SECONDS = 10  # as `docker stop` gives
_IDLE_SHARE = 0.02  # of one processor; a starved process on a busy runner gets little more
_CALM_SECONDS, _MOST_SETTLING_SECONDS = 1.5, 30
_POLL_SECONDS = 0.1


@dataclass(frozen=True)
class Seen:
    state: State
    seconds: float  # from the start until it was first ready, or else until the watch ended
    ending: Ran | None = None
    ports: tuple[int, ...] = ()
    health: Ran | None = None  # the last run of the HEALTHCHECK


class Watch:
    """Of one start. A restart has a new one."""

    def __init__(self, started: Started, log: Log, seconds: float, on_tick: Callable[[], None]) -> None:
        self.started, self.log = started, log
        self._began = self._spoke = self._worked = self._measured = time.monotonic()
        self._deadline = self._began + seconds
        self._on_tick = on_tick
        self._size, self._used = 0, 0.0

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._began

    @property
    def left(self) -> float:
        return self._deadline - time.monotonic()

    def until(self, reached: Callable[[], T], deadline: float | None = None) -> T | None:
        """None if the command ended first, or the time did."""
        deadline = self._deadline if deadline is None else deadline
        while True:
            try:
                if found := reached():
                    return found
            except HarnessError:
                time.sleep(1)  # nothing can join a container that is ending, and the engine says so a moment later
                if not self.started.ending():
                    raise
            if self.started.ending() or time.monotonic() > deadline:
                return None
            time.sleep(_POLL_SECONDS if self.seconds < 10 else 3 * _POLL_SECONDS)
            self._note_activity()
            self._on_tick()

    def _note_activity(self) -> None:
        if self.log.size != self._size:
            self._size, self._spoke = self.log.size, time.monotonic()
        when, used = self.started.processor_time() or (0, 0)
        if when > self._measured:
            if used - self._used > _IDLE_SHARE * (when - self._measured):
                self._worked = when
            self._measured, self._used = when, used

    def is_idle(self) -> bool:
        """Never, where its processor time cannot be measured."""
        return self._measured - max(self._spoke, self._worked) >= IDLE_SECONDS

    def settle(self, calm: float = _CALM_SECONDS) -> None:
        """Servers such as gunicorn listen first, and only then load what may be broken."""
        now = self._worked = time.monotonic()

        def is_calm() -> bool:
            latest = self._measured if self.started.processor_time() else time.monotonic() - _CALM_SECONDS
            return latest - self._worked >= calm

        self.until(is_calm, min(self._deadline, now + _MOST_SETTLING_SECONDS))

    def come_up(self, health: HealthCheck | None, expected: Collection[int]) -> Seen:
        """With nothing said of what to wait for. A port that is not `expected` may be a helper's, such as sshd."""
        first = self.until(lambda: self.seconds > _POLL_SECONDS and (self.started.ports() or self.is_idle()))
        seen = Seen("idle" if first else "loading", self.seconds)
        if isinstance(first, frozenset):
            self.settle(IDLE_SECONDS if first.isdisjoint(expected) else _CALM_SECONDS)
            if ports := self.until(self.started.ports, 0):
                seen = Seen("listening", seen.seconds, ports=tuple(sorted(ports)))
            elif not self.started.ending():  # it had only tried whether a port is free
                return self.come_up(health, expected)
        # Only now: a HEALTHCHECK such as pgrep passes while the command is still on its way to a crash.
        if health and not self.started.ending():
            seen = self._healthy(seen, health)
        return self.unless_ended(seen)

    def unless_ended(self, seen: Seen) -> Seen:
        ending = self.started.ending()
        return Seen("exited", self.seconds, ending) if ending else seen

    def _healthy(self, seen: Seen, health: HealthCheck) -> Seen:
        patience = max(IDLE_SECONDS, health.patience - self.seconds)
        ran = self.await_health(health, min(self._deadline, time.monotonic() + patience))
        state: State = "healthy" if ran and ran.succeeded else "loading" if seen.state == "loading" else "unhealthy"
        return replace(seen, state=state, health=ran)

    def await_health(self, health: HealthCheck, deadline: float | None = None) -> Ran | None:
        """Its last run. The harness runs it, since an engine would wait for its interval, and a cluster for ever."""
        runs: list[Ran] = []
        due = 0.0

        def is_decided() -> bool:
            nonlocal due
            if time.monotonic() < due:
                return False
            runs[:] = [self.started.run(health.argv, min(health.timeout, max(self.left, 5)))]
            due = time.monotonic() + 1
            return runs[0].succeeded or bool(why_it_cannot_run(runs[0], health)) or wants_a_gpu(runs[0], health)

        self.until(is_decided, deadline)
        return runs[0] if runs else None

    def stop(self, grace: float) -> float | None:
        """The seconds that it took, or None if it still runs."""
        asked = time.monotonic()
        self.started.ask_to_stop(grace)
        self.until(lambda: False, asked + grace)
        return time.monotonic() - asked if self.started.ending() else None
