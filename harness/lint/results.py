"""Holds a scenario against its Dockerfile."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from packaging.utils import canonicalize_name

from harness.checks.base import Check, Outcome
from harness.checks.files.file import FileCheck
from harness.checks.files.tree import TreeCheck
from harness.checks.uv.lock import UvLockCheck
from harness.checks.uv.sync.keys import UvSyncKeys
from harness.checks.workload.config import ConfigCheck
from harness.lint.context import BuildContext, read_within
from harness.lint.dockerfile.build import Built, follow
from harness.lint.dockerfile.syntax import Malformed, parse
from harness.lint.finding import LineFinding, display, outcome_of
from harness.lint.judge import config, file, lock, synced, tree
from harness.lint.judge.subject import Subject
from harness.lint.judge.sync import Sync
from harness.lint.selection import EVERY
from harness.model.errors import InputError
from harness.model.image import Build
from harness.model.report import Problem, Status
from harness.model.secrets import Secrets
from harness.model.units import count, listing
from harness.scenario.schema import Scenario
from harness.shell.expansion import shown

_IN_SCOPE = (FileCheck, TreeCheck, ConfigCheck, UvLockCheck, UvSyncKeys)


@dataclass(frozen=True)
class Result:
    id: str
    kind: str
    outcome: Outcome


def results(scenario: Scenario, spec: Build, secrets: Secrets) -> Iterator[Result]:
    """`secrets` learns the Dockerfile's own, before any result that could show one."""
    at_rest = tuple(check for check in scenario.checks if not check.start_source)
    try:
        yield from _results(scenario.model_copy(update={"checks": at_rest}), spec, secrets)
    except RecursionError:
        raise InputError(f"{display(spec.dockerfile_path)} or its context is nested too deeply to follow") from None


def notes(scenario: Scenario) -> Iterator[str]:
    if any(isinstance(check, _IN_SCOPE) for check in scenario.checks):
        yield "assumed: an external base holds nothing at the scenario's paths, unless it is a finished image"
    yield "assumed: a command leaves alone the paths that it does not name, unless it is a script"
    if others := [check.id for check in scenario.checks if check.start_source or not isinstance(check, _IN_SCOPE)]:
        yield f"left to qualify, since they need a running image: {listing(others)}"


def warnings_before_build(scenario: Scenario) -> list[tuple[str, Outcome]]:
    """What is surely wrong in the source, as warnings: the real image has the last word, also on all that is unsure."""
    found, secrets = [], Secrets()
    try:
        for result in results(scenario, scenario.build, secrets) if scenario.build else ():
            if result.outcome.status is Status.FAILED:
                found.append(
                    (
                        f"lint.{result.id}",
                        _masked(replace(result.outcome, status=Status.WARNED, unchecked=None), secrets),
                    )
                )
    except Exception:  # whatever lint cannot read, the builder is about to judge
        pass
    return found


def _masked(outcome: Outcome, secrets: Secrets) -> Outcome:
    problems = [problem.model_copy(update=secrets.mask_all(problem.model_dump())) for problem in outcome.problems]
    return replace(outcome, summary=secrets.mask(outcome.summary), problems=problems)


