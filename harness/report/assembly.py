"""Puts a report together: one that stands while the run goes on, and the final one from its results."""

import time
from collections.abc import Sequence
from datetime import UTC, datetime

from harness import __version__
from harness.model.journal import Journal
from harness.model.report import PART, Problem, Report, Runner, ScenarioRecord, Subject, Verdict
from harness.model.verdict import decide
from harness.report.results import Checked


def unfinished(gate: str, run_id: str, scenario: ScenarioRecord, target: str, strict: bool) -> Report:
    """Stands in the folder during the run, so that a killed run never leaves an older green report."""
    return Report(
        gate=gate,
        verdict=Verdict.ERROR,
        reason="the run has not finished: it is still going, or it was killed",
        strict=strict,
        run_id=run_id,
        harness=__version__,
        started_at=datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ"),
        seconds=0,
        subject=Subject(),
        scenario=scenario,
        runner=Runner(target=target),
    )  # type: ignore[call-arg]


def finished(
    begun: Report,
    began: float,
    journal: Journal,
    checked: Sequence[Checked],
    error: Problem | None,
    order: Sequence[str] = (),
    gaps: Sequence[str] = (),
) -> Report:
    """`order` is the scenario's, and other rows come first. `gaps` say what else was required and did not run."""
    places = {check_id: place for place, check_id in enumerate(order)}
    rows = (each.result for each in checked if each.has_row)
    results = sorted(rows, key=lambda row: places.get(row.id.partition(PART)[0], -1))
    verdict, reason = decide(results, error, gaps, is_lint=begun.gate == "lint")
    return begun.model_copy(
        update={
            "verdict": verdict,
            "reason": reason,
            "scope": "gpu" if any(each.kernel_ran for each in checked) else "cpu-only",
            "seconds": round(time.monotonic() - began, 3),
            "steps": journal.steps,
            "checks": tuple(results),
            "not_checked": tuple(each.not_checked for each in checked if each.not_checked),
            "notes": journal.notes,
            "error": error,
        }
    )
