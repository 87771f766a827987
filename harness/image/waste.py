"""Counts the bytes that an image carries and no container sees, because a later layer hides them."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.image import layers
from harness.model.errors import HarnessError
from harness.model.units import format_duration

MOST_ENTRIES, _MOST_NAMES = 3_000_000, 500 << 20


class Entry(NamedTuple):
    path: str
    size: int
    is_folder: bool
    same_as: str | None  # the other name of a hard link


@dataclass
class Hidden:
    """What one layer hides of another. Each is a place in the image's layers, from 0."""

    written_by: int
    hidden_by: int
    size: int = 0
    files: int = 0
    largest: tuple[int, str] = (-1, "")


@dataclass(frozen=True)
class Waste:
    size: int  # of all files in all layers
    hidden: Sequence[Hidden]  # the largest first
    steps: Sequence[tuple[int, str]]  # the number and command of the build step behind each layer, not yet masked


class Lister:
    """Lists layers within one limit of time and of memory."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._deadline = seconds, time.monotonic() + seconds
        self._entries = self._names = 0

    def in_time(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            self._require_time()
            yield chunk

    def entries(self, chunks: Iterable[bytes], name: str) -> list[Entry]:
        found = []
        with layers.opened(self.in_time(chunks), f"the layer {name[:19]}") as archive:
            for member in layers.members(archive):
                self._require_time()
                self._entries += 1
                self._names += len(member.name) + len(member.linkname)
                if self._entries > MOST_ENTRIES or self._names > _MOST_NAMES:
                    raise ValueError(f"the image has more than {MOST_ENTRIES:,} files, or too long paths")
                size = max(member.size, 0) if member.isreg() else 0
                same_as = layers.absolute(member.linkname) if member.islnk() else None
                found.append(Entry(layers.absolute(member.name), size, member.isdir(), same_as))
        return found

    def _require_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise HarnessError(f"the layers were not read in {format_duration(self._seconds)}", "raise `timeout`")


@dataclass(slots=True)
class _File:
    size: int
    layer: int
    names: int = 0


_Folder = dict[str, "_Folder | _File"]


@dataclass
class _Stack:
    root: _Folder = field(default_factory=dict)
    hidden: dict[tuple[int, int], Hidden] = field(default_factory=dict)
    layer: int = 0
    folders: int = 0

    def lay(self, entries: Sequence[Entry]) -> None:
        """Whiteouts come first, since they hide only what lower layers have."""
        own = []
        for entry in entries:
            parent, _, name = entry.path.rpartition("/")
            if not name.startswith(layers.WHITEOUT):
                own.append(entry)
            elif isinstance(folder := self._find(parent), dict):
                for lower in list(folder) if name == layers.OPAQUE else [name.removeprefix(layers.WHITEOUT)]:
                    self._hide(folder.pop(lower, None), f"{parent}/{lower}")
        for entry in own:
            self._put(entry)
        self.layer += 1

    def _put(self, entry: Entry) -> None:
        parent, _, name = entry.path.rpartition("/")
        if entry.is_folder or not name:
            self._make(entry.path)
            return
        linked = self._find(entry.same_as) if entry.same_as else None
        file = linked if isinstance(linked, _File) else _File(entry.size, self.layer)
        file.names += 1
        folder = self._make(parent)
        self._hide(folder.get(name), entry.path)
        folder[name] = file

    def _find(self, path: str) -> "_Folder | _File | None":
        found: _Folder | _File | None = self.root
        for name in filter(None, path.split("/")):
            found = found.get(name) if isinstance(found, dict) else None
        return found

    def _make(self, path: str) -> _Folder:
        folder, names = self.root, [name for name in path.split("/") if name]
        for depth, name in enumerate(names, 1):
            if not isinstance(inner := folder.get(name), dict):
                self._hide(inner, "/" + "/".join(names[:depth]))
                inner = folder[name] = {}
                self.folders += 1
                if self.folders > MOST_ENTRIES:  # a layer may leave out the folders of its files
                    raise HarnessError(f"the image has more than {MOST_ENTRIES:,} folders")
            folder = inner
        return folder

    def _hide(self, top: "_Folder | _File | None", path: str) -> None:
        """A file is wasted once its last name is gone."""
        pending = [(top, path)]
        while pending:
            node, path = pending.pop()
            if isinstance(node, dict):
                pending += ((inner, f"{path}/{name}") for name, inner in node.items())
            elif node:
                node.names -= 1
                if node.size and not node.names:
                    lost = self.hidden.setdefault((node.layer, self.layer), Hidden(node.layer, self.layer))
                    lost.size, lost.files = lost.size + node.size, lost.files + 1
                    lost.largest = max(lost.largest, (node.size, path))


def waste(listed: Sequence[Sequence[Entry]], steps: Sequence[tuple[int, str]]) -> Waste:
    """Both have the lowest layer first."""
    if sum(map(len, listed)) > MOST_ENTRIES:  # one layer may be used many times
        raise HarnessError(f"the image has more than {MOST_ENTRIES:,} files")
    stack = _Stack()
    for entries in listed:
        stack.lay(entries)
    hidden = sorted(stack.hidden.values(), key=lambda each: -each.size)
    return Waste(sum(entry.size for entries in listed for entry in entries), hidden, steps)
