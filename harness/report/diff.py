"""What changed between two reports: verdicts, timings, package versions, size and the runner."""

from collections.abc import Iterator, Mapping
from typing import Literal

from pydantic import Field

from harness.model.comparable import direction, installed, work
from harness.model.report import Record, Report, Status, Verdict

# Two runs have no noise to go by, so a time counts as changed by fixed margins.
_LEAST_SECONDS, _LEAST_RATIO = 0.5, 1.2
_RAN = (Status.PASSED, Status.WARNED)


class Side(Record):
    run_id: str | None
    started_at: str
    reference: str | None
    verdict: Verdict
    scope: str
    size: int | None
    driver: str | None


class Change(Record):
    name: str
    before: str | None
    after: str | None


class CheckChange(Change):
    summary: str
    worse: bool


class PackageChange(Change):
    change: Literal["added", "removed", "upgraded", "downgraded", "changed"]
    checks: tuple[str, ...]  # those that saw it


class Timing(Record):
    name: str
    before: float
    after: float
    changed: bool


class Diff(Record):
    version: Literal[1] = Field(default=1, alias="schema")
    before: Side
    after: Side
    same_image: bool | None
    worse: bool
    facts: tuple[Change, ...]
    checks: tuple[CheckChange, ...]
    timings: tuple[Timing, ...]
    packages: tuple[PackageChange, ...]
    packages_compared: int
    not_compared: tuple[str, ...]


class NightDiff(Record):
    version: Literal[1] = Field(default=1, alias="schema")
    worse: bool
    jobs: dict[str, Diff]
    only_before: tuple[str, ...]
    only_after: tuple[str, ...]
    not_run: tuple[str, ...] = ()  # the later night planned them, and has no result


def compare(before: Report, after: Report) -> Diff:
    checks = tuple(_checks(before, after))
    old, new = installed(before), installed(after)
    both = [check for check in new if check in old]
    facts, earlier_facts = _facts(after), _facts(before)
    lost_scope = (before.scope, after.scope) == ("gpu", "cpu-only")
    lost_verdict = after.verdict not in (before.verdict, Verdict.QUALIFIED)
    with_size = before.subject.is_from_containerd_store == after.subject.is_from_containerd_store
    return Diff(
        before=_side(before, with_size),
        after=_side(after, with_size),
        same_image=_same_image(before, after),
        worse=lost_scope or lost_verdict or any(check.worse for check in checks),
        facts=tuple(
            Change(name=n, before=earlier_facts[n], after=v) for n, v in facts.items() if v != earlier_facts[n]
        ),
        checks=checks,
        timings=tuple(_timings(before, after)),
        packages=tuple(_packages({check: (old[check], new[check]) for check in both})),
        packages_compared=len({name for check in both for name in (*old[check], *new[check])}),
        not_compared=tuple(_gaps(before, after, old, new)),
    )


def _side(report: Report, with_size: bool) -> Side:
    told = report.model_dump(include={"run_id", "started_at", "verdict", "scope"})
    size = report.subject.size if with_size else None
    return Side(**told, reference=report.subject.reference, size=size, driver=report.runner.driver)


def _same_image(before: Report, after: Report) -> bool | None:
    """The config digest comes first: one image has other digests in other repositories, and other IDs elsewhere."""
    for key in ("config_digest", "manifest_digest", "digest", "id"):
        if (old := getattr(before.subject, key)) and (new := getattr(after.subject, key)):
            return bool(old == new)
    return None


def _facts(report: Report) -> dict[str, str | None]:
    runner, subject, scenario = report.runner, report.subject, report.scenario
    told = {
        tool: ", ".join(sorted({found for c in report.checks if isinstance(found := c.facts.get(tool), str)}))
        for tool in ("uv", "cuda", "min_driver")
    }
    syncs = (check.facts.get("python") for check in report.checks if check.kind == "uv-sync")
    return {
        "image": subject.digest or subject.config_digest or subject.id,
        "platform": subject.platform,
        "scenario": f"{scenario.name} ({scenario.sha256[:12]})" if scenario.sha256 else scenario.name,
        "driver": runner.driver,
        "gpus": ", ".join(sorted(gpu.name for gpu in runner.gpus)) or None,
        "target": runner.target,
        "engine": runner.engine,
        "cpus": str(runner.cpus) if runner.cpus else None,
        "storage": runner.storage,
        "python": ", ".join(sorted({python for python in syncs if isinstance(python, str)})) or None,
        **{tool: versions or None for tool, versions in told.items()},
        "harness": report.harness,
    }


def _checks(before: Report, after: Report) -> Iterator[CheckChange]:
    old, new = ({check.id: check for check in report.checks} for report in (before, after))
    for name in {**new, **old}:
        was, now = (checks[name].status if name in checks else None for checks in (old, new))
        if was != now:
            # A check that is gone, or no longer runs, has stopped proving what it proved.
            worse = now is Status.FAILED or was is Status.PASSED or (was is Status.WARNED and now is not Status.PASSED)
            summary = new[name].summary if now and now is not Status.PASSED else ""
            yield CheckChange(name=name, before=was, after=now, summary=summary, worse=worse)


def _timings(before: Report, after: Report) -> Iterator[Timing]:
    def seconds(report: Report) -> dict[str, float]:
        ran = [check for check in report.checks if check.status in _RAN]
        parts = {f"{check.id}/{step.name}": step.seconds for check in ran for step in check.steps}
        steps = {step.name: step.seconds for step in report.steps}
        return {**steps, **{check.id: work(check) for check in ran}, **parts, "(whole run)": report.seconds}

    old = seconds(before)
    for name, now in seconds(after).items():
        if name in old:
            low, high = sorted((old[name], now))
            changed = high - low >= _LEAST_SECONDS and high >= low * _LEAST_RATIO
            yield Timing(name=name, before=old[name], after=now, changed=changed)


def _packages(pairs: Mapping[str, tuple[Mapping[str, str], Mapping[str, str]]]) -> Iterator[PackageChange]:
    seen: dict[tuple[str, str | None, str | None], list[str]] = {}
    for check, (old, new) in pairs.items():
        for name in old.keys() | new.keys():
            if old.get(name) != new.get(name):
                seen.setdefault((name, old.get(name), new.get(name)), []).append(check)
    for (name, was, now), checks in sorted(seen.items(), key=lambda item: item[0][0]):
        yield PackageChange(name=name, before=was, after=now, change=direction(was, now), checks=tuple(checks))


def _gaps(before: Report, after: Report, old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    """Silence about packages or size must not read as "unchanged"."""
    if not old and not new:
        yield "packages: no check listed any (uv-sync, gpu-stack and imports with `auto` do)"
    for check in sorted(old.keys() ^ new.keys()):
        yield f"packages of {check}: only the {'first' if check in old else 'second'} run listed them"
    if unknown := [word for word, report in (("first", before), ("second", after)) if report.subject.size is None]:
        yield f"size: {'neither report has it' if len(unknown) == 2 else f'the {unknown[0]} report lacks it'}"
    elif before.subject.is_from_containerd_store != after.subject.is_from_containerd_store:
        yield "size: only one run used the containerd image store, which counts it compressed"
