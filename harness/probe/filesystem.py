"""The few operations that file facts are made from.

The host subclasses `Filesystem` over the engine's archive API, for images with no Python.
"""

from __future__ import annotations

import errno
import grp
import os
import pwd
import stat

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

KERNEL_FOLDERS = frozenset({"/proc", "/sys", "/dev"})
ABSENT = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.ENAMETOOLONG)


class Filesystem:
    def __init__(self) -> None:
        self._names: dict[tuple[str, int], str | None] = {}

    def lstat(self, path: str) -> os.stat_result:
        return os.lstat(path)

    def stat(self, path: str) -> os.stat_result:
        return os.stat(path)

    def readlink(self, path: str) -> str:
        return os.readlink(path)

    def children(self, path: str) -> list[tuple[str, bool]]:
        """Each name in a folder, and whether it is itself a folder (not a link to one)."""
        with os.scandir(path) as entries:
            return sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in entries)

    def statuses(self, path: str) -> list[tuple[str, os.stat_result]]:
        """Each name in a folder with its lstat. Through a descriptor, so that the path is resolved only once."""
        folder = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            return [(name, os.lstat(name, dir_fd=folder)) for name in sorted(os.listdir(folder))]
        except OSError as error:
            error.filename = f"{path}/{error.filename}" if isinstance(error.filename, str) else path
            raise
        finally:
            os.close(folder)

    def chunks(self, path: str, offset: int = 0) -> Iterator[bytes]:
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # opening a FIFO must not block
        try:
            if not stat.S_ISREG(os.fstat(descriptor).st_mode):
                raise OSError(errno.EINVAL, "not a regular file", path)
            if offset:
                os.lseek(descriptor, offset, os.SEEK_SET)
            yield from iter(lambda: os.read(descriptor, 1 << 20), b"")
        finally:
            os.close(descriptor)

    def user_name(self, uid: int) -> str | None:
        return self._name("user", uid)

    def group_name(self, gid: int) -> str | None:
        return self._name("group", gid)

    def number_of(self, table: str, name: str) -> int | None:
        try:
            return pwd.getpwnam(name).pw_uid if table == "user" else grp.getgrnam(name).gr_gid
        except KeyError:
            return None

    def name_of(self, table: str, number: int) -> str | None:
        try:
            return pwd.getpwuid(number).pw_name if table == "user" else grp.getgrgid(number).gr_name
        except KeyError:
            return None

    def forget_names(self) -> None:
        self._names.clear()

    def _name(self, table: str, number: int) -> str | None:
        if (table, number) not in self._names:
            self._names[table, number] = self.name_of(table, number)
        return self._names[table, number]


def if_present(fs: Filesystem, path: str, follow: bool = False) -> os.stat_result | None:
    """None only when nothing is there. A denied look raises: it never counts as absent."""
    try:
        return fs.stat(path) if follow else fs.lstat(path)
    except OSError as error:
        if error.errno in ABSENT:
            return None
        raise


def head(fs: Filesystem, path: str, size: int, offset: int = 0) -> bytes:
    data = bytearray()
    for chunk in fs.chunks(path, offset):
        data += chunk
        if len(data) >= size:
            break
    return bytes(data[:size])


def text_or_empty(path: str, size: int = 1 << 16) -> str:
    """For files whose absence only means that there is nothing to tell."""
    try:
        return head(LIVE, path, size).decode("utf-8", "replace")
    except OSError:
        return ""


def names_or_empty(path: str) -> list[str]:
    try:
        return sorted(os.listdir(path))
    except OSError:
        return []


LIVE = Filesystem()
