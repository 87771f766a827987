"""What the container's user is, and has: a name, groups, folders to write in, shared memory."""

from __future__ import annotations

import os

from ..filesystem import LIVE


def describe() -> dict[str, object]:
    gids = sorted({os.getegid(), *os.getgroups()})
    return {"groups": [(gid, LIVE.group_name(gid)) for gid in gids]}


def unwritable(folders: tuple[str, ...]) -> list[str]:
    """Those in which this user could make no file, even by making the folder first. Nothing is written."""
    return [folder for folder in folders if not _can_write(os.path.abspath(folder))]


def _can_write(path: str) -> bool:
    while not os.path.lexists(path) and path != "/":
        path = os.path.dirname(path)
    return os.path.isdir(path) and os.access(path, os.W_OK | os.X_OK)


def capacity(folder: str) -> int | None:
    """The size of its filesystem. A tmpfs with no limit says 0."""
    if not os.path.isdir(folder):
        return None
    found = os.statvfs(folder)
    return found.f_blocks * found.f_frsize
