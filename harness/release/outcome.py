"""The record of a promotion or a rollback. The terminal's view and --json both come from it."""

from typing import Literal

from pydantic import Field

from harness.model.report import Accepted, Problem, Record

Rule = Literal[
    "evidence",
    "signature",
    "verdict",
    "scope",
    "age",
    "digest",
    "platform",
    "scenario",
    "hash",
    "check",
    "accepted",
    "gpu",
    "target",
    "source",
    "immutable",
    "current",
    "rollback",
]
Result = Literal["planned", "promoted", "rolled-back", "unchanged", "refused", "error"]


class Refusal(Problem):
    rule: Rule
    report: str | None = None  # the file, where one report is the cause


class Judged(Record):
    file: str
    scenario: str
    verdict: str
    scope: str
    platform: str | None
    gpus: tuple[str, ...]
    started_at: str
    signed_by: str | None  # the file of the trusted key


class Transfer(Record):
    """Counts of blobs. In a plan, `missing` says how many would be mounted or uploaded."""

    present: int = 0
    missing: int = 0
    missing_bytes: int = 0
    mounted: int = 0
    uploaded: int = 0
    uploaded_bytes: int = 0


class Outcome(Record):
    version: Literal[1] = Field(default=1, alias="schema")
    gate: Literal["promote"] = "promote"
    result: Result
    rollback: bool = False
    to: str
    digest: str | None = None  # what the tag names afterwards, or would; unknown until a local image is exported
    previous: str | None = None
    source: str | None = None
    platforms: tuple[str, ...] = ()
    reports: tuple[Judged, ...] = ()
    refusals: tuple[Refusal, ...] = ()
    accepted: tuple[Accepted, ...] = ()  # the findings that the reports' scenarios accepted
    transfer: Transfer | None = None
    statements: tuple[str, ...] = ()  # digests of the artifacts that hold the signed reports
    attestations: int = 0  # how many were added in a form that cosign verifies
    carried: int = 0  # other artifacts that came along: signatures, SBOMs
    notes: tuple[str, ...] = ()
    error: Problem | None = None

    @property
    def exit_code(self) -> int:
        return {"refused": 1, "error": 2}.get(self.result, 0)


def refusal(rule: Rule, summary: str, expected: str, found: str, fix: str, report: str | None = None) -> Refusal:
    return Refusal(rule=rule, summary=summary, expected=expected, found=found, fix=fix, report=report)
