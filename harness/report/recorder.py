"""Collects a run's facts as they come. All text passes through here, and loses its secrets on the way."""

import itertools
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Protocol, TypeVar

from harness import __version__
from harness.checks.base import Outcome, judged
from harness.model.errors import HarnessError
from harness.model.report import (
    PART,
    CheckResult,
    Finding,
    Problem,
    Report,
    Runner,
    ScenarioRecord,
    Status,
    Step,
    Subject,
    Verdict,
)
from harness.model.secrets import Secrets
from harness.model.verdict import decide
from harness.report.acceptance import Acceptance
from harness.report.folder import OutputFolder
from harness.report.text import one_line

F = TypeVar("F", bound=Finding)


class Listener(Protocol):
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


class Recorder:
    def __init__(
        self,
        run_id: str,
        folder: OutputFolder,
        listener: Listener,
        scenario: ScenarioRecord,
        target: str,
        acceptance: Acceptance | None = None,
        gate: str = "qualify",
        began: float | None = None,
    ) -> None:
        self.run_id = run_id
        self.listener = listener
        self.secrets = Secrets()
        self.scenario = scenario
        self.subject = Subject()
        self.runner = Runner(target=target)
        self.results: dict[str, CheckResult] = {}
        self.gaps: list[str] = []  # what was required and did not run, beyond skipped checks
        self.kernel_ran = False
        self.acceptance = acceptance or Acceptance()
        self.usable: set[str] = set()  # the checks that others may build on, which --strict does not change
        self._gate = gate
        self._folder = folder
        self._error: Problem | None = None
        self._steps: list[Step] = []
        self._notes: list[str] = []
        self._started = began or time.monotonic()
        self._started_at = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    @contextmanager
    def step(self, name: str) -> Iterator[StepSummary]:
        self.listener.begin(name)
        started, summary = time.monotonic(), StepSummary()
        try:
            yield summary
        finally:
            self._steps.append(Step(name=name, seconds=round(time.monotonic() - started + summary.earlier, 4)))
            self.listener.step(self._steps[-1], self.secrets.mask(summary.text))

    def progress(self, detail: str) -> None:
        self.listener.progress(self.secrets.mask(detail))

    def log(self, name: str, text: str) -> str:
        return self._folder.log(name, self.secrets.mask(text))

    def note(self, note: str) -> None:
        if (note := self.secrets.mask(note)) not in self._notes:
            self._notes.append(note)
            self.listener.note(note)

    def result(
        self, check_id: str, kind: str, outcome: Outcome, seconds: float = 0, budget: float | None = None
    ) -> None:
        outcome = self.acceptance.applied(outcome)
        if outcome.status in (Status.PASSED, Status.WARNED):
            self.usable.add(check_id)
        outcome = self.acceptance.strictly(outcome)
        fixes = dict.fromkeys(problem.fix for problem in outcome.problems if problem.fix)
        words = {
            "summary": outcome.summary,
            "hint": outcome.hint or "; ".join(list(fixes)[:4]) or None,
            "facts": dict(outcome.facts),
            "rerun": outcome.rerun,
        }
        self.results[check_id] = result = CheckResult(
            id=check_id,
            kind=kind,
            status=outcome.status,
            seconds=round(seconds, 4),
            steps=tuple(outcome.steps),
            work_seconds=outcome.work_seconds and round(outcome.work_seconds, 4),
            budget=budget,
            problems=tuple(map(self._masked, outcome.problems)),
            accepted=tuple(map(self._masked, outcome.accepted)),
            needs_gpu=outcome.needs_gpu,
            log=self.log(f"check-{check_id}", outcome.log) if outcome.log else None,
            **self.secrets.mask_all(words),  # type: ignore[arg-type]
        )
        self.kernel_ran |= outcome.kernel_ran
        self.listener.check(result)

    def _masked(self, finding: F) -> F:
        return finding.model_copy(update=self.secrets.mask_all(finding.model_dump(exclude={"code", "severity"})))

    def unused_acceptances(self) -> None:
        unfinished = {each.kind for each in self.results.values() if each.status in (Status.SKIPPED, Status.ERROR)}
        if unused := list(self.acceptance.unused(self._gate == "lint", unfinished)):
            name = "accept"
            while name in self.results:
                name += "_"
            self.result(name, "accept", judged(unused, ""))

    def part(self, check_id: str, name: str, kind: str, outcome: Outcome, seconds: float) -> None:
        """Unlike an id, the name is any text. Masking may make two names the same, and no row may be lost."""
        stem = row = f"{check_id}{PART}{one_line(self.secrets.mask(name))}"
        numbers = itertools.count(2)
        while row in self.results:
            row = f"{stem}-{next(numbers)}"
        self.result(row, kind, outcome, seconds)

    def stop(self, error: HarnessError) -> None:
        """The first cause stands: a clean-up that then fails is only a note."""
        if self._error:
            self.note(error.message)
        else:
            words = {"summary": error.message, "found": error.detail or None, "fix": error.fix}
            self._error = Problem.model_validate(self.secrets.mask_all(words))

    def report(self, order: list[str]) -> Report:
        places = {check_id: place for place, check_id in enumerate(order)}
        checks = sorted(self.results.values(), key=lambda result: places.get(result.id.partition(PART)[0], -1))
        verdict, reason = decide(checks, self._error, self.gaps, is_lint=self._gate == "lint")
        return self._report(verdict, reason, checks)

    def unfinished(self) -> Report:
        """Stands in the folder during the run, so that a killed run never leaves an older green report."""
        return self._report(Verdict.ERROR, "the run has not finished: it is still going, or it was killed", [])

    def _report(self, verdict: Verdict, reason: str, checks: list[CheckResult]) -> Report:
        return Report(
            gate=self._gate,
            verdict=verdict,
            scope="gpu" if self.kernel_ran else "cpu-only",
            reason=reason,
            strict=self.acceptance.strict,
            run_id=self.run_id,
            harness=__version__,
            started_at=self._started_at,
            seconds=round(time.monotonic() - self._started, 3),
            subject=self.subject,
            scenario=self.scenario,
            runner=self.runner,
            steps=tuple(self._steps),
            checks=tuple(checks),
            notes=tuple(self._notes),
            error=self._error,
        )  # type: ignore[call-arg]
