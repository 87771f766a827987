"""From results to one word. What was not checked is never passed."""

from collections.abc import Sequence

from harness.model.report import PART, CheckResult, Problem, Status, Verdict
from harness.model.units import count, listing


def decide(checks: Sequence[CheckResult], error: Problem | None, gaps: Sequence[str]) -> tuple[Verdict, str]:
    def having(*statuses: Status) -> list[CheckResult]:
        return [check for check in checks if check.status in statuses]

    if failed := having(Status.FAILED):
        return Verdict.REJECTED, f"{listing(check.id for check in failed)} failed"
    if error:
        return Verdict.ERROR, error.summary
    if untold := having(Status.ERROR):
        return Verdict.ERROR, f"{listing(check.id for check in untold)}: {untold[0].summary}"
    reasons = list(gaps)
    if skipped := [check.id for check in having(Status.SKIPPED) if not check.needs_gpu]:
        reasons.append(f"{listing(skipped)} did not run")
    # What lint said before a build is no evidence about the image, nor is a remark on the scenario.
    if not reasons and all(check.kind in ("lint", "accept") for check in having(Status.PASSED, Status.WARNED)):
        reasons.append("nothing was checked")
    if reasons:
        return Verdict.INCOMPLETE, "; ".join(reasons)
    reason = "every check in scope passed" + (", some with warnings" if having(Status.WARNED) else "")
    accepted = sum(len(check.accepted) for check in checks if PART not in check.id)
    return Verdict.QUALIFIED, reason + (f"; {count(accepted, 'finding')} accepted" if accepted else "")
