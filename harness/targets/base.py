"""A target owns the way to its image: building, pinning and booting it. Nothing above it asks which one it has."""

import re
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from harness.model.container import Container
from harness.model.image import Build
from harness.model.journal import Journal
from harness.model.report import Runner, Subject
from harness.model.request import Request
from harness.targets.kinds import Start
from harness.targets.protocol import Backend, Passthrough


@dataclass(frozen=True)
class Job:
    """What a target needs of a request and its scenario."""

    request: Request
    reference: str | None  # of the image, if anything names it
    build: Build | None  # None under --image
    name: str  # the scenario's
    container: Container
    gpus: int  # the fewest that will do, for a target that must ask for them

    @property
    def built_name(self) -> str:
        """For a built image that nothing names."""
        slug = "-".join(re.findall(r"[a-z0-9]+", self.name.lower()))[:100].strip("-")
        return f"harness-built/{slug or 'image'}:latest"


class Target(ABC):
    has_image: ClassVar[bool] = True  # else it checks the machine that it runs on
    lints_before_build: ClassVar[bool] = False
    takes_cluster_options: ClassVar[bool] = False
    takes_srun_args: ClassVar[bool] = False
    takes_sif: ClassVar[bool] = False
    reads_registries: ClassVar[bool] = False  # itself, and not through an engine

    def __init__(self, job: Job, start: Start, journal: Journal) -> None:
        """Contacts nothing. The report takes the public fields as they stand at the end, however far the run got."""
        self.subject = Subject(reference=job.reference if self.has_image else None)
        self.runner = Runner(target=job.request.target)
        self.gaps: list[str] = []  # what was asked for, and without which there can be no pass
        self._job = job
        self._start = start
        self._journal = journal

    @classmethod  # noqa: B027
    def validate(cls, job: Job) -> None:
        """Raises InputError for what it cannot do, before anything is written or started."""

    @abstractmethod
    def connect(self) -> Backend:
        """Builds or finds the image, and pins it. The caller closes the backend."""

    def attach(self, backend: Backend, passthrough: Passthrough) -> str:
        self._learn(accelerator=passthrough.accelerator, gpus=passthrough.gpus, driver=passthrough.driver)
        self._learn(passthrough=(means := backend.attach(passthrough)))
        return means

    def _learn(self, **facts: object) -> None:
        self.runner = self.runner.model_copy(update=facts)
