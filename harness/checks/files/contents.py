"""Reads whole files from the target, and compares them with a file on the host."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from harness.model.errors import HarnessError, InputError
from harness.model.report import Finding
from harness.model.units import count, format_size
from harness.targets.answers import Entry
from harness.targets.protocol import Session
from harness.targets.queries import Read

LARGEST = 32 << 20
_COMPARED_BYTES = 8 << 20
_SMALL = 256 << 10
_MOST_BATCHED = 32 << 20  # a session keeps what it has prefetched


def small_read(path: str) -> Read:
    return Read(path, _SMALL)


def prefetch(session: Session, entries: Sequence[Entry]) -> None:
    reads, size = [], 0
    for entry in entries:
        if entry.type == "file" and entry.size < _SMALL and (size := size + entry.size) < _MOST_BATCHED:
            reads.append(small_read(entry.path))
    session.prefetch(reads)


def text_of(session: Session, entry: Entry) -> str:
    data = session.ask(small_read(entry.path)) if entry.size < _SMALL else None
    if entry.size <= LARGEST and (data is None or len(data) == _SMALL):  # the kernel's files have no size
        data = session.ask(Read(entry.path, LARGEST + 1))
    if max(entry.size, len(data or b"")) > LARGEST:
        message = f"could not tell: {entry.path} is over the limit of {LARGEST >> 20} MiB for patterns"
        raise HarnessError(message, "use `contains` or `not_contains`, which take a file of any size")
    if data is None:
        raise HarnessError(f"could not tell: {entry.path} went away while it was read")
    return data.decode("utf-8", "replace")


def hash_of(path: Path) -> str:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"`same_as` cannot read {path}: {error.strerror}") from None


def difference(session: Session, entry: Entry, source: Path, source_digest: str) -> Finding:
    """Says where the two part, and never what they say there: either may hold a secret."""
    inside = session.ask(Read(entry.path, _COMPARED_BYTES)) or b""
    with source.open("rb") as file:
        outside = file.read(_COMPARED_BYTES)
    pairs = enumerate(zip(inside, outside, strict=False))
    first = next((index for index, (a, b) in pairs if a != b), min(len(inside), len(outside)))
    line = inside.count(b"\n", 0, first) + 1
    place = f"first at byte {first + 1}, line {line}" if inside != outside else f"after {format_size(first)}"
    if inside != outside and inside.replace(b"\r\n", b"\n") == outside.replace(b"\r\n", b"\n"):
        place = "only in line ends (CRLF)"
    return Finding(
        code="file.content",
        subject=entry.path,
        summary=f"{entry.path} differs from {source.name} on the host, {place}",
        expected=f"the bytes of {source}: {count(source.stat().st_size, 'byte')}, sha256 {source_digest}",
        found=f"{count(entry.size, 'byte')}, sha256 {entry.sha256}",
        fix="rebuild the image from this source, and let no step rewrite the file (uv sync needs --frozen)",
    )
