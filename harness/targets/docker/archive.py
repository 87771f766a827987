"""An image's files through the engine's archive API, for when nothing can run in it."""

import errno
import io
import os
import posixpath
import stat
import tarfile
import time
from collections.abc import Iterator
from contextlib import contextmanager

import docker.errors

from harness.image.engine import Engine, explained, retrying
from harness.probe.filesystem import Filesystem, head

_MAX_ENTRIES = 2_000_000
_MAX_LINKS = 40
_UNCOMPRESSED = {"Accept-Encoding": "identity"}
_FORMATS = {
    tarfile.DIRTYPE: stat.S_IFDIR,
    tarfile.SYMTYPE: stat.S_IFLNK,
    tarfile.FIFOTYPE: stat.S_IFIFO,
    tarfile.CHRTYPE: stat.S_IFCHR,
    tarfile.BLKTYPE: stat.S_IFBLK,
}


def _error(number: int, path: str) -> OSError:
    return OSError(number, os.strerror(number), path)


class ArchiveFilesystem(Filesystem):
    def __init__(self, engine: Engine, container: str) -> None:
        super().__init__()
        self.deadline = float("inf")
        self._engine = engine
        self._container = container
        self._known: dict[str, tuple[os.stat_result, str]] = {}  # by real path: status and link target
        self._listed: dict[str, dict[str, bool]] = {}

    def lstat(self, path: str) -> os.stat_result:
        return self._look(self._resolve(path, follow=False))[0]

    def stat(self, path: str) -> os.stat_result:
        return self._look(self._resolve(path, follow=True))[0]

    def readlink(self, path: str) -> str:
        return self._look(self._resolve(path, follow=False))[1]

    def children(self, path: str) -> list[tuple[str, bool]]:
        real = self._resolve(path, follow=True)
        if not stat.S_ISDIR(self._look(real)[0].st_mode):
            raise _error(errno.ENOTDIR, path)
        if real not in self._listed:
            self._index(real)
        return sorted(self._listed[real].items())

    def statuses(self, path: str) -> list[tuple[str, os.stat_result]]:
        return [(name, self.lstat(posixpath.join(path, name))) for name, _ in self.children(path)]

    def chunks(self, path: str, offset: int = 0) -> Iterator[bytes]:
        with self._archive(self._resolve(path, follow=True)) as archive:
            member = archive.next()
            file = archive.extractfile(member) if member and member.isreg() else None
            if file is None:
                raise OSError(errno.EINVAL, "not a regular file", path)
            while chunk := file.read(1 << 20):
                self._keep_time()
                if offset < len(chunk):
                    yield chunk[offset:]
                offset = max(0, offset - len(chunk))

    def number_of(self, table: str, name: str) -> int | None:
        return next((number for known, number in self.accounts(table) if known == name), None)

    def name_of(self, table: str, number: int) -> str | None:
        return next((name for name, known in self.accounts(table) if known == number), None)

    def accounts(self, table: str) -> list[tuple[str, int]]:
        try:
            text = head(self, "/etc/passwd" if table == "user" else "/etc/group", 4 << 20).decode(errors="replace")
        except FileNotFoundError:
            return []
        rows = (line.split(":") for line in text.splitlines())
        return [(row[0], int(row[2])) for row in rows if len(row) > 2 and row[2].isascii() and row[2].isdigit()]

    def _resolve(self, path: str, follow: bool) -> str:
        real, links = "/", 0
        pending = [part for part in reversed(path.split("/")) if part not in ("", ".")]
        while pending:
            step = posixpath.normpath(posixpath.join(real, pending.pop()))
            status, target = self._look(step)
            if stat.S_ISLNK(status.st_mode) and (pending or follow):
                if (links := links + 1) > _MAX_LINKS:
                    raise _error(errno.ELOOP, path)
                real = "/" if target.startswith("/") else real
                pending += [part for part in reversed(target.split("/")) if part not in ("", ".")]
            elif pending and not stat.S_ISDIR(status.st_mode):
                raise _error(errno.ENOTDIR, path)
            else:
                real = step
        return real

    def _look(self, real: str) -> tuple[os.stat_result, str]:
        if real not in self._known:
            if posixpath.dirname(real) in self._listed:
                raise _error(errno.ENOENT, real)
            with self._archive(real) as archive:
                if member := archive.next():
                    self._remember(real, member)
        if real not in self._known:
            raise _error(errno.ENOENT, real)
        return self._known[real]

    def _index(self, top: str) -> None:
        """The engine can list a folder only by sending all that is in it, so the whole tree is kept."""
        listed: dict[str, dict[str, bool]] = {top: {}}

        def path_of(name: str) -> str:
            return posixpath.normpath(posixpath.join(posixpath.dirname(top), name.lstrip("/")))

        with self._archive(top) as archive:
            while member := archive.next():
                archive.members.clear()  # type: ignore[attr-defined]
                self._keep_time()
                if len(self._known) > _MAX_ENTRIES:
                    raise OSError(errno.E2BIG, f"more than the limit of {_MAX_ENTRIES:,} files", top)
                if (path := path_of(member.name)) == top:
                    continue
                self._remember(path, member)
                if member.islnk():
                    self._known[path] = self._known.get(path_of(member.linkname), self._known[path])
                listed.setdefault(posixpath.dirname(path), {})[posixpath.basename(path)] = member.isdir()
                if member.isdir():
                    listed.setdefault(path, {})
        self._listed.update(listed)

    def _remember(self, path: str, member: tarfile.TarInfo) -> None:
        mode = _FORMATS.get(member.type, stat.S_IFREG) | stat.S_IMODE(member.mode)
        size = len(member.linkname.encode(errors="replace")) if member.issym() else member.size
        self._known[path] = (
            os.stat_result((mode, 0, 0, 1, member.uid, member.gid, size, 0, 0, 0)),
            member.linkname,
        )

    def _keep_time(self) -> None:
        if time.monotonic() > self.deadline:
            raise OSError(errno.ETIMEDOUT, "the engine's archive took longer than the check's `timeout`")

    @contextmanager
    def _archive(self, path: str) -> Iterator[tarfile.TarFile]:
        # The SDK's get_archive cannot be closed early, and the engine holds the container until it is.
        api = self._engine.api
        url = f"{api.base_url}/v{api.api_version}/containers/{self._container}/archive"

        def request() -> io.RawIOBase | None:
            response = api.get(url, params={"path": path}, headers=_UNCOMPRESSED, stream=True, timeout=api.timeout)
            if response.ok:
                return response.raw  # type: ignore[return-value]
            if response.status_code != 404:
                raise docker.errors.APIError("", response, response.text)
            api.inspect_container(self._container)  # raises if it is the container that is missing
            return None

        with explained(f"read {path}"):
            body = retrying(request)
        if body is None:
            raise _error(errno.ENOENT, path)
        with body, tarfile.open(fileobj=body, mode="r|", bufsize=1 << 16) as archive:
            yield archive
