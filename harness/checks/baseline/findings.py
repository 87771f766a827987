"""Which warnings the baseline did not have. A failure needs no baseline to reject the image."""

from collections.abc import Iterator

from harness.checks.baseline.part import Gap, Part
from harness.model.report import PART, CheckResult, Finding, Report
from harness.model.units import listing

KEY = "new_findings"
_NOT_ABOUT_THE_IMAGE = ("lint", "accept", "budget", "baseline")
_MOST_FACTS = 200


def compare(before: Report, after: Report) -> Part:
    known = {(each.code, each.subject) for check in _rows(before) for each in (*check.problems, *check.accepted)}
    uncoded = {check.id for check in _rows(before) if any(each.code is None for each in check.problems)}
    new: dict[tuple[str | None, str | None], tuple[str, Finding]] = {}
    for check in _rows(after):
        for each in check.problems:
            if each.severity == "warning" and (each.code, each.subject) not in known:
                new.setdefault((each.code, each.subject), (check.id, each))
    sure = [(check_id, each) for check_id, each in new.values() if check_id not in uncoded]
    facts = [{"check": check_id, "code": each.code, "subject": each.subject} for check_id, each in sure]
    part = Part(
        "" if new else "no new warning", [(KEY, _finding(*each)) for each in sure], facts={KEY: facts[:_MOST_FACTS]}
    )
    if unsure := sorted({check_id for check_id, _ in new.values()} & uncoded):
        part.gaps.append(Gap(KEY, f"the baseline's findings of {listing(unsure, 3)} have no codes"))
    return part


def _rows(report: Report) -> Iterator[CheckResult]:
    return (check for check in report.checks if check.kind not in _NOT_ABOUT_THE_IMAGE and PART not in check.id)


def _finding(check_id: str, new: Finding) -> Finding:
    return Finding(
        code="baseline.new-finding",
        subject=f"{new.code}:{new.subject}",
        summary=f"new in {check_id}: {new.summary}",
        expected="only the warnings that the baseline has",
        found=f"{new.code}, subject {new.subject}",
        fix=f"fix it as {check_id} says, or accept {new.code}",
    )
