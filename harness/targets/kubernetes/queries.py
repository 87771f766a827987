"""What only a pod's probe is asked."""

from dataclasses import dataclass

from harness.model.report import Record
from harness.targets.answers import Identity
from harness.targets.kubernetes.differences import Copied
from harness.targets.queries import Query


class Settled(Record):
    identity: Identity
    refused: dict[str, str]  # ulimits
    still_connected: str | None  # why the network could not be taken away


@dataclass(frozen=True)
class Settle(Query[Settled]):
    operation, returns = "pod.setup.settle", Settled
    env: tuple[tuple[str, str], ...]
    ulimits: tuple[tuple[str, int, int], ...]
    isolate: bool


@dataclass(frozen=True)
class Place(Query[None]):
    operation, returns = "pod.setup.place", None
    entries: tuple[Copied, ...]


@dataclass(frozen=True)
class HandOver(Query[None]):
    operation, returns = "pod.setup.hand_over", None
    argv: tuple[str, ...]


@dataclass(frozen=True)
class Leave(Query[None]):
    operation, returns = "pod.setup.leave", None


@dataclass(frozen=True)
class Alive(Query[None]):
    operation, returns = "pod.setup.alive", None
