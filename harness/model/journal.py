"""The steps and notes of one run, in order. Entries are only added, and lose their secrets on the way in."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from harness.model.report import CheckResult, Step
from harness.model.secrets import Secrets


class Listener:
    """Hears a run as it goes. This one ignores everything."""

    def expect(self, names: list[str]) -> None: ...
    def begin(self, doing: str) -> None: ...
    def progress(self, detail: str) -> None: ...
    def step(self, step: Step, summary: str) -> None: ...
    def note(self, note: str) -> None: ...
    def check(self, check: CheckResult) -> None: ...


@dataclass
class StepSummary:
    text: str = ""
    earlier: float = 0  # seconds of it that passed before the step began, beside other work


class Journal:
    def __init__(
        self, listener: Listener, secrets: Secrets, write_log: Callable[[str, str], str] | None = None
    ) -> None:
        """`write_log` appends text to the log of a name, and returns its path. Without it, no log is kept."""
        self.listener = listener
        self.secrets = secrets
        self.steps: tuple[Step, ...] = ()
        self.notes: tuple[str, ...] = ()
        self._write_log = write_log

    @contextmanager
    def step(self, name: str) -> Iterator[StepSummary]:
        self.listener.begin(name)
        started, summary = time.monotonic(), StepSummary()
        try:
            yield summary
        finally:
            self.steps += (Step(name=name, seconds=round(time.monotonic() - started + summary.earlier, 4)),)
            self.listener.step(self.steps[-1], self.secrets.mask(summary.text))

    def progress(self, detail: str) -> None:
        self.listener.progress(self.secrets.mask(detail))

    def log(self, name: str, text: str) -> str | None:
        return self._write_log(name, self.secrets.mask(text)) if self._write_log else None

    def note(self, note: str) -> None:
        if (note := self.secrets.mask(note)) not in self.notes:
            self.notes += (note,)
            self.listener.note(note)
