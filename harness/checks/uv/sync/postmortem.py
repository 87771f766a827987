"""Gathers what explains a sync that failed, or that built what it should have found."""

from collections.abc import Sequence
from functools import cache

from packaging.utils import canonicalize_name

from harness.checks.uv.sync import contents, formats, inventory
from harness.checks.uv.sync.attempt import Attempt
from harness.checks.uv.sync.diagnosis import Failure
from harness.lock.errors import Unreadable
from harness.lock.lockfile import Lock
from harness.targets.channel import Unanswered
from harness.targets.queries import Run, Survey, as_env


def examine(
    tried: Attempt, warm_command: str, extras: Sequence[str], allow_build: Sequence[str], roots: tuple[str, ...]
) -> Failure:
    session, sync, log = tried.session, tried.sync, tried.log
    chosen = {str(canonicalize_name(extra)) for extra in extras}

    @cache
    def lock() -> Lock | None:
        try:
            return contents.read_lock(session, sync.project)
        except (Unreadable, Unanswered):
            return None

    def notes_on(name: str) -> Sequence[str]:
        if (known := lock()) is None:
            return ()
        needing = [extra for extra in known.extras_needing(name) if extra in chosen]
        sources = [p.source for p in known.packages if p.name == name and p.source.kind in ("git", "url")]
        notes = [f"extra {', '.join(needing)}"] if needing else []
        return notes + [f"{source.kind} {source.location}" for source in sources[:1]]

    def other_caches() -> Sequence[str]:
        try:
            caches = session.ask(Survey(roots, timeout=20)).caches
        except Unanswered:
            return ()
        return [found.path for found in caches if not found.empty and found.path != tried.cache_dir]

    def pythons() -> Sequence[str]:
        argv = (sync.uv, "python", "list", "--offline", "--only-installed", "--color", "never")
        ran = session.ask(Run(argv, as_env(sync.variables), deny_network=not session.has_no_network))
        return list(dict.fromkeys(line.split()[0][:80] for line in ran.stdout.text.splitlines() if line.strip()))

    is_whole = tried.ran.succeeded or tried.ran.timed_out
    lacking = inventory.Inventory({}, log.building) if is_whole else inventory.take(session, sync, log)
    allowed = set(map(canonicalize_name, allow_build))
    built = {name: version for name, version in lacking.unbuilt.items() if name not in allowed}
    names = [*lacking.missing, *built]
    foreign = (
        formats.mismatch(session, sync, tried.cache_dir, tried.buckets, names) if names and tried.cache_dir else None
    )
    return Failure(
        sync.project,
        log,
        tried.ran.ending,
        session.identity.name,
        tried.cache_dir,
        warm_command,
        lacking.missing,
        built,
        foreign,
        notes_on,
        other_caches,
        pythons,
    )
