"""The runner's processes, as far as /proc shows them to this user."""

import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import TypeVar

from harness.doctor.cache import Inode
from harness.probe.filesystem import LIVE, head

T = TypeVar("T")

_MOST_BYTES = 32 << 20
_MOST_LINKS = 40
_MAPPING = re.compile(r"^\S+ \S+ \S+ (\w+):(\w+) (\d+) +(/.*)$", re.MULTILINE)


@dataclass(frozen=True)
class Process:
    """Its paths are as it sees them, perhaps in a container of its own."""

    pid: int
    parent: int
    name: str
    argv: tuple[str, ...]
    is_inspected: bool  # another user's process shows only the above
    env: Mapping[str, str]
    cwd: str
    held: Mapping[Inode, str]  # what it runs, maps, has open or stands in

    def __str__(self) -> str:
        return f"{self.name} (pid {self.pid})"  # never its arguments, which may hold a secret

    def locate(self, path: str) -> str:
        """A path by which we reach the same file. The kernel would follow an absolute link from our root."""
        root = f"/proc/{self.pid}/root" if self.is_inspected else ""
        reached, ahead, links = "/", os.path.join(self.cwd, path).split("/"), 0
        while ahead:
            step = os.path.normpath(os.path.join(reached, ahead.pop(0)))
            if links < _MOST_LINKS and (target := _or(lambda: os.readlink(root + step), "")):  # noqa: B023
                reached, ahead, links = "/" if target.startswith("/") else reached, target.split("/") + ahead, links + 1
            else:
                reached = step
        return root + reached


def running() -> Iterator[Process]:
    for name in os.listdir("/proc"):
        if name.isdigit():
            with suppress(FileNotFoundError, ProcessLookupError):  # it has ended
                if process := _read(int(name)):
                    yield process


def inode_of(path: str) -> Inode | None:
    status = _or(lambda: os.stat(path), None)
    return (status.st_dev, status.st_ino) if status else None


def _read(pid: int) -> Process | None:
    folder = f"/proc/{pid}"
    try:
        argv, status = _text(f"{folder}/cmdline").rstrip("\0"), _text(f"{folder}/stat")
    except PermissionError:  # /proc is mounted with hidepid
        return Process(pid, 0, "?", (), False, {}, "/", {})
    if not argv or not status:  # a kernel thread, or a zombie
        return None
    name, _, rest = status.partition("(")[2].rpartition(")")
    known = pid, int(rest.split()[1]), name, tuple(argv.split("\0"))
    try:
        variables = (item.partition("=") for item in _text(f"{folder}/environ").split("\0"))
        env = {key: value for key, _, value in variables}
        return Process(*known, True, env, os.readlink(f"{folder}/cwd"), _held(folder))
    except PermissionError:
        return Process(*known, False, {}, "/", {})


def _held(folder: str) -> dict[Inode, str]:
    held = {
        (os.makedev(int(major, 16), int(minor, 16)), int(number)): path
        for major, minor, number, path in _MAPPING.findall(_text(f"{folder}/maps"))
    }
    for name in ("exe", "cwd", *(f"fd/{number}" for number in os.listdir(f"{folder}/fd"))):
        with suppress(OSError):  # closed since
            if (path := os.readlink(f"{folder}/{name}")).startswith("/") and (inode := inode_of(f"{folder}/{name}")):
                held[inode] = path
    return held


def _text(path: str) -> str:
    return os.fsdecode(head(LIVE, path, _MOST_BYTES))


def _or(look: Callable[[], T], otherwise: T) -> T:
    try:
        return look()
    except OSError:
        return otherwise
