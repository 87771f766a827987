"""Serves what the host needs to parse native files: where each is, and byte ranges of it."""

from __future__ import annotations

import os
import stat

from ..filesystem import ABSENT


def look(paths: tuple[str, ...]) -> list[dict[str, object] | None]:
    """What this user finds at each path. None where there is nothing."""
    folders: dict[str, str] = {}

    def resolved(path: str) -> str:
        folder, name = os.path.split(path)
        if folder not in folders:
            folders[folder] = os.path.realpath(folder)
        return os.path.join(folders[folder], name)

    found: list[dict[str, object] | None] = []
    for path in paths:
        state, size, is_link = _state(path)
        if state == "absent":
            found.append(None)
            continue
        place = real = resolved(path)
        if is_link:
            real = resolved(os.path.join(os.path.dirname(place), os.readlink(place)))
            real = os.path.realpath(real) if os.path.islink(real) else real
        found.append({"path": place, "real": real, "size": size, "state": state})
    return found


def _state(path: str) -> tuple[str, int, bool]:
    is_link = False
    try:
        status = os.lstat(path)
        is_link = stat.S_ISLNK(status.st_mode)
        status = os.stat(path) if is_link else status
    except PermissionError:
        return "denied" if is_link else "hidden", 0, is_link
    except OSError as error:
        if error.errno not in ABSENT:
            raise
        return "dangling" if is_link else "absent", 0, is_link
    if not stat.S_ISREG(status.st_mode):
        return "other", 0, is_link
    return "file" if os.access(path, os.R_OK) else "denied", status.st_size, is_link


def read(ranges: tuple[tuple[str, int, int], ...]) -> list[bytes]:
    """Each range is a path, an offset and a size."""
    pieces = []
    for path, offset, size in ranges:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
        try:
            pieces.append(os.pread(descriptor, size, offset))
        finally:
            os.close(descriptor)
    return pieces
