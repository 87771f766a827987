"""How a venv's files relate to a uv cache, told from inodes and blocks and never from uv's settings."""

from __future__ import annotations

import os
import re
import stat

from ..filesystem import names_or_empty
from . import file_list, inodes

KINDS = (
    "hardlinked",  # the same inode as a file in the cache
    "symlinked",  # a link to a file in the cache
    "cloned",  # its own inode on the cache's blocks
    "copied",
    "elsewhere",  # linked, but not into this cache
    "dangling",
    "generated",  # never in a cache: scripts, bytecode, the installer's notes
)
_GENERATED = re.compile(
    r"(?:bin/)?[^/]+$|.*/(?:__pycache__/[^/]+|site-packages/_virtualenv\.(?:py|pth)"
    r"|[^/]+\.dist-info/(?:RECORD|INSTALLER|REQUESTED|direct_url\.json|uv_\w+\.json))$"
)
_METADATA = re.compile(r"/site-packages/([^/]+\.dist-info)/RECORD$")
_ASKED_FIRST = 16


def relate(venv: str, cache: str) -> dict[str, dict[str, int]]:
    """For each of KINDS, its `files` and their `bytes`. Raises OSError if the venv cannot be read."""
    files = file_list.take(venv)
    return totals(files, classify(venv, files, cache))


def totals(files: dict[str, file_list.File], kinds: dict[str, list[str]]) -> dict[str, dict[str, int]]:
    def size(path: str) -> int:
        file = files[path]
        return (file.content or file.own).st_size

    sums = {kind: {"files": len(paths), "bytes": sum(map(size, paths))} for kind, paths in kinds.items()}
    sums["generated"]["bytes"] = sum(files[path].own.st_size for path in kinds["generated"])  # not bin/python's target
    sums["dangling"]["bytes"] = 0
    return sums


def classify(venv: str, files: dict[str, file_list.File], cache: str) -> dict[str, list[str]]:
    """The paths of each of KINDS."""
    kinds: dict[str, list[str]] = {kind: [] for kind in KINDS}
    originals = _Originals(cache, files)
    for path, file in files.items():
        if file.home is not None:
            kind = "dangling" if file.content is None else "symlinked" if originals.holds(file.home) else "elsewhere"
        elif file.own.st_nlink > 1:
            kind = "hardlinked" if originals.has_inode(file.own) else "elsewhere"
        else:
            kind = "copied"
        if kind not in ("hardlinked", "symlinked") and _GENERATED.match(path):
            kind = "generated"
        kinds[kind].append(path)
    blocks = shared_blocks(venv, files, kinds["copied"])
    clones = {path for path, block in blocks.items() if originals.has_block(files[path].own.st_size, block)}
    kinds["cloned"] = [path for path in kinds["copied"] if path in clones]
    kinds["copied"] = [path for path in kinds["copied"] if path not in clones]
    return kinds


def shared_blocks(venv: str, files: dict[str, file_list.File], paths: list[str]) -> dict[str, int]:
    """Those of `paths` that share their blocks. Most filesystems cannot, which the largest files soon show."""
    largest = sorted(paths, key=lambda path: -files[path].own.st_size)
    blocks: dict[str, int] = {}
    for index, path in enumerate(largest):
        status = files[path].own
        if not status.st_size or (index == _ASKED_FIRST and not blocks):
            break
        block = stat.S_ISREG(status.st_mode) and inodes.shared_block(os.path.join(venv, path))
        if block:
            blocks[path] = block
    return blocks


def archives(cache: str) -> list[str]:
    """The folders that each hold one unpacked wheel."""
    buckets = [os.path.join(cache, name) for name in names_or_empty(cache) if name.startswith("archive-v")]
    return [os.path.join(bucket, name) for bucket in buckets for name in names_or_empty(bucket)]


def archives_of(cache: str, files: dict[str, file_list.File]) -> list[str]:
    """Only those of the venv's own wheels: a runner's cache may hold thousands of others."""
    matches = (_METADATA.search(path) for path in files if path.endswith("/RECORD"))
    wanted = {match.group(1) for match in matches if match}
    return [folder for folder in archives(cache) if not wanted.isdisjoint(names_or_empty(folder))]


class _Originals:
    """The cache's side of each link, read only when a file needs it."""

    def __init__(self, cache: str, files: dict[str, file_list.File]) -> None:
        self._cache, self._files = cache, files
        self._roots = (os.path.join(os.path.abspath(cache), ""), os.path.join(os.path.realpath(cache), ""))
        self._inodes: set[tuple[int, int]] | None = None
        self._by_size: dict[int, list[str]] = {}
        self._blocks: dict[int, set[int | None]] = {}
        self._homes: dict[str, bool] = {}

    def holds(self, folder: str) -> bool:
        if folder not in self._homes:
            as_written = os.path.join(os.path.normpath(folder), "").startswith(self._roots)
            self._homes[folder] = as_written or os.path.join(os.path.realpath(folder), "").startswith(self._roots)
        return self._homes[folder]

    def has_inode(self, status: os.stat_result) -> bool:
        return (status.st_dev, status.st_ino) in self._read()

    def has_block(self, size: int, block: int) -> bool:
        """A shared block alone proves nothing: a snapshot shares them all."""
        self._read()
        if size not in self._blocks:
            self._blocks[size] = {inodes.shared_block(path) for path in self._by_size.get(size, ())}
        return block in self._blocks[size]

    def _read(self) -> set[tuple[int, int]]:
        if self._inodes is None:
            self._inodes = set()
            for folder in archives_of(self._cache, self._files):
                for path, file in file_list.take(folder).items():
                    if stat.S_ISREG(file.own.st_mode):
                        self._inodes.add((file.own.st_dev, file.own.st_ino))
                        self._by_size.setdefault(file.own.st_size, []).append(os.path.join(folder, path))
        return self._inodes
