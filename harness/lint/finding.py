"""What lint has to say about one line, and how several such things add up to a check's outcome."""

from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from pathlib import Path
from typing import Any

from harness.checks.base import Outcome, judged
from harness.lint.files import Doubt
from harness.model.report import Finding, Status
from harness.shell.expansion import shown

MOST_SHOWN = 50


@dataclass(frozen=True)
class LineFinding:
    """A finding in the making, with the line that it is about."""

    line: int
    summary: str
    expected: str | None
    found: str | None
    fix: str | None
    is_certain: bool = True
    file: Path | None = None  # the Dockerfile, unless it says otherwise
    _: KW_ONLY
    code: str | None
    subject: str | None
    doubt: Doubt | None = None  # why only a build can tell

    @classmethod
    def of(cls, line: int, of: Finding, file: Path | None = None) -> "LineFinding":
        return cls(line, of.summary, of.expected, of.found, of.fix, file=file, code=of.code, subject=of.subject)

    def finding(self, place: str) -> Finding:
        return Finding(
            code=self.code,
            subject=shown(self.subject or place),
            severity="error" if self.is_certain else "warning",
            summary=shown(f"{place}: {self.summary}"),
            expected=self.expected and shown(self.expected),
            found=self.found and shown(self.found),
            fix=self.fix and shown(self.fix),
        )


def needs_build(question: str, doubt: Doubt | None, line: int, fix: str | None = None) -> LineFinding:
    return LineFinding(
        (doubt and doubt.line) or line,
        f"only a build can tell {question}",
        None,
        doubt.cause if doubt else "the Dockerfile does not settle it",
        fix or "harness qualify checks it on the built image",
        is_certain=False,
        code="lint.needs-a-build",
        subject=None,
        doubt=doubt,
    )


def outcome_of(findings: Iterable[LineFinding], file: Path, if_none: str, facts: Mapping[str, Any] = {}) -> Outcome:
    """One certain finding fails it. What is not certain only warns, and is shown once nothing certain is left."""
    every = list(dict.fromkeys(findings))
    if not every:
        return Outcome(Status.PASSED, shown(if_none), facts=facts)
    reported = [each for each in every if each.is_certain] or every
    places = [{"file": display(each.file or file), "line": each.line} for each in reported[:MOST_SHOWN]]
    problems = [each.finding(f"{place['file']}:{place['line']}") for each, place in zip(reported, places, strict=False)]
    rest = [each for each in every if not each.is_certain] if reported[0].is_certain else []
    unchecked = outcome_of(rest, file, if_none, facts) if rest else None
    return judged(problems, if_none, most=MOST_SHOWN, facts={**facts, "locations": places}, unchecked=unchecked)


def display(file: Path) -> str:
    file = file.absolute()
    return str(file.relative_to(Path.cwd()) if file.is_relative_to(Path.cwd()) else file)
