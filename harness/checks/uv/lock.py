"""`uv-lock`: the lock matches pyproject.toml, and needs no file outside the two."""

from collections.abc import Iterable, Iterator
from typing import Any

from harness.checks.base import Check, Context, Outcome, failed, judged
from harness.checks.files import presence
from harness.checks.uv import project
from harness.lock.errors import Unreadable
from harness.lock.freshness import Freshness, compare
from harness.lock.lockfile import Lock, parse_lock
from harness.lock.pyproject import parse_pyproject
from harness.model.report import Finding, Status
from harness.model.spec import ImagePath
from harness.model.units import count, listing
from harness.targets.queries import Read


class UvLockCheck(Check):
    kind: str = "uv-lock"
    project: ImagePath
    path_sources: bool = False

    def reads(self) -> list[Read]:
        return [project.reading(self.project, name, self.limit) for name in project.FILES]

    def run(self, context: Context) -> Outcome:
        session = context.session
        contents = {query.path: project.read(session, query) for query in self.reads()}
        rest: dict[str, Any] = {"rerun": session.reproduce(["cat", *contents], {}, as_root=True)}
        pyproject, locked = contents.values()
        if pyproject is None or locked is None:
            missing = (presence.missing(session, path) for path, data in contents.items() if data is None)
            return failed(*missing, unchecked=Outcome(Status.SKIPPED, "the lock was not read"), **rest)
        try:
            lock = parse_lock(locked)
            freshness = compare(parse_pyproject(pyproject), lock)
        except Unreadable as error:
            return failed(unreadable(self.project, error), **rest)
        rest["facts"] = lock_facts(lock, freshness)
        problems = list(lock_problems(self.project, lock, freshness, self.path_sources))
        if freshness.unknown_of_root if self.path_sources else freshness.unknown:
            hint = "declare the metadata statically in pyproject.toml, or drop this check"
            summary = f"cannot tell whether the lock is fresh: {listing(freshness.unknown)}"
            untold = Outcome(Status.SKIPPED, summary, hint=hint, **rest)
            return failed(*problems, unchecked=untold, **rest) if problems else untold
        summary = f"uv.lock matches pyproject.toml: {count(len(lock.packages), 'package')}"
        summary += f"; not compared: {listing(freshness.unknown)}" if freshness.unknown else ""
        return judged(problems, summary, **rest)


def unreadable(folder: str, error: Unreadable) -> Finding:
    fix = "fix the file in the source, run uv lock, and rebuild"
    return Finding(
        code="uv-lock.unreadable",
        subject=folder,
        summary=f"{folder}: {error}",
        expected="files that uv wrote, or can read",
        found=str(error),
        fix=fix,
    )


def lock_facts(lock: Lock, freshness: Freshness) -> dict[str, Any]:
    return {
        "packages": len(lock.packages),
        "sources": lock.sources_by_kind(),
        "stale": [difference.what for difference in freshness.differences],
        "outside": [package.name for package in lock.outside()],
    }


def lock_problems(folder: str, lock: Lock, freshness: Freshness, path_sources: bool = False) -> Iterator[Finding]:
    def lines(items: Iterable[str]) -> str:
        return "\n".join(list(items)[:20])

    if stale := freshness.differences:
        yield Finding(
            code="uv-lock.stale",
            subject=folder,
            summary=f"uv.lock is stale: it differs from pyproject.toml in {listing((d.what for d in stale), 4)}",
            expected=lines(f"{d.what}: {d.declared}" for d in stale),
            found=lines(f"{d.what}: {d.locked}" for d in stale),
            fix="run uv lock, and rebuild: uv sync --frozen installs the old lock without a word",
        )
    if not path_sources and (outside := lock.outside()):
        sources = [f"{package.name} ({package.source.kind} source {package.source.location})" for package in outside]
        yield Finding(
            code="uv-lock.path-source",
            subject=folder,
            summary=f"uv.lock needs files outside the two: {listing(sources, 4)}",
            expected="only registry, git and URL sources",
            found=lines(sources),
            fix="take the package from an index or a git commit, not a path, and run uv lock",
        )
