"""What `gpu-stack` asks of the probe."""

from dataclasses import dataclass

from harness.checks.python.packages.queries import Overlap
from harness.model.report import Record
from harness.targets.queries import Query


class Metadata(Record):
    versions: dict[str, str]
    texts: dict[str, str] = {}
    overlaps: tuple[Overlap, ...] = ()  # of native files
    conda: dict[str, tuple[str, str]] = {}  # the version and build of each


class Library(Record):
    path: str
    real: str
    size: int
    is_mounted: bool


@dataclass(frozen=True)
class Wheels(Query[Metadata]):
    operation, returns = "gpu.stack.wheels", Metadata
    sites: tuple[str, ...]
    files: tuple[str, ...]
    prefix: str
    with_overlaps: bool = True


@dataclass(frozen=True)
class Libraries(Query[tuple[Library, ...]]):
    operation, returns = "gpu.stack.libraries", tuple[Library, ...]
    folders: tuple[str, ...]
    names: tuple[str, ...]
