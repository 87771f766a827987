"""What `packages` asks of the probe."""

from dataclasses import dataclass

from harness.model.report import Record
from harness.targets.queries import Query


class Overlap(Record):
    """A file that several distributions install, each with other bytes."""

    path: str
    claimed_by: tuple[str, ...]
    written_by: str | None


class Command(Record):
    name: str
    module: str
    function: str


@dataclass(frozen=True)
class Overlaps(Query[tuple[Overlap, ...]]):
    operation, returns = "python.packages.overlaps", tuple[Overlap, ...]
    sites: tuple[str, ...]


@dataclass(frozen=True)
class Commands(Query[tuple[Command, ...]]):
    operation, returns = "python.packages.commands", tuple[Command, ...]
    site: str
    name: str


@dataclass(frozen=True)
class Plugins(Query[tuple[str, ...]]):
    operation, returns = "python.packages.plugins", tuple[str, ...]
    site: str
    name: str
    module: str
