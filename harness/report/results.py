"""Turns what a check found into its row of the report: with acceptances and --strict applied, and no secrets."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import TypeVar

from harness.checks.base import Outcome, judged
from harness.model.journal import Journal
from harness.model.report import PART, CheckResult, Finding, NotChecked, Status, Step
from harness.report.acceptance import Acceptance
from harness.report.text import one_line

F = TypeVar("F", bound=Finding)


@dataclass(frozen=True)
class Checked:
    result: CheckResult
    is_usable: bool  # others may build on it, which --strict does not change
    kernel_ran: bool
    not_checked: NotChecked | None = None

    @property
    def has_row(self) -> bool:
        return not self.not_checked or bool(self.result.problems or self.result.accepted)


@dataclass(frozen=True)
class Judge:
    journal: Journal
    acceptance: Acceptance

    def check(
        self, check_id: str, kind: str, outcome: Outcome, seconds: float = 0, budget: float | None = None
    ) -> Checked:
        outcome = self.acceptance.applied(outcome)
        is_usable = outcome.status in (Status.PASSED, Status.WARNED)
        outcome = self.acceptance.strictly(outcome)
        fixes = dict.fromkeys(problem.fix for problem in outcome.problems if problem.fix)
        words = {
            "summary": outcome.summary,
            "hint": outcome.hint or "; ".join(list(fixes)[:4]) or None,
            "facts": dict(outcome.facts),
            "rerun": outcome.rerun,
        }
        result = CheckResult(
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
            log=self.journal.log(f"check-{check_id}", outcome.log) if outcome.log else None,
            **self.journal.secrets.mask_all(words),  # type: ignore[arg-type]
        )
        entry, listener = None, self.journal.listener
        if outcome.not_checked:
            told = self.journal.secrets.mask_all(outcome.not_checked.model_dump())
            entry = NotChecked(**{**result.model_dump(), **told})
        if (checked := Checked(result, is_usable, outcome.kernel_ran, entry)).has_row:
            listener.check(result)
        else:
            listener.step(Step(name=check_id, seconds=result.seconds), f"not checked: {result.summary}")
        return checked

    def part(self, check_id: str, name: str, kind: str, outcome: Outcome, taken: Collection[str]) -> Checked:
        """Unlike an id, the name is any text. Masking may make two names the same, and no row may be lost."""
        stem = f"{check_id}{PART}{one_line(self.journal.secrets.mask(name))}"
        rows = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return self.check(next(row for row in rows if row not in taken), kind, outcome, outcome.work_seconds or 0)

    def unused_acceptances(self, done: Sequence[Checked], is_lint: bool = False) -> Iterator[Checked]:
        results = [each.result for each in done]
        unfinished = {result.kind for result in results if result.status in (Status.SKIPPED, Status.ERROR)}
        if unused := list(self.acceptance.unused(is_lint, unfinished)):
            names = ("accept" + "_" * number for number in itertools.count())
            yield self.check(next(n for n in names if all(n != r.id for r in results)), "accept", judged(unused, ""))

    def _masked(self, finding: F) -> F:
        words = finding.model_dump(exclude={"code", "severity"})
        return finding.model_copy(update=self.journal.secrets.mask_all(words))
