"""From results to one word. What was not checked is never passed."""

from collections.abc import Sequence

from harness.model.report import PART, CheckResult, Problem, Status, Verdict
from harness.model.units import count, listing


def decide(
    checks: Sequence[CheckResult], error: Problem | None, gaps: Sequence[str], is_lint: bool = False
) -> tuple[Verdict, str]:
    """Lint is no evidence, and most of its warnings say that only a build can tell, so it may have nothing else."""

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
    # To be no worse than before does not make up for other checks that proved nothing.
    own = _about_the_image([check for check in checks if check.kind != "baseline"])
    passed = _about_the_image(having(Status.PASSED, *[Status.WARNED] * is_lint))
    if not reasons and not (set(passed) & set(own) if own else passed):
        warned = _about_the_image(having(Status.WARNED))
        reasons.append(f"nothing passed: {listing(warned)} only warned" if warned else "nothing was checked")
    if reasons:
        return Verdict.INCOMPLETE, "; ".join(reasons)
    reason = "every check in scope passed" + (", some with warnings" if having(Status.WARNED) else "")
    accepted = sum(len(check.accepted) for check in checks if PART not in check.id)
    return Verdict.QUALIFIED, reason + (f"; {count(accepted, 'finding')} accepted" if accepted else "")


def _about_the_image(checks: Sequence[CheckResult]) -> list[str]:
    """What lint said before a build is no evidence, nor is a remark on the scenario, or the time that others took."""
    return [check.id for check in checks if check.kind not in ("lint", "accept", "budget")]
