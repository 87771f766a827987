"""What of two reports can be held against each other. `diff`, the history and `baseline` agree on it."""

from collections import Counter
from typing import Literal

from harness.model.report import CheckResult, Report, Status


def work(check: CheckResult) -> float:
    return check.seconds if check.work_seconds is None else check.work_seconds


def ran_on(report: Report) -> str:
    """Its target. Slurm may choose the partition, or put a job in another than it asked for."""
    runner = report.runner
    return f"slurm:{runner.partition}" if runner.partition else runner.target


def runner_class(report: Report) -> str:
    """Equal for comparable runners. Versions are left out, so that a driver which slows a step is noticed."""
    runner = report.runner
    gpus = ", ".join(f"{number} x {name}" for name, number in sorted(Counter(g.name for g in runner.gpus).items()))
    parts = (ran_on(report), report.subject.platform, runner.cpus and f"{runner.cpus} CPUs", runner.storage)
    return ", ".join([*(part for part in parts if part), gpus or "no GPU"])


def installed(report: Report) -> dict[str, dict[str, str]]:
    """By check. A sync that failed has installed a part at most, which would read as packages removed."""
    return {
        check.id: {name: str(version) for name, version in listed.items()}
        for check in report.checks
        if isinstance(listed := check.facts.get("installed"), dict)
        and (check.kind != "uv-sync" or check.status in (Status.PASSED, Status.WARNED) or "selected" in check.facts)
    }


def direction(was: str | None, now: str | None) -> Literal["added", "removed", "upgraded", "downgraded", "changed"]:
    from packaging.version import InvalidVersion, Version

    if was is None or now is None:
        return "added" if was is None else "removed"
    try:
        old, new = (Version(Version(version[:200]).public) for version in (was, now))  # +cu128 is not above +cpu
    except InvalidVersion:
        return "changed"
    return "upgraded" if new > old else "downgraded" if new < old else "changed"
