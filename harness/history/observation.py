"""What of a run is compared with other runs."""

from collections.abc import Mapping
from dataclasses import dataclass

from harness.model.comparable import work
from harness.model.report import PART, Report, Status

# The other steps are the harness's own work, or depend on which layers the runner happened to have.
_TIMED_STEPS = ("build", "boot", "passthrough")
_JUDGED = (Status.PASSED, Status.WARNED, Status.FAILED)


@dataclass(frozen=True)
class Series:
    """The names under which runs follow one another."""

    image: str
    scenario: str
    target: str


@dataclass(frozen=True)
class Observation:
    started_at: str
    scenario_sha256: str | None
    driver: str | None
    timings: Mapping[str, float]
    statuses: Mapping[str, str]
    slow: frozenset[str] = frozenset()  # the steps that were flagged then


def observe(report: Report) -> Observation:
    statuses = {check.id: check.status.value for check in report.checks if check.status in _JUDGED}
    return Observation(report.started_at, report.scenario.sha256, report.runner.driver, _timings(report), statuses)


def _timings(report: Report) -> dict[str, float]:
    """Only work that succeeded: a failure may end at once, or at its timeout. Sums and parts would count it twice."""
    from harness.model.kubernetes import context_of  # slow to import, and listing runs needs none of it

    booted = any(check.status in _JUDGED and check.kind != "boot" for check in report.checks)
    # On a cluster, these steps include the wait for a node, and its pull or its first read of a shared filesystem.
    timed = _TIMED_STEPS if booted and not (context_of(report.runner.target) or report.runner.partition) else ()
    steps = {step.name: step.seconds for step in report.steps if step.name in timed}
    checks = {
        check.id: work(check)
        for check in report.checks
        if check.status in (Status.PASSED, Status.WARNED) and check.kind != "budget" and PART not in check.id
    }
    return {**steps, **checks}


def identity(report: Report) -> str | None:
    return report.subject.digest or report.subject.config_digest or report.subject.id