def _results(scenario: Scenario, spec: Build, secrets: Secrets) -> Iterator[Result]:
    path, taken = spec.dockerfile_path, {check.id for check in scenario.checks}
    context = BuildContext.open(spec.context, path, classic=spec.builder == "classic")
    if not path.exists() and not path.is_symlink():
        raise InputError(f"there is no Dockerfile at {path}", "`build.dockerfile` is relative to the context")
    own_id = _free("dockerfile", taken)
    try:
        built = follow(parse(read_within(path, spec.context)), spec, context, list(_watched(scenario.checks)))
    except Malformed as error:
        finding = LineFinding(
            error.line,
            error.cause,
            "a Dockerfile that builds",
            error.cause,
            "fix that line",
            code="dockerfile.syntax",
            subject=display(path),
        )
        yield Result(own_id, "dockerfile", outcome_of([finding], path, ""))
        for check in scenario.checks:
            if isinstance(check, _IN_SCOPE):
                yield Result(check.id, check.kind, Outcome(Status.SKIPPED, f"needs {own_id}, which failed"))
        return
    seen: set[tuple[str, str]] = set()  # a stage has all that its parent had
    for values in (values for stage in built.stages for values in (stage.labels, stage.variables)):
        secrets.add_named(dict(new := values.items() - seen))
        seen |= new
    yield Result(own_id, "dockerfile", _dockerfile(built, path))
    subject = Subject(built, path, context, scenario.container)
    judged: set[object] = {check.project for check in scenario.checks if isinstance(check, UvLockCheck)}
    for check in scenario.checks:
        if outcome := _judge(check, subject):
            yield Result(check.id, check.kind, outcome.at_severity(check.severity))
        if isinstance(check, UvSyncKeys) and (folder := check.project or check.project_from) not in judged:
            judged.add(folder)
            if not any((project := _project_of(check, subject)).absences(subject)):  # the sync has reported those
                outcome = _lock(lock.judge(project, subject, may_lack=_left_out(check)), subject)
                yield Result(_free(f"{check.id}.lock", taken), "uv-lock", outcome.at_severity(check.severity))
    for number, syncs in enumerate(synced.projects(subject), 1):
        yield Result(_free(f"synced-lock-{number}", taken), "uv-lock", _lock(synced.judge(syncs, subject), subject))


def _left_out(check: UvSyncKeys) -> list[str]:
    """The path sources that it can do without. One member may need none of the others."""
    return [EVERY] if check.package else [canonicalize_name(name) for name in check.leave_out]


def _dockerfile(built: Built, path: Path) -> Outcome:
    summary = f"{display(path)}: {count(len(built.used), 'stage')}, and no COPY source is missing"
    return outcome_of(built.findings, path, summary, {"stages": len(built.used), "base": built.final.base})


def _judge(check: Check, subject: Subject) -> Outcome | None:
    match check:
        case FileCheck():
            return _outcome(file.findings(check, subject), subject, check.path + ("" if check.exists else " is absent"))
        case TreeCheck():
            return _outcome(tree.findings(check, subject), subject, f"{check.path} gets nothing that it should not")
        case ConfigCheck():
            return _outcome(config.findings(check, subject), subject, "the final stage sets what is expected")
        case UvLockCheck():
            project = lock.ProjectFiles.shipped(subject, check.project)
            return _lock(lock.judge(project, subject, may_lack=[EVERY] * check.path_sources), subject)
        case UvSyncKeys():
            sync = Sync(check, _project_of(check, subject), subject)
            summary = f"the cache at {sync.cache} is warmed for this sync, and shipped"
            return _outcome(sync.findings(), subject, summary, {"cache_dir": sync.cache})
    return None


def _outcome(findings: Iterable[LineFinding], subject: Subject, if_none: str, facts: Mapping[str, Any] = {}) -> Outcome:
    """What is up to the base is no warning, and no pass either."""
    every = list(findings)
    own = [finding for finding in every if not subject.is_of_the_base(finding)]
    if own or not every:
        return outcome_of(own, subject.dockerfile, if_none, facts)
    left = Problem(summary=shown(f"{every[0].summary}: {every[0].found}"), fix=every[0].fix)
    return Outcome(Status.SKIPPED, left.summary, not_checked=left)


def _lock(judged: tuple[list[LineFinding], dict[str, Any]], subject: Subject) -> Outcome:
    findings, facts = judged
    sources = listing(f"{number} {kind}" for kind, number in facts.get("sources", {}).items())
    rest = f"; not compared: {listing(facts['not_compared'])}" if "not_compared" in facts else ""
    return _outcome(findings, subject, f"uv.lock matches pyproject.toml; sources: {sources}{rest}", facts)


def _project_of(check: UvSyncKeys, subject: Subject) -> lock.ProjectFiles:
    if check.project_from:
        return lock.ProjectFiles.on_host(check.project_from)
    return lock.ProjectFiles.shipped(subject, check.project or "/")


def _watched(checks: Sequence[Check]) -> Iterator[str]:
    for check in checks:
        if isinstance(check, FileCheck | TreeCheck):
            yield check.path
        elif isinstance(check, UvLockCheck | UvSyncKeys) and check.project:
            yield check.project


def _free(name: str, taken: set[str]) -> str:
    return _free(f"{name}_", taken) if name in taken else name
