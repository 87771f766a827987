"""What the probe is asked to do on the devices, and what it tells of that."""

from dataclasses import dataclass
from typing import Literal

from harness.checks.gpu.compute.keys import Framework
from harness.model.report import Record
from harness.model.units import format_status
from harness.targets.queries import Env, Query

Vendor = Literal["cuda", "rocm"]

Matrix = tuple[tuple[int, ...], ...]


class Failure(Record):
    kind: Literal["absent", "unloadable", "symbol", "code", "unknown target"]
    call: str
    code: int | None = None
    text: str = ""


class Mount(Record):
    point: str
    source: str
    type: str


class Device(Record):
    index: int
    name: str | None = None
    architecture: str | None = None
    memory: int | None = None
    uuid: str | None = None
    place: str | None = None  # where a framework says that its result is
    values: tuple[float | None, ...] | None = None
    failure: Failure | None = None
    exception: str | None = None  # this and `status` are of a collective's rank
    status: int | None = None

    @property
    def label(self) -> str:
        return f"GPU {self.index}" + (f" ({self.name or self.architecture})" if self.architecture else "")


class Told(Record):
    start_error: str | None = None
    doing: str | None = None  # the last thing that it began
    on: int | None = None
    finished: bool = False
    python_version: str | None = None
    library: str | None = None
    library_mount: Mount | None = None
    off_the_path: str | None = None
    version: str | None = None
    built_for: str | None = None
    devices: tuple[Device, ...] = ()
    failure: Failure | None = None
    exception: str | None = None
    status: int | None = None
    timed_out: bool = False
    out_of_memory: bool = False
    seconds: float = 0
    log: str = ""

    @property
    def ending(self) -> str:
        return "no end" if self.status is None else format_status(self.status)


@dataclass(frozen=True)
class Exercise(Query[Told]):
    operation, returns, keeps_its_own_time = "gpu.devices.exercise", Told, True
    program: str
    python: str
    env: Env


@dataclass(frozen=True)
class RunKernel(Exercise):
    accelerator: Vendor
    words: tuple[int, ...]
    factor: int

    def expected(self, device: int) -> list[int]:
        return [(word * (self.factor + device) + place) % 2**32 for place, word in enumerate(self.words)]


@dataclass(frozen=True)
class RunFramework(Exercise):
    framework: Framework
    accelerator: Vendor
    count: int
    matrix: Matrix

    def expected(self, device: int) -> list[int]:
        rows, columns = self.matrix, list(zip(*self.matrix, strict=True))
        return [
            sum(a * b for a, b in zip(row, column, strict=True)) + own
            for row in rows
            for column, own in zip(columns, row, strict=True)
        ]


@dataclass(frozen=True)
class RunCollective(Exercise):
    count: int
    vector: tuple[int, ...]
    meeting_place: str

    def expected(self, device: int) -> list[int]:
        return [value * sum(range(1, self.count + 1)) for value in self.vector]
