"""index.html: the page of a night."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from harness.model.night import Image, Job, Night, Promotion
from harness.model.report import Report, Status, Verdict
from harness.model.units import count, format_duration
from harness.report import text
from harness.report.html import failures, grid, timeline, trends
from harness.report.html.logs import Logs
from harness.report.html.markup import NOTHING, Html, fill, joined, prose
from harness.report.html.page import aside, badge, banner, bullets, definitions, document, moment, table, tone

_MOST_CARDS = 100
_MOST_CHECKS = 3  # of one job; its own page has the rest
_MOST_TRENDS = 8
_MOST_BUDGETS = 12
_WORST_FIRST = (Verdict.REJECTED, Verdict.ERROR, Verdict.INCOMPLETE, Verdict.QUALIFIED)
_UNFINISHED = {
    "running": "This night has not finished: it is still going, or it was killed.",
    "interrupted": "This night was interrupted. Run the same command again to resume it.",
}


def render(night: Night, reports: Mapping[str, Report], folder: Path | None) -> str:
    figures = [
        *(badge(state, f"{number} {state}") for state, number in Counter(map(grid.state, night.jobs)).items()),
        *(badge(kind, f"{number} {kind}") for kind, number in _flag_counts(night).items()),
        fill("took {}", format_duration(night.seconds)),
        moment(night.started_at),
    ]
    sections = [
        ("Results", joined([bullets(filter(None, [_UNFINISHED.get(night.state)])), grid.grid(night)])),
        ("Problems", joined(_problems(night, reports, Logs(folder)), "\n")),
        ("Promotions", table("Promotions", ("Image", "Result", "Tag"), map(_promotion, night.promotions))),
        ("Notes", bullets(night.notes)),
        ("Timeline", joined([grid.schedule(night), _budgets(night, reports)])),
        ("Trends and changes", _jobs(night)),
        ("Images", table("Images", ("Image", "Reference, and what was tested"), map(_image, night.images))),
    ]
    header = banner(night.verdict, _scope(night), night.name, night.reason, figures)
    words = 'Night {}, written by harness {}. <a href="./night.json">night.json</a> has everything.'
    return document(f"{night.verdict}: {night.name}", header, sections, fill(words, night.id, night.harness or ""))


def _flag_counts(night: Night) -> Counter[str]:
    return Counter(flag.kind for job in night.jobs for flag in job.flags)


def _scope(night: Night) -> str:
    if night.scope == "gpu":
        return "scope gpu"
    if on_gpu := sum(job.scope == "gpu" for job in night.jobs):
        return f"scope cpu-only: a kernel ran in only {on_gpu} of {len(night.jobs)} jobs"
    return "scope cpu-only: no GPU qualification is claimed"


def _problems(night: Night, reports: Mapping[str, Report], logs: Logs) -> Iterator[Html]:
    for image in night.images:
        if image.error:
            body = joined([fill("<p>{}</p>", prose(image.error.summary)), failures.details_of(image.error)])
            yield _card("error", fill("{} image {}", badge("error"), image.name), body)
    jobs = [job for job in night.jobs if job.finished and (job.flags or job.verdict is not Verdict.QUALIFIED)]
    jobs.sort(key=lambda job: _WORST_FIRST.index(job.verdict))
    for job in jobs[:_MOST_CARDS]:
        state = job.flags[0].kind if job.verdict is Verdict.QUALIFIED else job.verdict
        title = fill("{} {}", badge(state), grid.linked(job, job.name))
        yield _card(state, title, joined(_story(job, reports.get(job.name), logs)))
    yield failures.the_rest(len(jobs) - _MOST_CARDS, "night.json")


def _card(state: str, title: Html, body: Html) -> Html:
    return fill('<article class="card {}"><h3>{}</h3>{}</article>', tone(state), title, body)


def _story(job: Job, report: Report | None, logs: Logs) -> Iterator[Html]:
    if job.verdict is not Verdict.QUALIFIED:
        checks = [check for check in text.troubled(report) if check.status is not Status.WARNED] if report else []
        told = list(failures.stories(report, checks[:_MOST_CHECKS], logs, job.folder or "")) if report else []
        for _, name, summary, body in told:
            yield fill("<h4><code>{}</code> {}</h4>{}", name, prose(summary), body)
        yield (
            failures.the_rest(len(checks) - _MOST_CHECKS, "its report")
            if told
            else fill("<p>{}</p>", prose(job.reason))
        )
        yield definitions([("changed", bullets(job.changes))])
    yield from (fill("<p>{}</p>", prose(flag.summary)) for flag in job.flags)
    slow = _slow_steps(job)
    yield trends.figures([trend for trend in job.trends if trend.step in slow], slow)


def _slow_steps(job: Job) -> list[str]:
    return [flag.step for flag in job.flags if flag.kind == "slow"]


def _promotion(promotion: Promotion) -> Html:
    warmed = [
        line
        for each in promotion.prewarms
        for line in (f"{each.context}: on {each.warmed} of {count(each.nodes, 'node')}", *each.problems)
    ]
    digests = {"digest": promotion.digest, "before": promotion.previous}
    facts = [(label, digest and fill("<code>{}</code>", digest)) for label, digest in digests.items()]
    return fill(
        '<tr><th scope="row">{}</th><td>{}</td><td><code>{}</code>{}</td></tr>',
        *(promotion.image, badge(promotion.status), promotion.to),
        definitions([*facts, ("why", "\n".join(promotion.reasons)), ("prewarm", "\n".join(warmed))]),
    )


def _budgets(night: Night, reports: Mapping[str, Report]) -> Html:
    spent = [
        replace(spending, name=f"{job.name}: {spending.name}")
        for job in night.jobs
        if job.name in reports
        for spending in timeline.spendings(reports[job.name])
    ]
    spent.sort(key=lambda each: each.seconds / each.limit, reverse=True)
    more = aside(f"The {_MOST_BUDGETS} nearest their limits, of {len(spent)}.")
    return joined([timeline.budgets(spent[:_MOST_BUDGETS]), more if len(spent) > _MOST_BUDGETS else NOTHING])


def _jobs(night: Night) -> Html:
    rows = joined(map(_job, night.jobs), "\n")
    return fill('<ul class="panel rows">\n{}</ul>', rows) if rows else NOTHING


def _job(job: Job) -> Html:
    slow = _slow_steps(job)
    timed = [trend for trend in job.trends if len(trend.points) > 1]
    timed.sort(key=lambda trend: (trend.step in slow, trend.points[-1].seconds), reverse=True)
    if not timed and not job.changes:
        return NOTHING
    summary = job.changes[0] if len(job.changes) == 1 else count(len(job.changes), "change")
    return fill(
        '<li><details><summary class="row">{} <span><code>{}</code></span> <span>{}</span> <span>{}</span></summary>'
        "{}{}</details></li>",
        *(badge(grid.state(job)), job.name, summary if job.changes else "", format_duration(job.seconds)),
        trends.figures(timed[:_MOST_TRENDS], slow),
        definitions([("changed", bullets(job.changes)), ("GPUs", ", ".join(job.gpus))]),
    )


def _image(image: Image) -> Html:
    fate = "pulled for this night, and removed" if image.removed else "pulled for this night" * image.pulled
    return fill(
        '<tr><th scope="row">{}</th><td><code>{}</code><small><code>{}</code></small><small>{}</small></td></tr>',
        *(image.name, image.reference, image.pinned or "not resolved", fate),
    )
