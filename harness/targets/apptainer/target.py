"""`--target apptainer`: pins the image, converts it once, and runs it on this machine as the caller."""

from contextlib import ExitStack, suppress

from harness.image.engine import Engine
from harness.image.obtain import obtain
from harness.image.remote import RemoteImage
from harness.model.errors import HarnessError, InputError
from harness.model.interrupts import uninterrupted
from harness.model.report import Subject
from harness.registry.connection import Settings
from harness.registry.platform import canonical
from harness.registry.reference import is_image_id
from harness.targets import own_python
from harness.targets.apptainer import settings
from harness.targets.apptainer.backend import ApptainerBackend
from harness.targets.apptainer.conversion import converted
from harness.targets.apptainer.node import Node
from harness.targets.apptainer.program import Apptainer
from harness.targets.apptainer.sessions import Place
from harness.targets.apptainer.sources import InEngine, InRegistry, SifFile, Source
from harness.targets.base import Job, Target


class ApptainerTarget(Target):
    lints_before_build = True
    reads_registries = True
    takes_sif = True

    @classmethod
    def validate(cls, job: Job) -> None:
        if job.request.passthrough:
            raise InputError("--passthrough is for an engine; Apptainer has --nv and --rocm", "drop it")
        if job.container.entrypoint == "keep" and (job.reference or "").endswith(".sif"):
            raise InputError("`entrypoint: keep` needs the image's config, and a .sif has none", "give its reference")
        settings.require_sources(job.container)

    def connect(self) -> ApptainerBackend:
        apptainer = Apptainer.find()
        self._learn(engine=f"Apptainer {apptainer.version}")
        with ExitStack() as held:
            node = self._node()
            source = self._source()
            self.subject = source.subject
            image = converted(apptainer, source, self._journal)
            held.callback(image.close)
            held.callback(_close, node)
            self._reach(node, [apptainer.path, str(image.path)])
            storage = "sandbox" if image.path.is_dir() else "sif"
            self._learn(storage=storage, cpus=int(cpus) if (cpus := node.facts["cpus"]).isdecimal() else None)
            place, container = Place(apptainer, node, image.inventory), self._job.container
            backend = ApptainerBackend(place, source, image.path, container, self._journal.note, held.pop_all())
        self.gaps += filter(None, [backend.shortfall])
        return backend

    def _node(self) -> Node:
        """Not yet opened. It raises what can be known before the image is fetched."""
        return Node(self._start.run_id)

    def _reach(self, node: Node, needed: list[str]) -> None:
        node.open(needed)

    def _source(self) -> Source:
        job, journal, here = self._job, self._journal, own_python.architecture()
        reference = job.reference or job.built_name
        self.subject = Subject(reference=reference)
        if reference.endswith(".sif") and not job.build:
            with journal.step("pin") as step:
                file = SifFile(reference)
                step.text = f"{reference} is {file.digest[:19]}"
            journal.note("a .sif is known only by its own sha256, so this report is no evidence for promotion")
            return file
        if engine := self._engine_with(reference):
            pinned = obtain(engine, reference, job.build, job.request.stall_seconds, journal)
            if canonical(pinned.config.platform).split("/")[1] != here:
                raise HarnessError(f"{reference} is for {pinned.config.platform}, and this machine is {here}")
            return InEngine(engine, pinned)
        with journal.step("pin") as step:
            fix = "run the harness on a machine of the image's architecture"
            image = RemoteImage.pin(reference, [here], Settings(job.request.plain_http), fix)
            step.text = f"{reference} is {str(image.subject.digest)[:19]}, {image.subject.platform}"
        return InRegistry(image)

    def _engine_with(self, reference: str) -> Engine | None:
        """As on the docker target, an image that the engine has comes first. No engine is no fault."""
        if self._job.build or is_image_id(reference):
            return Engine("give --image a reference in a registry")
        if self._job.request.from_registry:
            return None
        with suppress(HarnessError):
            engine = Engine(is_expected=False)
            return engine if engine.inspect_image(reference) else None
        return None


def _close(node: Node) -> None:
    with uninterrupted():
        node.close()
