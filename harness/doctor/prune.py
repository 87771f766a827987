"""Frees space in a uv cache: only when it is short, only through uv, and no more than it takes."""

import os
import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from pydantic import JsonValue

from harness.doctor import cache as caches
from harness.doctor import jobs, locks, space, uv
from harness.doctor.cache import Cache
from harness.doctor.findings import Finding, failed, passed, problem, skipped
from harness.doctor.options import Options
from harness.model.errors import HarnessError
from harness.model.report import Problem
from harness.model.units import count, format_size, listing
from harness.model.waits import waiting_for

# By what it costs to get back: nothing; the downloaded wheels; the wheels that were compiled here too.
_STEPS = (("prune",), ("prune", "--ci"), ("clean",))
_SETTLE_SECONDS = 35  # btrfs commits every 30


@dataclass
class _Pruning:
    options: Options
    cache: Cache
    before: space.Room
    commands: list[str] = field(default_factory=list)
    uninspected: int = 0

    def room(self) -> space.Room:
        return space.measure(self.cache.path, self.options.min_free)

    def obstacles(self, program: uv.Uv) -> Sequence[Problem]:
        if self.cache.strangers or not self.cache.is_uvs:
            return [_not_a_cache(self.cache)]
        if folder := self.cache.foreign_folder or next(iter(self.cache.unreadable), None):
            return [_not_ours(self.cache, folder)]
        if not program.locks and os.path.exists(locks.path_in(self.cache.path)):
            return [_too_old(program)]
        users = jobs.of(self.cache, self.options.venv, self.options.work_dir)
        self.uninspected = users.uninspected
        return users.problems

    def climb(self, program: uv.Uv) -> Sequence[Problem]:
        for step in _STEPS:
            if obstacles := self.obstacles(program):  # asked before each step: a job may have begun during the last
                return obstacles
            if step != _STEPS[0] and not _can_fix(self.cache, self.room()):
                return [_hopeless(self.cache, self.room())]
            if self._makes_room(program, step):
                return []
        return [_hopeless(self.cache, self.room())]

    def _makes_room(self, program: uv.Uv, step: Sequence[str]) -> bool:
        shortfall, freeable = self.room().shortfall, self.cache.freeable
        program.shrink(self.cache.path, step)
        self.commands.append(f"uv cache {' '.join(step)}")
        self.cache = caches.survey(self.cache.path)
        # Some filesystems show freed space late, which must not cost the next step's wheels.
        deadline = time.monotonic() + (_SETTLE_SECONDS if 0 < shortfall <= freeable - self.cache.freeable else 0)
        with waiting_for(f"the disk of {self.cache.path} to show the space that was freed"):
            while self.room().is_short:
                if time.monotonic() >= deadline:
                    return False
                time.sleep(0.2)
        return True

    @property
    def freed(self) -> int:
        return max(0, self.room().free - self.before.free) if self.commands else 0

    @property
    def facts(self) -> dict[str, JsonValue]:
        return {"commands": [*self.commands], "freed_bytes": self.freed, "uninspected_processes": self.uninspected}


def prune(cache: Cache, options: Options, uvs: Sequence[str]) -> Finding:
    pruning = _Pruning(options, cache, space.measure(cache.path, options.min_free))
    if not pruning.before.is_short:
        return skipped(f"not needed, with {format_size(pruning.before.free)} free", pruning.facts)
    if not cache.is_uvs and not cache.strangers and not cache.wheels:
        return skipped("the cache is empty", pruning.facts)
    try:
        program = uv.find(uvs)
        problems = pruning.obstacles(program) if options.dry_run else pruning.climb(program)
    except uv.CacheInUse:
        problems = [jobs.in_use("a job took the cache's lock just before uv could")]
    except HarnessError as error:
        problems = [problem(error.message, "uv frees space", error.detail or error.message, error.fix or "")]
    if problems:
        finding = failed(problems, pruning.facts)
        done = f"; {' and '.join(pruning.commands)} freed {format_size(pruning.freed)}" if pruning.commands else ""
        return finding.model_copy(update={"summary": finding.summary + done})
    if options.dry_run:
        steps = _STEPS if _can_fix(cache, pruning.before) else _STEPS[:1]
        plan = ", then ".join(f"uv cache {' '.join(step)}" for step in steps)
        return skipped(f"would run {plan}, until there is room; at most {format_size(cache.freeable)}", pruning.facts)
    advice = f"other users' processes ({pruning.uninspected}) were judged by name alone; root sees what they have open"
    summary = f"{program} freed {format_size(pruning.freed)}: {', then '.join(pruning.commands)}"
    return passed(summary, pruning.facts, advice if pruning.uninspected and os.geteuid() else None)


def _can_fix(cache: Cache, room: space.Room) -> bool:
    return room.shortfall <= cache.freeable and room.inode_shortfall <= len(cache.inodes)


def _not_a_cache(cache: Cache) -> Problem:
    return problem(
        f"not pruned: {cache.path} " + ("holds more than a uv cache" if cache.is_uvs else "is not a uv cache"),
        "uv's CACHEDIR.TAG and buckets and nothing else, since uv deletes whatever it does not know",
        listing(cache.strangers, 5) or "no CACHEDIR.TAG, or no bucket",
        "name the folder that `uv cache dir` prints, and keep other files out of it",
    )


def _not_ours(cache: Cache, folder: str) -> Problem:
    return problem(
        "not pruned: uv would stop halfway, and leave damaged packages",
        f"uid {os.geteuid()} may remove all of the cache",
        f"{folder} is closed to it",
        caches.take_it_over(cache),
    )


def _too_old(program: uv.Uv) -> Problem:
    return problem(
        f"not pruned: {program} is older than a uv that uses this cache",
        "a uv that honours the cache's lock (0.8.19 or later)",
        f"{program.path} would ignore the lock, and delete it",
        "name the uv that jobs use, with --uv",
    )


def _hopeless(cache: Cache, room: space.Room) -> Problem:
    found = f"emptying the cache would free {format_size(cache.freeable)}"
    fix = "free space elsewhere on that disk, or lower --min-free"
    if cache.size > cache.freeable:
        found += f"; environments hold another {format_size(cache.size - cache.freeable)} of it by hardlinks"
        fix = f"remove the environments of finished jobs; or {fix}"
    lacking = format_size(room.shortfall) if room.shortfall else count(room.inode_shortfall, "inode")
    kept = ", so its wheels were kept" if cache.wheels else ""
    return problem(f"pruning cannot make enough room{kept}", f"{lacking} more", found, fix)
