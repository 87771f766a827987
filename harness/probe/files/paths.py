"""Facts about single files."""

from __future__ import annotations

import os
import posixpath
import stat
import time

from ..filesystem import KERNEL_FOLDERS, LIVE, Filesystem, head, if_present
from . import globs

_TYPES = {
    stat.S_IFREG: "file",
    stat.S_IFDIR: "directory",
    stat.S_IFLNK: "symlink",
    stat.S_IFIFO: "fifo",
    stat.S_IFSOCK: "socket",
}
_NOT_THE_USERS = frozenset({"site-packages", "dist-packages", "node_modules", ".git", "archive-v0"})
_SEARCH_SECONDS = 3
_paths_by_name: dict[Filesystem, dict[str, list[str]]] = {}


def type_of(status: os.stat_result) -> str:
    return type_of_mode(status.st_mode)


def type_of_mode(mode: int) -> str:
    return _TYPES.get(stat.S_IFMT(mode), "device")


def entries(
    pattern: str, follow: bool, sha256: bool, contains: tuple[str, ...], fs: Filesystem = LIVE
) -> list[dict[str, object]]:
    return [_entry(fs, path, follow, sha256, contains) for path in globs.expand(fs, pattern)]


def _entry(fs: Filesystem, path: str, follow: bool, sha256: bool, contains: tuple[str, ...]) -> dict[str, object]:
    status = fs.lstat(path)
    entry: dict[str, object] = {"path": path}
    if stat.S_ISLNK(status.st_mode):
        target = if_present(fs, path, follow=True)
        entry.update(link=fs.readlink(path), dangling=target is None)
        status = target if follow and target else status
    entry.update(
        type=type_of(status),
        uid=status.st_uid,
        gid=status.st_gid,
        owner=fs.user_name(status.st_uid),
        group=fs.group_name(status.st_gid),
        mode=stat.S_IMODE(status.st_mode),
        size=status.st_size,
    )
    if stat.S_ISREG(status.st_mode) and (sha256 or contains):
        entry.update(_scan(fs, path, contains))
    return entry


def _scan(fs: Filesystem, path: str, contains: tuple[str, ...]) -> dict[str, object]:
    import hashlib

    digest = hashlib.sha256()
    lacks = {text: text.encode(errors="surrogateescape") for text in contains}
    overlap = max(map(len, lacks.values()), default=1)
    window = b""
    for chunk in fs.chunks(path):
        digest.update(chunk)
        if lacks:
            window = window[-overlap:] + chunk
            lacks = {text: sought for text, sought in lacks.items() if sought not in window}
    return {"sha256": digest.hexdigest(), "lacks": [place for place, text in enumerate(contains) if text in lacks]}


def read(path: str, size: int, offset: int, fs: Filesystem = LIVE) -> bytes | None:
    return head(fs, path, size, offset) if if_present(fs, path, follow=True) else None


def account(table: str, name: str, fs: Filesystem = LIVE) -> int | None:
    return fs.number_of(table, name)


def access(pattern: str) -> dict[str, dict[str, bool]]:
    """What this user may do with each match. A path that it cannot even see is left out."""
    rights = {}
    for path in globs.expand(LIVE, pattern, ignore_denied=True):
        enter = os.X_OK if os.path.isdir(path) else 0
        rights[path] = {
            "readable": os.access(path, os.R_OK | enter),
            "writable": os.access(path, os.W_OK | enter),
        }
    return rights


def locate(name: str, fs: Filesystem = LIVE) -> list[str]:
    """Where else a file of this name is. Only a hint, so the search is short and may miss."""
    if fs not in _paths_by_name:
        index: dict[str, list[str]] = {}
        deadline = time.monotonic() + _SEARCH_SECONDS
        folders = ["/"]
        for folder in folders:
            if time.monotonic() > deadline:
                break
            try:
                children = fs.children(folder)
            except OSError:
                continue
            for child, is_folder in children:
                path = posixpath.join(folder, child)
                index.setdefault(child, []).append(path)
                if is_folder and path not in KERNEL_FOLDERS and child not in _NOT_THE_USERS:
                    folders.append(path)
        _paths_by_name[fs] = index
    return _paths_by_name[fs].get(name, [])[:3]
