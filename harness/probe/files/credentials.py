"""Finds the files in which credentials are left, and the lines of each that are worth judging."""

from __future__ import annotations

import errno
import posixpath
import re
import stat

from ..filesystem import ABSENT, KERNEL_FOLDERS, LIVE, Filesystem, head
from . import mounts

_LARGEST_FILE = 32 << 20
_LONGEST_LINE = 4000
_MOST_FILES = 5000
_MOST_TEXT = 8 << 20


def gather(
    names: str, passed_over: str, sieve: str, volumes: tuple[str, ...], fs: Filesystem = LIVE
) -> dict[str, object]:
    """The first three are regexes: for a file's path, for a folder's path, and for a line."""
    is_wanted, is_passed_over, may_tell = (re.compile(text).search for text in (names, passed_over, sieve))
    # What is mounted belongs to the deployment. A VOLUME starts as a copy of the image's folder.
    foreign = {mount.point for mount in mounts.current()}.difference(volumes) if fs is LIVE else set()
    files: dict[str, list[tuple[int, str]]] = {}
    unread: list[str] = []
    pending, room = [("/", True)], _MOST_TEXT
    while pending:
        path, is_folder = pending.pop()
        try:
            if is_folder:
                inside = [(posixpath.join(path, name), kind) for name, kind in _children(fs, path)]
                pending += [
                    (child, kind)
                    for child, kind in reversed(inside)
                    if (not is_passed_over(child) if kind else is_wanted(child))
                    if child not in foreign and child not in KERNEL_FOLDERS
                ]
            elif stat.S_ISREG(fs.lstat(path).st_mode):
                if len(files) >= _MOST_FILES or room < 0:
                    raise OSError(errno.E2BIG, "too much")
                lines = enumerate(_text(fs, path).split("\n"), 1)
                kept = [(number, line[:_LONGEST_LINE]) for number, line in lines if may_tell(line[:_LONGEST_LINE])]
                room -= sum(len(line) + 20 for _, line in kept)
                if room < 0:
                    raise OSError(errno.E2BIG, "too much")
                files[path] = kept
        except OSError as error:
            if error.errno == errno.ETIMEDOUT:
                raise
            if error.errno not in ABSENT:
                unread.append(path)
    return {"files": files, "unread": unread[:100]}


def _children(fs: Filesystem, folder: str) -> list[tuple[str, bool]]:
    """Of installed packages, only where each came from. Of a repository, only its remotes."""
    name = posixpath.basename(folder)
    if name in ("site-packages", "dist-packages"):
        return [(f"{child}/direct_url.json", False) for child, _ in fs.children(folder) if child.endswith(".dist-info")]
    return [("config", False), ("FETCH_HEAD", False)] if name == ".git" else fs.children(folder)


def _text(fs: Filesystem, path: str) -> str:
    data = head(fs, path, _LARGEST_FILE + 1)
    if len(data) > _LARGEST_FILE:
        raise OSError(errno.E2BIG, "too large")
    if data[:2] in (b"\xff\xfe", b"\xfe\xff"):  # as PowerShell writes
        return data.decode("utf-16", "replace")
    return data.decode("utf-8", "replace").lstrip("\ufeff")
