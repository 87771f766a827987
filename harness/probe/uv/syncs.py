"""What one sync left behind, from a single walk of its venv.

Writes are counted file by file. Free space moves with every neighbour, and a process's I/O counters miss a
copy-up that a FUSE daemon does for it.
"""

from __future__ import annotations

import os
import time

from ..files import mounts
from ..filesystem import names_or_empty, text_or_empty
from . import file_list, inodes, links, records

_CLOCK_OF_FILES = 5  # CLOCK_REALTIME_COARSE: the finer clock runs ahead of file times
_marks: dict[str, tuple[float, set[str]]] = {}


def mark(cache: str) -> list[str]:
    """Notes the time and the cache's wheels, for `measure`. Returns the cache's buckets."""
    _marks[cache] = time.clock_gettime(_CLOCK_OF_FILES), set(links.archives(cache))
    return [name for name in names_or_empty(cache) if "-v" in name][:100]


def measure(venv: str, cache: str, prepared: bool, verify: str, exclude: tuple[str, ...]) -> dict[str, object]:
    """`prepared`: uv had to build or unpack something. Otherwise it adds only a few kilobytes to its cache."""
    since, archives = _marks[cache]
    files = file_list.take(venv)
    kinds = links.classify(venv, files, cache)
    added = _added(cache, files, since, archives) if prepared else {}
    older = [path for path in kinds["hardlinked"] if _inode(files[path]) not in added]
    table = mounts.current()
    cache_mount, venv_mount = mounts.mount_of(cache, table), mounts.mount_of(venv, table)
    is_overlay = cache_mount is not None and "overlay" in cache_mount.type
    return {
        "shares": links.totals(files, kinds),
        "symlink_bytes": sum(files[path].own.st_size for path in kinds["symlinked"]),
        "cache_growth": sum(added.values()),
        "older_bytes": _size(files, older),
        "reborn_bytes": _reborn(venv, files, older, since) if is_overlay else None,
        "metacopy": is_overlay and _copies_metadata_only(cache_mount),
        "cache_mount": cache_mount and vars(cache_mount),
        "venv_mount": venv_mount and vars(venv_mount),
        "installed": {name: version for name, version, _, _ in records.wheels(files)},
        "verified": records.verify(venv, files, verify == "hashes", exclude) if verify != "none" else None,
    }


def _inode(file: file_list.File) -> tuple[int, int]:
    return file.own.st_dev, file.own.st_ino


def _size(files: dict[str, file_list.File], paths: list[str]) -> int:
    return sum({_inode(files[path]): files[path].own.st_size for path in paths}.values())


def _added(cache: str, files: dict[str, file_list.File], since: float, before: set[str]) -> dict[tuple[int, int], int]:
    """The size of each inode that is new in the cache."""
    folders = [folder for folder in links.archives_of(cache, files) if folder not in before]
    folders += [f"{cache}/{name}" for name in names_or_empty(cache) if name.startswith(("sdists-", "built-", "git-"))]
    found = (file for folder in folders for file in file_list.take(folder).values())
    return {_inode(file): file.own.st_size for file in found if file.own.st_ctime >= since}


def _reborn(venv: str, files: dict[str, file_list.File], paths: list[str], since: float) -> int | None:
    """The bytes of old files that now have a new inode and blocks of their own. None if births are not told."""
    born = inodes.birth_clock() if paths else lambda path: None
    reborn = []
    for path in paths:
        birth = born(os.path.join(venv, path))
        if birth is None:
            return None
        if birth >= since:
            reborn.append(path)
    shared = links.shared_blocks(venv, files, reborn)
    return _size(files, [path for path in reborn if path not in shared])


def _copies_metadata_only(mount: mounts.Mount | None) -> bool:
    """mountinfo shows the option only where it differs from the kernel's default."""
    options = mount.options.split(",") if mount and mount.type == "overlay" else ["metacopy=off"]
    by_default = text_or_empty("/sys/module/overlay/parameters/metacopy").startswith("Y")
    return "metacopy=on" in options or (by_default and "metacopy=off" not in options)
