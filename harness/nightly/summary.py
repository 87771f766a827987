"""A nightly run as Markdown, for a job's summary page, and the wording that its other views share."""

from collections import Counter
from collections.abc import Iterator, Sequence

from harness.model.night import Job, Night, Prewarm, Promotion
from harness.model.report import Verdict
from harness.model.units import count, format_duration, shortened
from harness.report.markdown import bounded, code

MARKS = {Verdict.QUALIFIED: "✓", Verdict.REJECTED: "✗", Verdict.ERROR: "?", Verdict.INCOMPLETE: "-"}
_PROMOTIONS = {
    "promoted": "promoted {image} to {to}",
    "unchanged": "{to} was {image} already",
    "planned": "would promote {image} to {to}; add --apply to do it",
    "withheld": "did not promote {image} to {to}",
    "refused": "the policy refused to promote {image} to {to}",
    "error": "could not promote {image} to {to}",
}


def tally(night: Night) -> str:
    counts = Counter(job.verdict if job.finished else "not run" for job in night.jobs)
    words = [f"{counts[word]} {word}" for word in (*Verdict, "not run") if counts[word]]
    flags = sum(len(job.flags) for job in night.jobs)
    on_gpus = sum(job.scope == "gpu" for job in night.jobs)
    scope = f"a kernel ran in {on_gpus} of them" if on_gpus else "no GPU qualification is claimed"
    return (
        f"{count(len(night.jobs), 'job')}: {', '.join(words)}{'; ' + count(flags, 'flag') if flags else ''}"
        f" in {format_duration(night.seconds)}; scope {night.scope}{'' if night.scope == 'gpu' else ': ' + scope}"
    )


def promotion_line(promotion: Promotion) -> str:
    image = f"{promotion.image} ({promotion.digest[:19]})" if promotion.digest else promotion.image
    return _PROMOTIONS[promotion.status].format(image=image, to=promotion.to)


def promotion_details(promotion: Promotion) -> Iterator[tuple[str, str]]:
    yield from (("why", reason) for reason in promotion.reasons)
    yield from prewarm_details(promotion.prewarms)


def prewarm_details(prewarms: Sequence[Prewarm]) -> Iterator[tuple[str, str]]:
    for prewarm in prewarms:
        yield "prewarm", f"{prewarm.context}: {prewarm.warmed} of {count(prewarm.nodes, 'node')}"
        yield from (("failed", problem) for problem in prewarm.problems)


def render(night: Night) -> str:
    return bounded(_lines(night), "night.json")


def _lines(night: Night) -> Iterator[str]:
    yield f"## {night.verdict}: nightly run {code(night.name)}\n"
    yield f"{tally(night)}.\n"
    yield f"Why: {code(night.reason)}\n"
    for job in night.jobs:
        yield from (f"- {flag.kind}: {code(job.name)} {code(flag.summary)}" for flag in job.flags)
    for promotion in night.promotions:
        yield f"- {code(promotion_line(promotion))}"
        yield from (f"  - {label}: {code(words)}" for label, words in promotion_details(promotion))
    yield from (f"- Note: {code(note)}" for note in night.notes)
    yield "\n| verdict | job | scope | time | why |\n|---|---|---|--:|---|"
    yield from map(_row, sorted(night.jobs, key=lambda job: job.verdict is Verdict.QUALIFIED))


def _row(job: Job) -> str:
    why = "" if job.verdict is Verdict.QUALIFIED else code(shortened(job.reason))
    cells = (f"{MARKS[job.verdict]} {job.verdict}", code(job.name), job.scope, format_duration(job.seconds), why)
    return "| " + " | ".join(cell.replace("|", "\\|") for cell in cells) + " |"
