"""`--target docker`: the image in the engine that the user's own `docker` would reach."""

from harness.image.engine import Engine
from harness.image.obtain import obtain
from harness.model.report import Subject
from harness.targets.base import Target
from harness.targets.docker.backend import DockerBackend
from harness.targets.docker.early_start import EarlyStart


class DockerTarget(Target):
    lints_before_build = True

    def connect(self) -> DockerBackend:
        job, early = self._job, self._start.early if isinstance(self._start.early, EarlyStart) else None
        reference = job.reference or job.built_name
        self.subject = Subject(reference=reference)
        engine = Engine(info=early.engine_info() if early else None)
        self._learn(engine=engine.version, cpus=engine.info.get("NCPU"), storage=engine.info.get("Driver"))
        image = obtain(engine, reference, job.build, job.request.stall_seconds, self._journal)
        self.subject = image.subject
        return DockerBackend(engine, image, job.container, self._start.run_id, early)
