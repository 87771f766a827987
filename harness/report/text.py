"""What the views share: wording, and keeping an image's text from acting as anything but text."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from harness.model.report import Accepted, CheckResult, Finding, NotChecked, Problem, Report, Status, Verdict
from harness.model.units import count, listing

MARKS = {Status.PASSED: "✓", Status.FAILED: "✗", Status.WARNED: "!", Status.SKIPPED: "-", Status.ERROR: "?"}
_LINT_VERDICTS = {
    Verdict.QUALIFIED: "clean",
    Verdict.REJECTED: "problems",
    Verdict.ERROR: "stopped",
    Verdict.INCOMPLETE: "unchecked",
}
_MOST_PROBLEMS = 10
_WORST_FIRST = (Status.FAILED, Status.ERROR, Status.WARNED)
# Controls, what XML forbids, line separators, and marks that reorder text.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
# What GitHub Actions, Azure Pipelines and TeamCity obey in a log.
_RUNNER_COMMAND = re.compile(r"^(\s*:)(:)|(#)(#(?:vso|teamcity)?\[)", re.MULTILINE)


def printable(text: str) -> str:
    text = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))
    return _RUNNER_COMMAND.sub(lambda found: "\\".join(part for part in found.groups() if part), text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")


def problem_rows(problem: Problem) -> Iterator[tuple[str, str]]:
    rows = (("expected", problem.expected), ("found", problem.found), ("fix", problem.fix))
    return ((label, text) for label, text in rows if text)


def troubled(report: Report) -> list[CheckResult]:
    return [check for status in _WORST_FIRST for check in report.checks if check.status is status]


def by_code(findings: Iterable[Finding]) -> list[list[Finding]]:
    """A failure is never folded under a warning. Findings from before there were codes stand alone."""
    groups: dict[object, list[Finding]] = {}
    for place, finding in enumerate(findings):
        groups.setdefault((finding.code or place, finding.severity), []).append(finding)
    return list(groups.values())


def group_line(group: Sequence[Finding]) -> str:
    """The findings of one code, in one line."""
    first = group[0]
    if len(group) == 1:
        return first.summary
    others = listing(dict.fromkeys(str(each.subject) for each in group if each.subject != first.subject), 5)
    return f"{count(len(group), 'finding')}: {first.summary}" + (f"; also {others}" if others else "")


def label(finding: Finding) -> str:
    """What `accept` and `harness explain` take."""
    return f"{finding.code}, subject {finding.subject}" if finding.code else ""


def accepted_rows(accepted: Sequence[Accepted]) -> Iterator[tuple[str, str]]:
    """One for the findings that each entry of `accept` took."""
    groups: dict[object, list[Accepted]] = {}
    for each in accepted:
        groups.setdefault((each.code, each.reason, each.until), []).append(each)
    for first, *rest in groups.values():
        until = f", until {first.until}" if first.until else ""
        yield "accepted", f"{first.code}: {group_line([first, *rest])}\nreason: {first.reason}{until}"


def detail_rows(check: CheckResult) -> Iterator[tuple[str, str]]:
    """Labelled lines that let someone act on a check without a second run."""
    shown = check.problems[:_MOST_PROBLEMS]
    for problem in shown:
        if len(check.problems) > 1:
            yield "problem", problem.summary
        yield from problem_rows(problem)
        if problem.code:
            yield "code", label(problem)
    if len(check.problems) > len(shown):
        yield "more", f"{len(check.problems) - len(shown)} in report.json"
    yield from accepted_rows(check.accepted)
    yield from closing_rows(check)


def closing_rows(check: CheckResult) -> Iterator[tuple[str, str]]:
    if check.problems:
        yield from ((label, text) for label, text in (("rerun", check.rerun), ("log", check.log)) if text)
    elif check.hint:
        yield "advice" if check.status is Status.PASSED else "fix", check.hint


def not_checked_rows(entry: NotChecked) -> Iterator[tuple[str, str]]:
    rows = (("found", entry.found), ("fix", entry.fix), ("rerun", entry.rerun), ("log", entry.log))
    return ((label, text) for label, text in rows if text)


def details(rows: Iterator[tuple[str, str]], indent: str = "") -> str:
    hanging = "\n" + indent + " " * 10
    return "\n".join(printable(indent + f"{label:<9} " + text.replace("\n", hanging)) for label, text in rows)


def tally(report: Report) -> str:
    counts = Counter(check.status for check in report.checks)
    words = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status]) or "no checks"
    return words + (f", {len(report.not_checked)} not checked" if report.not_checked else "")


def verdict(report: Report) -> str:
    """A gate that judges no image must not be read as having qualified one."""
    return _LINT_VERDICTS[report.verdict] if report.gate == "lint" else report.verdict


def scope(report: Report) -> str:
    if report.gate == "lint":
        return "source only: no image was built"
    return "scope gpu" if report.scope == "gpu" else "scope cpu-only: no GPU qualification is claimed"
