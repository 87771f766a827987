"""From a nightly run's jobs and promotions to one word, and to an exit code."""

from collections.abc import Sequence

from harness.model.night import Job, Night, Promotion, State
from harness.model.report import Verdict
from harness.model.units import count, listing

_WORST_FIRST = {Verdict.REJECTED: "rejected", Verdict.ERROR: "could not tell", Verdict.INCOMPLETE: "incomplete"}


def decide(jobs: Sequence[Job], promotions: Sequence[Promotion], state: State) -> tuple[Verdict, str]:
    """A run that has not ended is never `qualified`, so the record that a killed one leaves is not green."""
    groups = {word: [job.name for job in jobs if job.finished and job.verdict is word] for word in _WORST_FIRST}
    reasons = [f"{_WORST_FIRST[word]}: {listing(names, 4)}" for word, names in groups.items() if names]
    if state != "finished" or not all(job.finished for job in jobs):
        how = "is still going, or was killed" if state == "running" else "was interrupted"
        reasons.append(f"the nightly run {how}, with {count(sum(not job.finished for job in jobs), 'job')} to go")
    word = next((word for word, names in groups.items() if names), Verdict.INCOMPLETE if reasons else Verdict.QUALIFIED)
    reasons = reasons or ["every job qualified"]
    for promotion in promotions:
        if promotion.status in ("refused", "error"):
            reasons.append(
                f"the promotion of {promotion.image} {'failed' if promotion.status == 'error' else 'was refused'}"
            )
        if cold := [prewarm.context for prewarm in promotion.prewarms if prewarm.problems]:
            reasons.append(f"{promotion.image} was not prewarmed on all of {listing(cold)}")
    return word, "; ".join(reasons)


def exit_code(night: Night, strict: bool) -> int:
    statuses = {promotion.status for promotion in night.promotions}
    prewarm_failed = any(prewarm.problems for promotion in night.promotions for prewarm in promotion.prewarms)
    if night.verdict is Verdict.REJECTED or "refused" in statuses or (strict and any(job.flags for job in night.jobs)):
        return Verdict.REJECTED.exit_code
    is_uncompared = strict and any(job.history_failed for job in night.jobs)
    return (
        Verdict.ERROR.exit_code if "error" in statuses or prewarm_failed or is_uncompared else night.verdict.exit_code
    )
