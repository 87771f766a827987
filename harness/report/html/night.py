"""index.html: chooses and orders what the page of a nightly run shows."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from harness.model.night import Job, Night, Trend
from harness.model.report import Report, Status, Verdict
from harness.model.units import format_duration
from harness.report import text
from harness.report.html import timeline
from harness.report.html.logs import Logs
from harness.report.html.page import badge, moment
from harness.report.html.templates import render_template

_WORST_FIRST = (Verdict.REJECTED, Verdict.ERROR, Verdict.INCOMPLETE, Verdict.QUALIFIED)


def render(night: Night, reports: Mapping[str, Report], folder: Path | None) -> str:
    counts = Counter([*map(_state, night.jobs), *(flag.kind for job in night.jobs for flag in job.flags)])
    badges = [badge(word, f"{number} {word}") for word, number in counts.items()]
    cells: dict[tuple[str, str], list[Job]] = defaultdict(list)
    for job in night.jobs:
        cells[job.image, job.scenario].append(job)
    troubled = [job for job in night.jobs if job.finished and (job.flags or job.verdict is not Verdict.QUALIFIED)]
    starts = sorted(_starts(night), key=lambda each: each[0])
    return render_template(
        "night.html",
        night=night,
        reports=reports,
        logs=Logs(folder),
        scope=_scope(night),
        figures=[*badges, f"took {format_duration(night.seconds)}", moment(night.started_at)],
        cells=cells,
        troubled=sorted(troubled, key=lambda job: _WORST_FIRST.index(job.verdict)),
        starts=[(start - starts[0][0], job) for start, job in starts],
        span=max((start + job.seconds - starts[0][0] for start, job in starts), default=0) or 1,
        budgets=sorted(_budgets(night, reports), key=lambda each: each.seconds / each.limit, reverse=True),
        state=_state,
        trends_of=_trends,
        slow_steps=_slow_steps,
        failed_checks=lambda report: [check for check in text.troubled(report) if check.status is not Status.WARNED],
    )


def _state(job: Job) -> str:
    return job.verdict if job.finished else "not run"


def _scope(night: Night) -> str:
    if night.scope == "gpu":
        return "scope gpu"
    if on_gpu := sum(job.scope == "gpu" for job in night.jobs):
        return f"scope cpu-only: a kernel ran in only {on_gpu} of {len(night.jobs)} jobs"
    return "scope cpu-only: no GPU qualification is claimed"


def _starts(night: Night) -> Iterator[tuple[float, Job]]:
    """Jobs from before an interruption are left out: the pause would dwarf every bar."""
    for job in night.jobs:
        if job.started_at and not job.resumed:
            with suppress(ValueError):
                yield datetime.fromisoformat(job.started_at).timestamp(), job


def _budgets(night: Night, reports: Mapping[str, Report]) -> Iterator[timeline.Spending]:
    for job in night.jobs:
        for spending in timeline.spendings(reports[job.name]) if job.name in reports else ():
            yield replace(spending, name=f"{job.name}: {spending.name}")


def _slow_steps(job: Job) -> list[str]:
    return [flag.step for flag in job.flags if flag.kind == "slow"]


def _trends(job: Job) -> list[Trend]:
    """Those that can be drawn: the slow ones first, then the longest."""
    slow, drawn = _slow_steps(job), (trend for trend in job.trends if len(trend.points) > 1)
    return sorted(drawn, key=lambda trend: (trend.step in slow, trend.points[-1].seconds), reverse=True)
