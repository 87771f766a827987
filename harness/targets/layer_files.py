"""An image's files from its layers, for what no container shows of them."""

import errno
import os
import posixpath
import stat
import tarfile
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing

from harness.image.layers import OPAQUE, WHITEOUT, absolute, members, opened
from harness.probe.filesystem import Filesystem
from harness.registry.manifest import Descriptor
from harness.registry.repository import Repository
from harness.targets.docker.archive import ArchiveFilesystem

MOST_UNPACKED, MOST_ENTRIES = 8 << 30, 1_000_000


class LayerFilesystem(ArchiveFilesystem):
    """Nothing is unpacked by name: the contents of all files go into one nameless temporary file."""

    def __init__(self, keeps: Callable[[str], bool] = lambda path: True) -> None:
        """`keeps` picks the files that can be read. Of the others, only the status is known."""
        Filesystem.__init__(self)
        self._keeps = keeps
        self.deadline = float("inf")
        self._known = {}
        self._listed = {}
        self._places: dict[str, int] = {}
        self._contents = tempfile.TemporaryFile()  # noqa: SIM115
        self._entries = 0
        self._folder("/")

    def load(self, repository: Repository, layers: Iterable[Descriptor]) -> None:
        for layer in layers:
            with closing(repository.chunks(layer)) as chunks:
                self.add(chunks, layer.digest)

    def add(self, chunks: Iterator[bytes], name: str) -> None:
        with opened(chunks, f"the layer {name[:19]}") as archive:
            self._apply(archive)
        for _ in chunks:  # its digest is checked at its end
            pass
        self._contents.flush()

    def _apply(self, archive: tarfile.TarFile) -> None:
        added: set[str] = set()
        for member in members(archive):
            self._entries += 1
            size = self._contents.tell() + member.size * self._keeps(member.name)
            if max(self._entries, len(self._known)) > MOST_ENTRIES or size > MOST_UNPACKED:
                raise ValueError(f"the image has more than {MOST_ENTRIES:,} files or {MOST_UNPACKED >> 30} GiB")
            folder, name = posixpath.split(absolute(member.name))
            folder = self._folder(folder)
            if name == OPAQUE:
                for lower in list(self._listed[folder]):
                    self._remove(posixpath.join(folder, lower), added)
            elif name.startswith(WHITEOUT):
                self._remove(posixpath.join(folder, name.removeprefix(WHITEOUT)), added)
            elif name:
                self._put(path := posixpath.join(folder, name), member, archive)
                while path not in added:
                    added.add(path)
                    path = posixpath.dirname(path)

    def _put(self, path: str, member: tarfile.TarInfo, archive: tarfile.TarFile) -> None:
        if member.islnk():
            source = self._resolve(absolute(member.linkname), follow=False)
            known, place = self._look(source), self._places.get(source)
            self._remove(path, set())
            self._known[path] = known
            if place is not None:
                self._places[path] = place
        else:
            if not (member.isdir() and path in self._listed):
                self._remove(path, set())
            self._remember(path, member)
        self._listed[posixpath.dirname(path)][posixpath.basename(path)] = member.isdir()
        if member.isdir():
            self._listed.setdefault(path, {})
        elif member.isreg() and self._keeps(member.name) and (file := archive.extractfile(member)):
            self._places[path] = self._contents.tell()
            while chunk := file.read(1 << 20):
                self._contents.write(chunk)

    def _folder(self, path: str) -> str:
        """Its real path. A layer may leave out the folders of its files, or reach them through a link."""
        real = "/"
        for name in ["", *filter(None, path.split("/"))]:
            step = posixpath.join(real, name)
            if step not in self._known:
                self._known[step], self._listed[step] = (os.stat_result((stat.S_IFDIR | 0o755, *[0] * 9)), ""), {}
                if name:
                    self._listed[real][name] = True
            real = step if step in self._listed else self._resolve(step, follow=True)
            if real not in self._listed:
                raise OSError(errno.ENOTDIR, os.strerror(errno.ENOTDIR), step)
        return real

    def _remove(self, top: str, spared: set[str]) -> None:
        """A whiteout hides only what lower layers have."""
        pending = [top] if top in self._known else []
        while pending:
            path = pending.pop()
            pending += [posixpath.join(path, name) for name in self._listed.get(path, ())]
            if path not in spared and path != "/":
                self._listed.get(posixpath.dirname(path), {}).pop(posixpath.basename(path), None)
                for table in (self._known, self._listed, self._places):
                    table.pop(path, None)

    def _look(self, real: str) -> tuple[os.stat_result, str]:
        if real not in self._known:
            raise OSError(errno.ENOENT, os.strerror(errno.ENOENT), real)
        return self._known[real]

    def chunks(self, path: str, offset: int = 0) -> Iterator[bytes]:
        status = self._look(real := self._resolve(path, follow=True))[0]
        if not stat.S_ISREG(status.st_mode) or real not in self._places:
            raise OSError(errno.EINVAL, "not a regular file", path)
        for start in range(offset, status.st_size, 1 << 20):
            yield os.pread(self._contents.fileno(), min(1 << 20, status.st_size - start), self._places[real] + start)

    def walk(self) -> Iterator[tuple[str, os.stat_result]]:
        return ((path, status) for path, (status, _) in self._known.items())

    def close(self) -> None:
        self._contents.close()
