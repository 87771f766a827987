"""How much of an environment is really linked into the cache. It is only read: nothing in it is run."""

import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from pydantic import JsonValue

from harness.doctor.cache import Cache
from harness.doctor.findings import Finding, failed, passed, problem
from harness.doctor.hardlink import two_mounts
from harness.model.report import Problem
from harness.model.units import count, format_size, listing
from harness.probe.filesystem import LIVE, if_present, text_or_empty
from harness.probe.uv import file_list, links

_LINKED = {"hardlinked": "hardlink", "symlinked": "symlink", "cloned": "clone"}
# Packages write a few files of their own as they run, and that is no waste.
_STRAY_SHARE, _STRAY_BYTES = 0.01, 10 * 1000**2
_INLINE_BYTES = 4096
_TOP_LEVEL = re.compile(r"(?:.*?/site-packages/)?([^/]+)")
_SYMLINKS_DIE = "a symlinked environment dies with its cache: remove it before the cache is pruned"


def check(venv: str, cache: Cache) -> Finding:
    if not venv or if_present(LIVE, os.path.join(venv, "pyvenv.cfg")) is None:
        found = "a folder with none" if os.path.isdir(venv) else "no such folder"
        fix = "name the environment's top folder, after the job's `uv sync` has made it"
        return failed(problem(f"'{venv}' is not an environment", "a folder with a pyvenv.cfg", found, fix))
    venv = os.path.abspath(venv) if ".." not in venv else os.path.realpath(venv)
    files = file_list.take(venv)
    kinds = with_small_clones(links.classify(venv, files, cache.path), files)
    totals = links.totals(files, kinds)
    linked = sum(totals[kind]["bytes"] for kind in _LINKED)
    unlinked = totals["copied"]["bytes"] + totals["elsewhere"]["bytes"]
    main = max(_LINKED, key=lambda kind: totals[kind]["bytes"])
    facts: dict[str, JsonValue] = {
        "path": venv,
        "link": _LINKED[main] if linked > unlinked else "copy" if unlinked else None,
        "linked_bytes": linked,
        "unlinked_bytes": unlinked,
        "kinds": {kind: {**total} for kind, total in totals.items()},
    }
    problems = [*_nothing_to_link(venv, cache, kinds)]
    strays = [*kinds["copied"], *kinds["elsewhere"]]
    is_wasteful = unlinked > min(_STRAY_SHARE * (linked + unlinked), _STRAY_BYTES) or _whole_package(venv, strays)
    if is_wasteful and cache.wheels:
        problems.append(_unlinked(venv, cache.path, totals, _largest(strays, files), linked))
    if problems:
        return failed(problems, facts)
    number = sum(totals[kind]["files"] for kind in _LINKED)
    summary = f"{_share(linked, unlinked)} {main} into the cache: {format_size(linked)} in {count(number, 'file')}"
    rest = f"; {format_size(unlinked)} in {count(len(strays), 'other file')}" if strays else ""
    return passed(summary + rest, facts, _SYMLINKS_DIE if kinds["symlinked"] else None)


def with_small_clones(kinds: dict[str, list[str]], files: Mapping[str, file_list.File]) -> dict[str, list[str]]:
    """btrfs keeps a small file inside its inode, so its clone has no block to share and looks like a copy."""
    small = {path for path in kinds["copied"] if kinds["cloned"] and files[path].own.st_size < _INLINE_BYTES}
    copied = [path for path in kinds["copied"] if path not in small]
    return {**kinds, "cloned": [*kinds["cloned"], *sorted(small)], "copied": copied}


def _nothing_to_link(venv: str, cache: Cache, kinds: Mapping[str, Sequence[str]]) -> Iterator[Problem]:
    if not cache.wheels:
        yield problem(
            "the cache is empty, so nothing is linked into it",
            "the cache that this environment was installed from",
            f"no unpacked wheel in {cache.path}",
            f"sync with UV_CACHE_DIR={shlex.quote(cache.path)}, and without --no-cache or UV_NO_CACHE",
        )
    if dangling := sorted(kinds["dangling"]):
        yield problem(
            f"{count(len(dangling), 'symlink')} lead nowhere, so packages import as if empty",
            "every link leads to a file",
            listing(dangling, 3),
            "mount the cache where it was during the sync, or make the environment again: uv sync --reinstall",
        )
    if not any(paths for kind, paths in kinds.items() if kind != "generated"):
        fix = "run doctor after the job's `uv sync`"
        yield problem("the environment is empty, so it proves nothing", "installed packages", f"none in {venv}", fix)


def _whole_package(venv: str, strays: Sequence[str]) -> bool:
    """However small. An editable project does not count: uv builds it again at will, and its code is elsewhere."""
    folders = (
        os.path.dirname(path) for path in strays if re.search(r"/site-packages/[^/]+\.dist-info/METADATA$", path)
    )
    origins = (text_or_empty(os.path.join(venv, folder, "direct_url.json")) for folder in folders)
    return any(not re.search(r'"editable": ?true', origin) for origin in origins)


def _unlinked(venv: str, cache: str, totals: Mapping[str, Mapping[str, int]], largest: str, linked: int) -> Problem:
    copied, elsewhere = totals["copied"], totals["elsewhere"]
    unlinked = copied["bytes"] + elsewhere["bytes"]
    again = "uv sync --reinstall"
    found = f"{count(copied['files'] + elsewhere['files'], 'file')}; the largest are {largest}"
    if elsewhere["bytes"] > copied["bytes"]:
        how = "is linked, but not into this cache"
        fix = f"name the cache that the job used, or sync with UV_CACHE_DIR={shlex.quote(cache)}: {again}"
    else:
        how = "is copied, not linked"
        fix = f"drop UV_LINK_MODE=copy and `link-mode`, do not clean the cache after a sync, and run {again}"
    if explained := two_mounts(cache, venv):
        found, fix = f"{found}\n{explained[0]}", explained[1]
    summary = f"{format_size(unlinked)} of {format_size(linked + unlinked)} {how} ({_share(linked, unlinked)} linked)"
    return problem(summary, f"every installed file is linked into {cache}", found, fix)


def _largest(paths: Sequence[str], files: Mapping[str, file_list.File]) -> str:
    sizes: Counter[str] = Counter()
    for path in paths:
        if top := _TOP_LEVEL.match(path):
            sizes[top[1]] += (files[path].content or files[path].own).st_size
    return listing((f"{name} ({format_size(size)})" for name, size in sizes.most_common()), 4)


def _share(linked: int, unlinked: int) -> str:
    """Rounded down, so that 100% means all."""
    return f"{linked * 1000 // max(linked + unlinked, 1) / 10:g}%"
