"""What is in a uv cache, and whether the folder is one at all."""

import os
import re
import shlex
import stat
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import JsonValue

from harness.doctor.findings import Finding, failed, passed, problem, warned
from harness.doctor.folders import is_inside
from harness.model.units import count, format_size, listing
from harness.probe.files import mounts
from harness.probe.filesystem import ABSENT, text_or_empty
from harness.probe.uv import links

Inode = tuple[int, int]

SCRATCH_PREFIX = ".tmp-harness-doctor-"
_TAG = "Signature: 8a477f597d28d172789f06886806bc55"  # other tools' caches have it too, so it is not enough
# Named one by one: uv deletes whatever it does not know, and someone's `models-v2` would fit a looser pattern.
_BUCKET = re.compile(
    r"(archive|binaries|builds|built-wheels|environments|flat-index|git|interpreter|osv|python|sdists|simple|wheels)"
    r"-v\d+"
)
_HOUSEKEEPING = re.compile(rf"CACHEDIR\.TAG|\.gitignore|\.lock|\.tmp[A-Za-z0-9]{{6}}|{re.escape(SCRATCH_PREFIX)}\w+")


@dataclass(frozen=True)
class Cache:
    path: str
    is_uvs: bool
    strangers: tuple[str, ...]  # what uv did not put there, and would delete
    wheels: int
    files: int
    size: int
    freeable: int  # of `size`, what no environment holds by a hardlink
    inodes: frozenset[Inode]
    unreadable: tuple[str, ...]
    foreign_folder: str | None  # one that this user neither owns nor may write
    foreign_file: str | None  # of a wheel, which this user neither owns nor may write


def survey(path: str) -> Cache:
    names = sorted(os.listdir(path))
    unreadable: list[str] = []
    seen: Counter[Inode] = Counter()
    files = size = freeable = 0
    foreign_folder = foreign_file = None
    user, wheels = os.geteuid(), os.path.join(path, "archive-v")
    for file, status in _walk(path, unreadable):
        inode, blocks, is_folder = (status.st_dev, status.st_ino), status.st_blocks * 512, stat.S_ISDIR(status.st_mode)
        seen[inode] += 1
        files += not is_folder
        size += blocks if seen[inode] == 1 else 0
        freeable += blocks if is_folder or seen[inode] == status.st_nlink else 0
        if user in (0, status.st_uid):
            continue
        if is_folder and not foreign_folder and not file.endswith("/lost+found") and not os.access(file, os.W_OK):
            foreign_folder = file
        if stat.S_ISREG(status.st_mode) and not foreign_file and file.startswith(wheels):
            foreign_file = None if os.access(file, os.R_OK | os.W_OK) else file
    is_tagged = text_or_empty(os.path.join(path, "CACHEDIR.TAG")).startswith(_TAG)
    return Cache(
        path=path,
        is_uvs=is_tagged and any(map(_BUCKET.fullmatch, names)),
        strangers=(*(name for name in names if not _belongs(path, name)), *_mounts_below(path)),
        wheels=len(links.archives(path)),
        files=files,
        size=size,
        freeable=freeable,
        inodes=frozenset(seen),
        unreadable=tuple(unreadable),
        foreign_folder=foreign_folder,
        foreign_file=foreign_file,
    )


def check(cache: Cache) -> Finding:
    facts: dict[str, JsonValue] = {
        "path": cache.path,
        "is_uv_cache": cache.is_uvs,
        "bytes": cache.size,
        "freeable_bytes": cache.freeable,
        "files": cache.files,
        "wheels": cache.wheels,
    }
    if cache.unreadable:
        summary = f"{count(len(cache.unreadable), 'folder')} of the cache cannot be read"
        found = listing(cache.unreadable, 3)
        return failed(problem(summary, f"uid {os.geteuid()} reads it all", found, take_it_over(cache)), facts)
    size = f"{format_size(cache.size)} in {count(cache.files, 'file')}"
    if cache.strangers:
        summary = f"{size}, " + ("not all of it uv's" if cache.is_uvs else "but this is not a uv cache")
        expected = "only uv's own files: `uv cache prune` removes any others"
        fix = "give uv a folder of its own; `uv cache dir` prints the one it uses"
        return warned(problem(summary, expected, listing(cache.strangers, 5), fix), facts)
    if cache.foreign_folder:
        summary, expected = f"{size}, but uv cannot add to all of it", f"uid {os.geteuid()} may write every folder"
        return warned(problem(summary, expected, f"{cache.foreign_folder} is another's", take_it_over(cache)), facts)
    if not cache.wheels:
        return passed(f"{size}; no wheel yet, so the first sync starts cold", facts)
    shared = f"; environments share {format_size(cache.size - cache.freeable)}" if cache.size > cache.freeable else ""
    return passed(f"{size}, {count(cache.wheels, 'unpacked wheel')}{shared}", facts)


def take_it_over(cache: Cache) -> str:
    return f"run every job as one user, and give it the cache: chown -R {os.geteuid()} {shlex.quote(cache.path)}"


def _walk(top: str, unreadable: list[str]) -> Iterator[tuple[str, os.stat_result]]:
    """Follows no link, and bears with jobs that add and remove files meanwhile."""
    pending = [top]
    while pending:
        folder = pending.pop()
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    try:
                        status = entry.stat(follow_symlinks=False)
                    except FileNotFoundError:
                        continue
                    yield entry.path, status
                    if stat.S_ISDIR(status.st_mode) and not (folder == top and entry.name == "lost+found"):
                        pending.append(entry.path)
        except OSError as error:
            if error.errno not in ABSENT:
                unreadable.append(folder)


def _belongs(cache: str, name: str) -> bool:
    path = os.path.join(cache, name)
    if name == "lost+found":  # a cache may be a whole volume
        return not os.access(path, os.R_OK) or (os.path.isdir(path) and not os.listdir(path))
    return not os.path.islink(path) and bool(_BUCKET.fullmatch(name) or _HOUSEKEEPING.fullmatch(name))


def _mounts_below(cache: str) -> Iterator[str]:
    real = os.path.realpath(cache)
    return (f"a mount at {m.point}" for m in mounts.current() if m.point != real and is_inside(m.point, real))
