"""Opens a layer's archive as a stream, however it is compressed. Nothing is unpacked."""

import gzip
import io
import posixpath
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import zstandard

from harness.model.chunks import ChunkReader
from harness.model.errors import HarnessError

WHITEOUT, OPAQUE = ".wh.", ".wh..wh..opq"
_LONGEST_PATH = 4096
_DESCRIBE_THE_NEXT = (b"x", b"g", b"X", b"L", b"K")
_DAMAGE = (
    RecursionError,
    tarfile.TarError,
    zlib.error,
    zstandard.ZstdError,
    EOFError,
    OSError,
    ValueError,
    OverflowError,
)


@contextmanager
def opened(chunks: Iterable[bytes], what: str) -> Iterator[tarfile.TarFile]:
    raw = io.BufferedReader(ChunkReader(chunks), 1 << 20)
    try:
        plain: Any = raw
        if (magic := raw.peek(4)[:4]).startswith(b"\x1f\x8b"):
            plain = gzip.GzipFile(fileobj=raw)
        elif magic == zstandard.FRAME_HEADER:
            plain = zstandard.ZstdDecompressor().stream_reader(raw, read_across_frames=True, closefd=False)
        with tarfile.open(fileobj=plain, mode="r|", bufsize=1 << 16, tarinfo=_Header) as archive:
            yield archive
    except _DAMAGE as error:
        raise HarnessError(f"{what} cannot be read: {error}") from None


def members(archive: tarfile.TarFile) -> Iterator[tarfile.TarInfo]:
    while member := archive.next():
        archive.members.clear()  # type: ignore[attr-defined]
        if max(len(member.name), len(member.linkname)) > _LONGEST_PATH:
            raise ValueError(f"it has a path of more than {_LONGEST_PATH} characters")
        yield member


def absolute(name: str) -> str:
    return "/" + posixpath.normpath(f"/{name}").lstrip("/")


class _Header(tarfile.TarInfo):
    def _proc_member(self, archive: tarfile.TarFile) -> tarfile.TarInfo:
        if self.type in _DESCRIBE_THE_NEXT and self.size > 1 << 20:  # tarfile would read it whole
            raise ValueError("it has a header of more than 1 MiB")
        return super()._proc_member(archive)  # type: ignore[misc,no-any-return]
