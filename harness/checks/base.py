"""What every kind of check has in common: its keys, what it is given, and what it gives back."""

import re
from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator

from harness.model.errors import HarnessError, ImageFault
from harness.model.image import ImageConfig
from harness.model.report import Accelerator, Accepted, CheckResult, Finding, Problem, Report, Status, Step
from harness.model.spec import Duration, Many, Spec, Text
from harness.targets.protocol import Purpose, Restriction, Session
from harness.targets.queries import DEFAULT_TIMEOUT, Query
from harness.targets.started import Command, OnOutput, Started, cannot_start

if TYPE_CHECKING:
    from harness.image.waste import Waste
    from harness.model.request import Baseline


def _identifier(text: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]{0,99}", text):
        raise ValueError(f"'{text}' cannot be an id; use up to 100 letters, digits, '-', '_', '+' and '.'")
    return text


Identifier = Annotated[str, AfterValidator(_identifier)]
Severity = Literal["error", "warning"]


@dataclass(frozen=True)
class Venv:
    path: str
    made_by: str  # a shell command
    again: "Callable[[Context], Outcome] | None" = None  # the same sync, in another container


@dataclass(frozen=True)
class Context:
    session: Session
    config: ImageConfig | None = None
    search_roots: tuple[str, ...] = ()
    accelerator: Accelerator = "none"  # what the image is for
    has_gpu: bool = False
    venv: Venv | None = None  # the one that `venv_from` names, in this session
    open_session: Callable[[Purpose], Session] | None = None  # a fresh one, which the caller closes
    open_restricted: Callable[[Restriction], Session | None] = lambda _: None  # likewise; None if it cannot be had
    unmounted: Callable[[], Session | None] = lambda: None  # the image alone, if the scenario mounts anything
    history: Callable[[], Sequence[str] | None] = lambda: None
    start: Callable[[Command, OnOutput], Started] = cannot_start  # the image's own command; the caller closes it
    keep_started: Callable[[Started], None] | None = None  # takes it in place of that, for the checks `inside` it
    wrapped: Mapping[str, str] = field(default_factory=dict)  # what discovery took from a wrapper ENTRYPOINT
    progress: Callable[[str], None] = lambda _: None
    waste: "Callable[[float], Waste | None]" = lambda _: None
    baseline: "Baseline | None" = None
    report: Callable[[Sequence[CheckResult]], Report | None] = lambda _: None  # the run's own, with these results
    results: Sequence[CheckResult] = ()  # those of the other checks, for one that `runs_last`
    no_gpu_because: str = "this run has none"  # if not `has_gpu`


@dataclass(frozen=True)
class Outcome:
    status: Status
    summary: str
    problems: Sequence[Finding] = ()
    facts: Mapping[str, Any] = field(default_factory=dict)
    hint: str | None = None
    rerun: str | None = None
    log: str = ""
    steps: Sequence[Step] = ()
    work_seconds: float | None = None  # the user's own work, which budgets count
    needs_gpu: bool = False
    kernel_ran: bool = False
    venv: Venv | None = None
    parts: "Mapping[str, Outcome]" = field(default_factory=dict)  # each is a row of its own, as CHECK::NAME
    accepted: Sequence[Accepted] = ()
    unchecked: "Outcome | None" = None  # what it comes to with no finding left, where that is not a pass
    not_checked: Problem | None = None  # for the report's list; the check then has a row only if it has findings

    @property
    def findings(self) -> list[Finding]:
        """The problems, each with a severity that the status bears out."""
        worst = {Status.FAILED: "error", Status.WARNED: "warning"}.get(self.status, "unknown")
        return [
            problem.model_copy(update={"severity": worst}) if problem.severity in (None, "error") else problem
            for problem in self.problems
        ]

    def at_severity(self, severity: Severity) -> "Outcome":
        if severity == "error":
            return self
        accepted = [each.model_copy(update={"severity": "warning"}) for each in self.accepted]
        return replace(self, status=Status.WARNED if self.status is Status.FAILED else self.status, accepted=accepted)


_STATUSES = {"error": Status.FAILED, "unknown": Status.ERROR, "warning": Status.WARNED}  # the worst first


def judged(problems: Sequence[Finding], if_none: str, *, most: int | None = None, **rest: Any) -> Outcome:
    """The worst finding decides, and one with no severity is an error. Only the `most` worst are kept."""
    if not problems:
        return Outcome(Status.PASSED, if_none, **rest)
    ordered = sorted(problems, key=lambda problem: list(_STATUSES).index(problem.severity or "error"))
    if most and len(ordered) >= most:
        ordered, rest["unchecked"] = ordered[:most], Outcome(Status.SKIPPED, f"it stops at {most} findings")
    worst = ordered[0].severity or "error"
    summaries = [problem.summary for problem in ordered if (problem.severity or "error") == worst]
    more = f"; and {len(summaries) - 4} more" if len(summaries) > 4 else ""
    return Outcome(_STATUSES[worst], "; ".join(summaries[:4]) + more, ordered, **rest)


def failed(*problems: Finding, **rest: Any) -> Outcome:
    return judged(problems, "", **rest)


def warned(*problems: Finding, **rest: Any) -> Outcome:
    return judged([problem.as_warning() for problem in problems], "", **rest)


def finding_of(error: HarnessError, check_id: str = "") -> Finding:
    """Only the image's own fault is held against it."""
    if isinstance(error, ImageFault):
        return Finding(
            code=error.code,
            subject=error.subject,
            summary=error.message,
            expected=error.expected,
            found=error.detail or error.message,
            fix=error.fix,
        )
    return Finding(
        code="run.could-not-tell",
        subject=check_id,
        severity="unknown",
        summary=error.message,
        found=error.detail or None,
        fix=error.fix,
    )


class Check(Spec):
    purpose: ClassVar[Purpose] = Purpose.INSPECT
    default_timeout: ClassVar[float] = DEFAULT_TIMEOUT
    runs_last: ClassVar[bool] = False  # it judges what the others found
    only_measures: ClassVar[bool] = False  # it needs the image's contents, and proves nothing of a job

    kind: str
    id: Identifier = ""  # the scenario gives one to a check that has none
    timeout: Duration | None = None
    budget: Duration | None = None
    needs: Many[Text] = ()
    needs_gpu: bool = False
    severity: Severity = "error"

    @property
    def limit(self) -> float:
        return self.timeout or self.default_timeout

    @property
    def venv_source(self) -> str | None:
        """The sync in whose container this check runs."""
        return None

    @property
    def start_source(self) -> str | None:
        """The `start` in whose container this check runs."""
        return None

    @property
    def leaves_it_running(self) -> bool:
        """Whether other checks can run `inside` it."""
        return False

    @property
    def wants_own_container(self) -> bool:
        return self.purpose is Purpose.SYNC

    @property
    def fewest_gpus(self) -> int:
        return 1

    @property
    def all_needs(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys((*self.needs, *filter(None, [self.venv_source, self.start_source]))))

    def host_files(self) -> Mapping[str, Iterable[Path]]:
        """By key, the files on the host that the verdict depends on."""
        return {}

    def variables(self) -> Mapping[str, str | None]:
        """Named values that may be secrets."""
        return {}

    def reads(self) -> Iterable[Query[Any]]:
        """What `run` is sure to ask. The reads of all INSPECT checks travel in one batch."""
        return ()

    def begin(self, context: Context) -> Callable[[], Outcome] | None:
        """For work that goes on beside the other checks. What it returns is called in place of `run`."""
        return None

    @abstractmethod
    def run(self, context: Context) -> Outcome: ...
