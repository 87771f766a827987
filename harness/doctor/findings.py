"""What doctor found: one finding a check, and the diagnosis that they add up to."""

from collections.abc import Mapping, Sequence
from typing import Literal

from pydantic import Field, JsonValue

from harness.model.report import Problem, Record, Status

Facts = Mapping[str, JsonValue]


class Finding(Record):
    """Never `error`: a runner that cannot be examined is not fit, so that is a failure too."""

    id: str = ""
    status: Status
    seconds: float = 0
    summary: str
    hint: str | None = None
    problems: tuple[Problem, ...] = ()
    facts: dict[str, JsonValue] = {}

    @property
    def failed(self) -> bool:
        return self.status is Status.FAILED


class Diagnosis(Record):
    version: Literal[1] = Field(1, alias="schema")
    gate: Literal["doctor"] = "doctor"
    fit: bool
    scope: Literal["gpu", "cpu-only", "folders", "queue"]
    summary: str
    harness: str
    host: str
    started_at: str
    seconds: float
    checks: tuple[Finding, ...]


def passed(summary: str, facts: Facts | None = None, advice: str | None = None) -> Finding:
    return Finding(status=Status.PASSED, summary=summary, hint=advice, facts=dict(facts or {}))


def skipped(why: str, facts: Facts | None = None) -> Finding:
    return Finding(status=Status.SKIPPED, summary=why, facts=dict(facts or {}))


def failed(problems: Problem | Sequence[Problem], facts: Facts | None = None) -> Finding:
    first, *rest = [problems] if isinstance(problems, Problem) else problems
    return Finding(
        status=Status.FAILED,
        summary=first.summary + (f" (and {len(rest)} more)" if rest else ""),
        hint=first.fix,
        problems=(first, *rest),
        facts=dict(facts or {}),
    )


def warned(problems: Problem | Sequence[Problem], facts: Facts | None = None) -> Finding:
    return failed(problems, facts).model_copy(update={"status": Status.WARNED})


def problem(summary: str, expected: str, found: str, fix: str) -> Problem:
    """Doctor always gives all three."""
    return Problem(summary=summary, expected=expected, found=found, fix=fix)
