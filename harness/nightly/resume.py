"""Whether the nightly run in the folder, and each of its jobs, can be resumed."""

from datetime import UTC, datetime

from harness import __version__
from harness.evidence.validity import checked_verdict, is_image_run
from harness.model.errors import HarnessError
from harness.model.night import Image, Night
from harness.model.report import Report, Verdict
from harness.model.units import format_duration
from harness.nightly.load import LoadedPlan
from harness.nightly.matrix import PlannedJob
from harness.nightly.pinning import Pin

_CLOCK_SLACK_SECONDS = 300


def why_not_resumable(last: Night, loaded: LoadedPlan, is_asked_for: bool) -> str | None:
    """Why the run cannot be resumed. An old or finished one is resumed only when that is asked for."""
    if last.plan_sha256 != loaded.sha256:
        return "its images, scenarios, variables, targets or --gpu were not these"
    if last.harness != __version__:
        return f"it was begun by harness {last.harness}"
    if is_asked_for:
        return None
    if last.state == "finished":
        return "it has finished"
    age = (datetime.now(UTC) - datetime.fromisoformat(last.started_at)).total_seconds()
    if not -_CLOCK_SLACK_SECONDS <= age <= loaded.plan.resume_within:
        return f"it began at {last.started_at}, not in the last {format_duration(loaded.plan.resume_within)}"
    return None


def what_moved(image: Image, now: Pin | HarnessError) -> str | None:
    """A resumed run keeps its digests, so its verdict must not be taken for one on what the tag names now."""
    if isinstance(now, HarnessError):
        return f"{image.reference} could not be looked up again, and may have moved: {now.message}"
    if now.name == image.pinned or (image.subject and image.subject.id and image.subject.id == now.subject.id):
        return None
    return (
        f"{image.reference} has moved to {now.name}, which is not tested: "
        f"this run goes on with {image.pinned}; --fresh begins a new one"
    )


def is_reusable(report: Report, job: PlannedJob, pinned: str | None) -> bool:
    """Whether the job need not run again: it ran to its end and judged this very image by this very scenario."""
    return (
        report.verdict is not Verdict.ERROR
        and report.error is None
        and is_image_run(report)
        and checked_verdict(report)[0] is report.verdict
        and bool(report.steps)
        and report.subject.reference == pinned
        and report.scenario.sha256 == job.scenario_record.sha256
    )
