"""Who would be hurt if the cache shrank now. Where that cannot be told, someone would."""

import glob
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from harness.doctor import locks, processes
from harness.doctor.cache import Cache
from harness.doctor.findings import problem
from harness.doctor.processes import Process, inode_of
from harness.model.report import Problem
from harness.model.units import listing

_PYTHON = re.compile(r"(python|pypy)[\d.]*t?")
_SITE = re.compile(r"(.*)/lib(?:64)?/[^/]+/site-packages/")
_SEARCH_DEPTH = 5  # enough for WORK/repository/repository/packages/name/.venv
_NOT_SEARCHED = (".git", "node_modules")
_IDLE = "no job uses the cache"
_LATER = "prune between jobs, or stop those processes first"


@dataclass(frozen=True)
class Users:
    problems: tuple[Problem, ...]
    uninspected: int


def of(cache: Cache, venv: str | None, work: str | None) -> Users:
    everyone = {process.pid: process for process in processes.running()}
    ours = set(_lineage(os.getpid(), everyone))
    uses = {pid: use for pid, process in everyone.items() if (use := _use(process, cache, pid in ours))}
    others = [f"{everyone[pid]} {use}" for pid, use in uses.items() if pid not in ours]
    own = [f"{everyone[pid]} {use}" for pid, use in uses.items() if pid in ours]
    if not uses and locks.is_held(cache.path):
        others = ["a process that cannot be seen from here holds the cache's lock"]
    problems = []
    if others:
        problems.append(in_use("\n".join(others[:8]) + (f"\nand {len(others) - 8} more" if others[8:] else "")))
    if own:
        fix = "start harness directly, not through `uv run` or `uvx`, and install it with UV_LINK_MODE=copy"
        problems.append(problem("not pruned: doctor itself was started from this cache", _IDLE, "\n".join(own), fix))
    # A job between two of its steps has no process, and its environment must still be whole at the next.
    resting = [*([venv] if venv else []), *(_environments_in(work, cache.path) if work else ())]
    if dependent := [path for path in resting if _dies_with(cache, path)]:
        problems.append(
            problem(
                "not pruned: it would break environments that are symlinked into the cache",
                "no environment depends on the cache",
                listing(dict.fromkeys(dependent), 5),
                "remove them once their jobs have ended, or prune before the sync",
            )
        )
    return Users(tuple(problems), sum(not process.is_inspected for process in everyone.values()))


def in_use(found: str) -> Problem:
    return problem("not pruned: a job is using the cache", _IDLE, found, _LATER)


def _dies_with(cache: Cache, venv: str) -> bool:
    return inode_of(venv) in cache.inodes or _link_kind(_markers(venv), cache) == "symlinks"


def _lineage(pid: int, everyone: dict[int, Process]) -> Iterator[int]:
    while pid in everyone:
        yield pid
        pid = everyone[pid].parent


def _use(process: Process, cache: Cache, is_ours: bool) -> str | None:
    """Doctor's own installation may be hardlinked into the cache: it outlives the cache, and is no job."""
    if inode_of(locks.path_in(cache.path)) in process.held:
        return "holds the cache's lock"
    if {process.name, *map(os.path.basename, process.argv[:1])} & {"uv", "uvx"} and _may_be_on(process, cache):
        return "is uv, and " + ("names no other cache" if process.is_inspected else "is another user's")
    for venv in dict.fromkeys(_environments_of(process)):
        if inode_of(process.locate(venv)) in cache.inodes:
            return f"runs from {venv}, inside the cache"
        kind = _link_kind(_markers(venv, process), cache)
        if kind == "symlinks" or (kind and not is_ours):
            return f"runs from {venv}, which {kind} into the cache"
    if not is_ours and (held := next((path for inode, path in process.held.items() if inode in cache.inodes), None)):
        return f"has {held} open"
    if not process.is_inspected and not is_ours and _PYTHON.fullmatch(process.name) and _is_untraceable(process):
        return "is another user's, and only root can tell which environment it runs from"
    return None


