"""The report as Markdown, for a job's summary page."""

import re
from collections.abc import Iterator

from harness.model.report import Report, Verdict
from harness.model.units import format_duration
from harness.report import text

_MOST_BYTES = 900_000  # GitHub drops a step summary over 1 MiB


def render(report: Report) -> str:
    return bounded(_lines(report), "report.json")


def bounded(every_line: Iterator[str], record: str) -> str:
    lines, size = [], 0
    for line in every_line:
        if (size := size + len(line.encode()) + 1) > _MOST_BYTES:
            lines.append(f"\nThe rest is in {record}.")
            break
        lines.append(line)
    return "\n".join(lines) + "\n"


def _lines(report: Report) -> Iterator[str]:
    yield f"## {text.verdict(report)}: {code(report.subject.reference or report.scenario.name)}\n"
    yield f"{text.tally(report)} in {format_duration(report.seconds)}; {text.scope(report)}.\n"
    if report.verdict is not Verdict.QUALIFIED:
        yield f"Why: {code(report.reason)}\n"
    for entry in report.not_checked:
        yield f"Not checked, {code(entry.id)}: {code(entry.summary)}\n"
        yield from map(_block, filter(None, [text.details(text.not_checked_rows(entry))]))
    if report.error and (body := text.details(text.problem_rows(report.error))):
        yield _block(body)
    facts = (
        (
            "Scenario",
            report.scenario.name
            + (", with discovery" if report.scenario.discovered and report.scenario.sha256 else ""),
        ),
        ("Image ID", report.subject.id),
        ("Digest", report.subject.digest),
    )
    yield from (f"- {label}: {code(value)}" for label, value in facts if value)
    if report.steps:
        yield "- Steps: " + ", ".join(f"{step.name} {format_duration(step.seconds)}" for step in report.steps)
    yield from (f"- Note: {code(note)}" for note in report.notes)
    if report.checks:
        yield "\n| status | check | kind | time | summary |\n|---|---|---|--:|---|"
    for check in report.checks:
        cells = (
            f"{text.MARKS[check.status]} {check.status}",
            code(check.id),
            check.kind,
            format_duration(check.seconds),
        )
        yield "| " + " | ".join(cell.replace("|", "\\|") for cell in (*cells, code(check.summary))) + " |"
    for check in report.checks:
        if body := text.details(text.detail_rows(check)):
            yield f"\n### {code(check.id)} {check.status}\n\n{_block(body)}"


def _fence(words: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall(r"`+", words))])


def code(words: str) -> str:
    """Inside a code span nothing is a link, a mention or HTML."""
    words = text.one_line(words) or " "
    fence = _fence(words, 1)
    return f"{fence} {words} {fence}" if "`" in words else f"{fence}{words}{fence}"


def _block(words: str) -> str:
    fence = _fence(words, 3)
    return f"{fence}text\n{words}\n{fence}\n"
