"""What is asked of the probe about the container's user."""

from dataclasses import dataclass

from harness.model.report import Record
from harness.targets.queries import Query


class Membership(Record):
    groups: tuple[tuple[int, str | None], ...]  # each gid, and its name in the image


@dataclass(frozen=True)
class Groups(Query[Membership]):
    operation, returns = "process.account.describe", Membership


@dataclass(frozen=True)
class Unwritable(Query[tuple[str, ...]]):
    operation, returns = "process.account.unwritable", tuple[str, ...]
    folders: tuple[str, ...]


@dataclass(frozen=True)
class Capacity(Query[int | None]):
    operation, returns = "process.account.capacity", int | None
    folder: str
