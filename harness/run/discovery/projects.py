"""What to check of one uv project, given the caches and environments beside it."""

import glob
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field

from harness.checks.uv import project as project_files
from harness.checks.uv.lock import UvLockCheck
from harness.checks.uv.sync.check import UvSyncCheck
from harness.lock.errors import Unreadable
from harness.lock.lockfile import Lock, Package, parse_lock
from harness.lock.selection import default_groups
from harness.model.errors import ImageFault
from harness.model.report import Finding
from harness.model.units import listing
from harness.run import accelerator
from harness.run.discovery import selections
from harness.run.discovery.environments import Environment
from harness.run.discovery.selections import Option, Selections, Warmth
from harness.targets.answers import FoundCache
from harness.targets.protocol import Backend, Purpose, Session
from harness.targets.queries import DEFAULT_TIMEOUT, Access

_MOST_MEMBERS = 20
_WASTE = 10_000_000  # bytes that a sync may copy for nothing before that is worth a warning


@dataclass(frozen=True)
class Sync:
    check: UvSyncCheck
    packages: frozenset[str] | None  # None if nothing is to run in its venv


@dataclass(frozen=True)
class ProjectPlan:
    lock: UvLockCheck
    syncs: Sequence[Sync] = ()
    note: str | None = None
    warnings: dict[str, Finding] = field(default_factory=dict)


def plan_project(
    backend: Backend, session: Session, path: str, caches: Sequence[FoundCache], environments: Sequence[Environment]
) -> ProjectPlan:
    env = session.identity.env
    try:
        pyproject, locked = (
            project_files.read(session, project_files.reading(path, name, DEFAULT_TIMEOUT))
            for name in project_files.FILES
        )
        lock = parse_lock(locked or b"")
        has_default_groups = bool(default_groups(pyproject or b"", lock) - {"dev"})
    except (Unreadable, ImageFault):
        pyproject = None
    if pyproject is None:
        return ProjectPlan(UvLockCheck(project=path))  # which says why
    venv = next((found for found in environments if found.is_venv_of(lock, env)), None)
    # A path source is no fault where the image holds it, as source or installed; nor a member that it does without.
    held = [package for package in lock.outside() if _holds(session, path, package, venv)]
    members = _members_shipped_alone(lock, held, venv)
    local = (
        tuple(package.name for package in lock.outside()) if venv or members or len(held) == len(lock.outside()) else ()
    )
    lock_check = UvLockCheck(project=path, path_sources=bool(local), severity="warning" if local else "error")
    if not caches and not env.get("UV_CACHE_DIR"):
        is_installed = any(found.holds(lock) for found in environments)
        return ProjectPlan(lock_check, warnings={} if is_installed else {"installed": _nowhere(path)})
    sync = UvSyncCheck(project=path, leave_out=local, default_groups=not has_default_groups, warn_wasted=_WASTE)
    plans = [
        _plan_syncs(
            backend,
            session,
            lock.rooted_at(member),
            sync.model_copy(update={"package": member.name, "default_groups": False}),
            caches,
            venv,
        )
        for member in members[:_MOST_MEMBERS]
    ] or [_plan_syncs(backend, session, lock, sync, caches, venv)]
    syncs, notes, warnings = zip(*plans, strict=True)
    return ProjectPlan(
        lock_check, [each for own in syncs for each in own], "; ".join(dict.fromkeys(notes)), warnings[0]
    )


def _holds(session: Session, path: str, package: Package, venv: Environment | None) -> bool:
    if venv:
        return package.name in venv.packages
    return bool(session.ask(Access(glob.escape(posixpath.normpath(posixpath.join(path, package.source.location))))))


def _members_shipped_alone(lock: Lock, held: Sequence[Package], venv: Environment | None) -> list[Package]:
    """None where the image holds the whole project. One that another of them needs is synced with that one."""
    needed = [
        member
        for member in lock.members
        if not lock.root or lock.root.is_virtual or lock.is_needed_by(lock.root, member.name)
    ]
    if venv:
        members = [] if venv.holds_all_of(lock) else venv.members(lock)
    else:
        members = (
            [] if all(member in held for member in needed) else [member for member in lock.members if member in held]
        )
    return [
        member
        for member in members
        if not any(lock.is_needed_by(other, member.name) for other in members if other is not member)
    ]


def _plan_syncs(
    backend: Backend,
    session: Session,
    lock: Lock,
    sync: UvSyncCheck,
    caches: Sequence[FoundCache],
    venv: Environment | None,
) -> tuple[list[Sync], str, dict[str, Finding]]:
    path, chosen = str(sync.project), _choose(backend, lock, sync)
    if venv and _is_empty(chosen, caches, session):
        lenient = selections.selecting(sync, chosen.chosen[0]).model_copy(update={"severity": "warning"})
        note = f"the cache has nothing of {path}, which is only a warning beside the venv {venv.prefix}"
        return [Sync(lenient, None)], note, {}
    syncs = [Sync(selections.selecting(sync, options), chosen.packages_of(options)) for options in chosen.chosen]
    flags = "; ".join(" ".join(map(str, options)) or "no extras" for options in chosen.chosen)
    cold = listing(name if kind == "extra" else f"group {name}" for kind, name in chosen.cold)
    note = f"syncing {path}{f' --package {sync.package}' if sync.package else ''} with {flags}" + (
        f"; not warmed, so not checked: {cold}" if cold else ""
    )
    return syncs, note, dict(_no_gpu_option(path, chosen))


def _choose(backend: Backend, lock: Lock, sync: UvSyncCheck) -> Selections:
    with closing(backend.open(Purpose.SYNC)) as scratch:

        def ask(options: Sequence[Option]) -> Warmth | None:
            with suppress(ImageFault):
                return selections.measure(scratch, selections.selecting(sync, options))
            return None

        return selections.choose(lock, ask)


def _is_empty(chosen: Selections, caches: Sequence[FoundCache], session: Session) -> bool:
    if chosen.anything_cached is not None:
        return not chosen.anything_cached
    # uv could not even plan, so go by the folder that it would have read.
    env = session.identity.env
    own = env.get("UV_CACHE_DIR") or f"{env.get('HOME', '').rstrip('/')}/.cache/uv"
    return not any(found.path == posixpath.normpath(own) and not found.empty for found in caches)


def _nowhere(path: str) -> Finding:
    return Finding(
        code="discovery.project-not-checked",
        subject=path,
        summary=f"the locked packages of {path} were not checked: no environment holds them, and there is no uv cache",
        expected="a venv or a warm cache, if jobs run this project",
        found="neither",
        fix="ship one of them in the final stage; a scenario with a `uv-sync` check makes this a failure",
    )


def _no_gpu_option(path: str, chosen: Selections) -> Iterator[tuple[str, Finding]]:
    def is_for_gpus(names: Sequence[str] | frozenset[str]) -> bool:
        return "gpu" in names or accelerator.by_packages(names) is not None

    warm = [option for options in chosen.chosen for option in options]
    cold = [option for option in chosen.cold if is_for_gpus([option.name])]
    if cold and chosen.anything_cached and not is_for_gpus(chosen.packages_of(warm) | {name for _, name in warm}):
        problem = Finding(
            code="discovery.gpu-extra-not-warmed",
            subject=path,
            summary=f"the cache was warmed for none of the GPU extras of {path}: {listing(name for _, name in cold)}",
            expected="a GPU extra in the cache, if this is a GPU image",
            found="no GPU package",
            fix=f"warm the cache with {cold[0]}; a scenario with `extras` makes this a failure",
        )
        yield "extras", problem
