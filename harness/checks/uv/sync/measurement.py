"""What the probe is asked around a sync, and what it answers."""

from dataclasses import dataclass
from typing import Literal

from harness.checks.uv.sync.keys import Verify
from harness.model.report import Record
from harness.targets.queries import Query, Read


class Share(Record):
    files: int
    bytes: int


class Shares(Record):
    hardlinked: Share
    symlinked: Share
    cloned: Share
    copied: Share
    elsewhere: Share
    dangling: Share
    generated: Share


class Mount(Record):
    id: int
    device: str
    root: str
    point: str
    type: str


class DamagedFile(Record):
    path: str
    fault: Literal["missing", "size", "hash", "incomplete"]
    recorded: int | None = None
    size: int | None = None


class DamagedWheel(Record):
    name: str
    count: int
    sample: tuple[DamagedFile, ...]


class Verified(Record):
    files: int
    damaged: tuple[DamagedWheel, ...]
    contested: tuple[str, ...]  # wheels that ship different files at one path


class Measured(Record):
    shares: Shares
    symlink_bytes: int
    cache_growth: int
    older_bytes: int  # hardlinked to files that the cache had before the sync
    reborn_bytes: int | None  # those of them that got a new inode and blocks; None if the filesystem does not say
    metacopy: bool
    cache_mount: Mount | None
    venv_mount: Mount | None
    installed: dict[str, str]
    verified: Verified | None


@dataclass(frozen=True)
class Mark(Query[tuple[str, ...]]):
    """Comes before the sync, and answers with the cache's buckets."""

    operation, returns = "uv.syncs.mark", tuple[str, ...]
    cache: str


@dataclass(frozen=True)
class Measure(Query[Measured]):
    operation, returns = "uv.syncs.measure", Measured
    venv: str
    cache: str
    prepared: bool
    verify: Verify = "none"
    exclude: tuple[str, ...] = ()


@dataclass(frozen=True)
class Release(Query[None]):
    """Removes the session's venvs now: one on a mount would outlive its container."""

    operation, returns = "process.scratch.release", None


@dataclass(frozen=True)
class ReadAsUser(Read):
    """Saves starting root's probe, for a file that uv has just read."""

    as_root = False
