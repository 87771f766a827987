"""What is asked of the probe about native files. The container's user asks, as it is that user who loads them."""

from collections.abc import Sized
from dataclasses import dataclass
from typing import Literal

from pydantic import Base64Bytes

from harness.model.report import Record
from harness.targets.queries import Query, T


class Place(Record):
    path: str
    real: str
    size: int
    state: Literal["file", "dangling", "denied", "hidden", "other"]


class Package(Record):
    name: str
    site: str
    tops: tuple[str, ...]  # the files and folders in the site that hold its Python code
    files: tuple[str, ...]


class Inventoried(Record):
    packages: tuple[Package, ...]
    unreadable: tuple[str, ...]


class Habits(Record):
    opens_libraries: bool = False
    names: frozenset[str] = frozenset()
    imports: frozenset[str] = frozenset()
    of_rocm_sdk: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Inventory(Query[Inventoried]):
    operation, returns = "native.inventory.inventory", Inventoried
    sites: tuple[str, ...]


@dataclass(frozen=True)
class Matching(Query[tuple[str, ...]]):
    operation, returns = "native.inventory.matching", tuple[str, ...]
    pattern: str


@dataclass(frozen=True)
class HabitsOf(Query[Habits]):
    operation, returns = "native.inventory.habits", Habits
    site: str
    tops: tuple[str, ...]
    words: tuple[str, ...]


@dataclass(frozen=True)
class Look(Query[tuple[Place | None, ...]]):
    operation, returns = "native.ranges.look", tuple[Place | None, ...]
    paths: tuple[str, ...]

    def parse(self, value: object) -> tuple[Place | None, ...]:
        return _one_for_each(self.paths, super().parse(value))


@dataclass(frozen=True)
class Ranges(Query[tuple[bytes, ...]]):
    operation, returns = "native.ranges.read", tuple[Base64Bytes, ...]
    ranges: tuple[tuple[str, int, int], ...]  # path, offset, size

    def parse(self, value: object) -> tuple[bytes, ...]:
        return _one_for_each(self.ranges, super().parse(value))


def _one_for_each(asked: Sized, answers: tuple[T, ...]) -> tuple[T, ...]:
    if len(answers) != len(asked):
        raise ValueError
    return answers
