"""The record of a run. Every other output is a view of it."""

from datetime import date
from enum import StrEnum
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

Accelerator = Literal["cuda", "rocm", "none"]
PART = "::"  # between the id of a check and the name of one of its parts, such as a test of a suite


class Status(StrEnum):
    PASSED = "passed"
    FAILED = "failed"
    WARNED = "warned"
    SKIPPED = "skipped"
    ERROR = "error"


class Verdict(StrEnum):
    QUALIFIED = "qualified"
    REJECTED = "rejected"
    ERROR = "error"
    INCOMPLETE = "incomplete"

    @property
    def exit_code(self) -> int:
        return {"qualified": 0, "rejected": 1, "error": 2, "incomplete": 3}[self.value]


class Record(BaseModel):
    """Unknown fields are ignored, so that a report from a later release still opens."""

    model_config = ConfigDict(frozen=True, extra="ignore", populate_by_name=True, defer_build=True)


class Subject(Record):
    reference: str | None = None
    id: str | None = None
    config_digest: str | None = None
    repository: str | None = None
    digest: str | None = None
    manifest_digest: str | None = None
    platform: str | None = None
    size: int | None = None  # in bytes, as the engine counts it

    @property
    def is_from_containerd_store(self) -> bool:
        """That store's ID is the image's digest. It counts `size` compressed, and layers in disk blocks."""
        return self.id is not None and self.id == self.digest != self.config_digest

    @property
    def in_registry(self) -> str | None:
        """As repository@digest. In the containerd image store, an image that no registry has still has a digest."""
        return f"{self.repository}@{self.digest}" if self.repository and self.digest else None


class Layer(Record):
    step: int  # of the build history, from 1
    size: int
    command: str


class Package(Record):
    name: str
    version: str
    manager: str  # python, conda, dpkg or uv-cache
    place: str
    size: int | None = None


class Contents(Record):
    """What takes the image's space. None is what the run did not learn."""

    size: int | None = None
    compressed: bool = False
    layer_count: int | None = None
    layers: tuple[Layer, ...] | None = None
    packages: tuple[Package, ...] | None = None


class ScenarioRecord(Record):
    name: str
    sha256: str | None = None
    discovered: bool = False  # with a `sha256`, beside a written scenario


class Gpu(Record):
    name: str
    node: str | None = None
    uuid: str | None = None
    architecture: str | None = None
    pci_id: str | None = None  # vendor and device, as in 1002:74a1
    memory: int | None = None  # in bytes; known once a `gpu` check has asked the driver
    driver: str | None = None


class Runner(Record):
    target: str
    engine: str | None = None
    namespace: str | None = None
    node: str | None = None  # of a cluster: where the checks ran
    partition: str | None = None  # of Slurm
    job: str | None = None
    accelerator: str | None = None
    gpus: tuple[Gpu, ...] = ()
    driver: str | None = None
    passthrough: str | None = None  # how the GPUs reached the checks
    cpus: int | None = None
    storage: str | None = None  # the engine's storage driver


class Step(Record):
    name: str
    seconds: float


class Problem(Record):
    summary: str
    expected: str | None = None
    found: str | None = None
    fix: str | None = None


class Finding(Problem):
    """What a check holds against the image. A report from before there were codes has none of these three."""

    model_config = ConfigDict(from_attributes=True)  # a program may give a plain Problem

    code: str | None = None
    subject: str | None = None
    severity: Literal["error", "warning", "unknown"] | None = None  # unknown: the check could not tell

    def as_warning(self) -> "Finding":
        return self.model_copy(update={"severity": "warning"})


class Accepted(Finding):
    reason: str
    until: date | None = None


class CheckResult(Record):
    id: str
    kind: str
    status: Status
    seconds: float = 0
    summary: str
    hint: str | None = None
    facts: dict[str, JsonValue] = {}
    problems: tuple[Finding, ...] = ()
    accepted: tuple[Accepted, ...] = ()
    rerun: str | None = None
    steps: tuple[Step, ...] = ()
    work_seconds: float | None = None
    budget: float | None = None  # its own limit on `work_seconds`
    needs_gpu: bool = False  # skipped only for want of a GPU, which narrows the scope and not the verdict
    log: str | None = None


class NotChecked(Record):
    """What discovery tried, and could not judge. It leaves the verdict alone."""

    id: str
    kind: str
    summary: str
    found: str | None = None
    fix: str | None = None
    seconds: float = 0
    facts: dict[str, JsonValue] = {}
    rerun: str | None = None
    log: str | None = None


class Report(Record):
    version: Literal[1] = Field(1, alias="schema")
    gate: str = "qualify"
    verdict: Verdict
    scope: Literal["gpu", "cpu-only"] = "cpu-only"
    reason: str = ""
    strict: bool = False
    run_id: str | None = None
    harness: str | None = None
    started_at: str
    seconds: float
    subject: Subject
    scenario: ScenarioRecord
    runner: Runner
    steps: tuple[Step, ...] = ()
    checks: tuple[CheckResult, ...] = ()
    not_checked: tuple[NotChecked, ...] = ()
    contents: Contents | None = None
    notes: tuple[str, ...] = ()
    error: Problem | None = None