def _is_untraceable(process: Process) -> bool:
    program = process.argv[0] if process.argv else ""
    return not os.path.isabs(program) or inode_of(program) is None


def _may_be_on(process: Process, cache: Cache) -> bool:
    """Old releases hold no lock, and a uv.toml can name any cache, so only proof of another one clears a uv."""
    locked = (os.path.dirname(path) for path in process.held.values() if path.endswith("/.lock"))
    if any(glob.glob(os.path.join(glob.escape(process.locate(folder)), "interpreter-v*")) for folder in locked):
        return False
    named = [process.env.get("UV_CACHE_DIR", ""), *_option_values(process.argv, "--cache-dir")]
    # A flag after `uv run` may be the job's own, so it clears uv only if nothing else names this cache.
    found = [inode_of(process.locate(path)) for path in named if path]
    is_sure = bool(named[0]) or not {"run", "uvx"} & {process.name, *process.argv}
    return not found or not is_sure or any(inode in (None, inode_of(cache.path)) for inode in found)


def _option_values(argv: Sequence[str], option: str) -> Iterator[str]:
    for before, word in zip(("", *argv), argv, strict=False):
        if before == option or word.startswith(f"{option}="):
            yield word.removeprefix(f"{option}=")


def _environments_of(process: Process) -> Iterator[str]:
    """A venv's python is a link to the system's, so the venv shows only in how it was named and what it loaded."""
    program = process.argv[0] if process.argv else ""
    on_path = (os.path.join(folder, program) for folder in process.env.get("PATH", "").split(":"))
    named = program if "/" in program else next((p for p in on_path if os.path.isfile(process.locate(p))), "")
    candidates = [os.path.dirname(os.path.dirname(path)) for path in (named, *process.argv[1:2]) if "bin/" in path]
    candidates += [site[1] for path in process.held.values() if (site := _SITE.match(path))]
    if any(_PYTHON.fullmatch(os.path.basename(path)) for path in process.held.values()):
        # It may have renamed itself, as Ray's and vLLM's workers do, or left the folder that it started in.
        candidates += filter(None, [process.env.get("VIRTUAL_ENV")])
        if process.env.get("PWD") and not os.path.isabs(named) and "bin/" in named:
            candidates.append(os.path.join(process.env["PWD"], os.path.dirname(os.path.dirname(named))))
    for path in dict.fromkeys(candidates):
        if os.path.isfile(process.locate(os.path.join(path, "pyvenv.cfg"))):
            yield os.path.normpath(os.path.join(process.cwd, path))


def _markers(venv: str, process: Process | None = None) -> Iterator[tuple[str, str]]:
    """One file of each package, which uv links like the rest: where it is, and where it leads."""
    top = process.locate(venv) if process else venv
    for name in glob.iglob("lib/*/site-packages/*.dist-info/METADATA", root_dir=top):
        marker = os.path.join(top, name)
        yield marker, process.locate(os.path.join(venv, name)) if process else marker


def _link_kind(markers: Iterable[tuple[str, str]], cache: Cache) -> str | None:
    are_symlinks = [os.path.islink(marker) for marker, target in markers if inode_of(target) in cache.inodes]
    return None if not are_symlinks else "symlinks" if any(are_symlinks) else "hardlinks"


def _environments_in(work: str, cache: str) -> Iterator[str]:
    top, skipped = os.path.realpath(work), os.path.realpath(cache)
    for folder, children, files in os.walk(top):
        found = [name for name in children if os.path.isfile(os.path.join(folder, name, "pyvenv.cfg"))]
        yield from (os.path.join(folder, name) for name in found)  # links too, which the walk does not enter
        if "pyvenv.cfg" in files:
            yield folder
        is_last = folder[len(top) :].count("/") + 1 >= _SEARCH_DEPTH
        left_out = {*found, *_NOT_SEARCHED}
        children[:] = [n for n in children if not is_last and n not in left_out and os.path.join(folder, n) != skipped]
