"""Every file below a folder, with its status and that of what it links to, in as few lookups as can be.

On FUSE each part of a path is a round trip to a daemon, so names are looked up from their open folder.
"""

from __future__ import annotations

import os
import stat

from ..filesystem import ABSENT

_HANDLE = os.O_DIRECTORY | getattr(os, "O_PATH", os.O_RDONLY)


class File:
    __slots__ = ("content", "home", "own")

    def __init__(self, own: os.stat_result, content: os.stat_result | None, home: str | None = None) -> None:
        self.own = own
        self.content = content  # of the file that a read would reach; None if the link dangles
        self.home = home  # for a symlink, the folder that it points into


class _Trail:
    """Keeps each folder on the way to the last one open, since the next is usually its neighbour."""

    def __init__(self) -> None:
        self._names: list[str] = []
        self._descriptors = [os.open("/", _HANDLE)]

    def to(self, path: str) -> int:
        """A descriptor to look names up from, good until the next call. `path` is absolute."""
        names = [name for name in path.split("/") if name]
        while self._names != names[: len(self._names)]:
            self._names.pop()
            os.close(self._descriptors.pop())
        for name in names[len(self._names) :]:
            self._descriptors.append(os.open(name, _HANDLE, dir_fd=self._descriptors[-1]))
            self._names.append(name)
        return self._descriptors[-1]

    def close(self) -> None:
        while self._descriptors:
            os.close(self._descriptors.pop())


def take(top: str) -> dict[str, File]:
    """By path below `top`. Links to folders are not entered, and a denied folder raises."""
    files: dict[str, File] = {}
    pending, folder = [""], top
    here, there = _Trail(), _Trail()
    try:
        while pending:
            prefix = pending.pop()
            folder = os.path.join(os.getcwd() if top[:1] != "/" else "", top, prefix)
            descriptor = here.to(folder)
            links = {}
            for name in _names(descriptor):
                status = _status(name, descriptor, follow=False)
                if status is None:
                    continue
                if stat.S_ISDIR(status.st_mode):
                    pending.append(f"{prefix}{name}/")
                elif stat.S_ISLNK(status.st_mode):
                    links[name] = status
                else:
                    files[prefix + name] = File(status, status)
            for name, file in _followed(folder, descriptor, links, there).items():
                files[prefix + name] = file
    except OSError as error:
        raise OSError(error.errno, error.strerror, folder.rstrip("/")) from None
    finally:
        here.close()
        there.close()
    return files


def _names(folder: int) -> list[str]:
    descriptor = os.open(".", os.O_RDONLY, dir_fd=folder)
    try:
        return os.listdir(descriptor)
    finally:
        os.close(descriptor)


def _followed(folder: str, descriptor: int, links: dict[str, os.stat_result], trail: _Trail) -> dict[str, File]:
    """uv points a folder's links at the same names in one folder of its cache, so one readlink serves most.

    A link's size is the length of its target. Any link that does not fit the pattern is followed for itself.
    """
    files = {}
    home, beside, stem = "", -1, -1
    for name, own in links.items():
        length = len(name if name.isascii() else os.fsencode(name))
        content = _status(name, beside) if beside >= 0 and own.st_size == stem + length else None
        if content is None:
            home, last = os.path.split(os.path.join(folder, os.readlink(name, dir_fd=descriptor)))
            stem = own.st_size - length
            try:
                beside = trail.to(home) if last == name else -1
            except OSError:
                beside = -1
            content = _status(name, beside if beside >= 0 else descriptor)
        files[name] = File(own, content, home)
    return files


def _status(name: str, folder: int, follow: bool = True) -> os.stat_result | None:
    try:
        return os.stat(name, dir_fd=folder, follow_symlinks=follow)
    except OSError as error:
        if error.errno in ABSENT:
            return None
        raise
