"""Holds the user's own work, and none of our measuring, to a time."""

from collections.abc import Mapping
from dataclasses import replace

from harness.checks.base import Check, Outcome, failed
from harness.model.report import CheckResult, Finding, Status
from harness.model.units import format_duration, listing
from harness.report.results import Checked
from harness.scenario.schema import Budget


def _overrun(name: str, seconds: float, limit: float, found: str) -> Finding:
    return Finding(
        code="budget.exceeded",
        subject=name,
        summary=f"took {format_duration(seconds)}, over its budget of {format_duration(limit)}",
        expected=f"at most {format_duration(limit)}",
        found=found,
        fix="speed up the slowest part (a sync: link_mode symlink; imports: compile_bytecode), or raise the budget",
    )


def within_own_budget(check: Check, outcome: Outcome, seconds: float) -> Outcome:
    work = seconds if outcome.work_seconds is None else outcome.work_seconds
    # What ran of a partly skipped check is a lower bound, and may be over already.
    if check.budget is None or work <= check.budget or outcome.status in (Status.FAILED, Status.ERROR):
        return outcome
    problem = _overrun(check.id, work, check.budget, format_duration(work))
    return replace(
        outcome,
        status=Status.FAILED,
        summary=problem.summary,
        problems=[problem, *outcome.findings],
        needs_gpu=False,
        unchecked=replace(outcome, problems=()) if outcome.status is Status.SKIPPED else outcome.unchecked,
    )


def judge(budget: Budget, done: Mapping[str, Checked]) -> Outcome:
    if unknown := [name for name in budget.checks if name not in done]:
        return Outcome(Status.SKIPPED, f"no time to judge: {listing(unknown)} was not discovered")
    counted = [done[name].result for name in dict.fromkeys(budget.checks)]
    if unfinished := [result for result in counted if not done[result.id].is_usable]:
        summary = f"no time to judge: {listing(f'{result.id} {_past(result)}' for result in unfinished)}"
        return Outcome(Status.SKIPPED, summary, needs_gpu=all(result.needs_gpu for result in unfinished))
    parts = {result.id: result.seconds if result.work_seconds is None else result.work_seconds for result in counted}
    total = sum(parts.values())
    facts = {"seconds": round(total, 4), "max": budget.max, "checks": parts}
    sums = f"{' + '.join(f'{name} {format_duration(seconds)}' for name, seconds in parts.items())}"
    if total > budget.max:
        slowest = max(counted, key=lambda result: parts[result.id])
        return failed(
            _overrun(budget.id, total, budget.max, sums), facts=facts, work_seconds=total, rerun=slowest.rerun
        )
    summary = f"{format_duration(total)} of {format_duration(budget.max)}: {sums}"
    return Outcome(Status.PASSED, summary, facts=facts, work_seconds=total)


def _past(result: CheckResult) -> str:
    return "could not tell" if result.status is Status.ERROR else result.status
