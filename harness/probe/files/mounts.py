"""Which mount a path is on. Linux refuses a hardlink between two mounts, even of one filesystem."""

from __future__ import annotations

import os
import re

from ..filesystem import text_or_empty

_ESCAPE = re.compile(r"\\([0-3][0-7]{2})")
_LINE = re.compile(r"([0-9]{1,20}) \d+ (\d+:\d+) (\S+) (\S+) (\S+)(?: \S+)*? - (\S+) (\S*) (.*)", re.ASCII)
_LIMIT = 16 << 20


class Mount:
    """One line of mountinfo. `vars()` of it can be sent to the host."""

    def __init__(self, id: int, device: str, root: str, point: str, type: str, source: str, options: str) -> None:
        self.id = id
        self.device = device  # major:minor, which two mounts of one filesystem share
        self.root = root  # the folder of that filesystem that is shown; not "/" for a bind mount
        self.point = point
        self.type = type
        self.source = source
        self.options = options  # the mount's own, then the filesystem's


def parse(text: str) -> list[Mount]:
    """Lines that are not mountinfo's are left out."""
    mounts = []
    for line in text.split("\n"):
        match = _LINE.fullmatch(line)
        if match:
            number, device, root, point, own, kind, source, shared = map(_unescaped, match.groups())
            mounts.append(Mount(int(number), device, root, point, kind, source, f"{own},{shared}"))
    return mounts


def current() -> list[Mount]:
    """Empty where there is no /proc."""
    return parse(text_or_empty("/proc/self/mountinfo", _LIMIT))


def mount_of(path: str, mounts: list[Mount] | None = None) -> Mount | None:
    """The mount that holds `path`, or would hold it once made. Symlinks are followed."""
    mounts = current() if mounts is None else mounts
    path = os.path.realpath(path)
    while not os.path.exists(path) and path != "/":
        path = os.path.dirname(path)
    number = _mount_id(path)
    return next((mount for mount in mounts if mount.id == number), None) or covering(path, mounts)


def covering(path: str, mounts: list[Mount]) -> Mount | None:
    """By name alone: the deepest mount above a resolved path, and of two at one point the later."""
    above = [mount for mount in mounts if (path + "/").startswith(mount.point.rstrip("/") + "/")]
    return max(reversed(above), key=lambda mount: len(mount.point), default=None)


def _mount_id(path: str) -> int | None:
    """The kernel's own answer, which is right even where one mount hides another."""
    try:
        descriptor = os.open(path, os.O_PATH)
    except (OSError, AttributeError):  # only Linux has O_PATH
        return None
    try:
        found = re.search(r"^mnt_id:\s*(\d+)", text_or_empty(f"/proc/self/fdinfo/{descriptor}"), re.MULTILINE)
    finally:
        os.close(descriptor)
    return int(found.group(1)) if found else None


def _unescaped(field: str) -> str:
    return _ESCAPE.sub(lambda match: chr(int(match.group(1), 8)), field)
