"""Starts each job as soon as its image is pinned, its target answers and there is room for it."""

import time
from collections import Counter
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial

from harness.image.engine import Engine
from harness.model.child import Child
from harness.model.errors import HarnessError
from harness.model.interrupts import uninterrupted
from harness.model.report import Report, Verdict
from harness.model.request import Request, Selection
from harness.model.units import format_duration, format_status, last_lines
from harness.model.waits import Abandoned, wait_out
from harness.nightly import pinning, resume
from harness.nightly.background import Background
from harness.nightly.clusters import Clusters
from harness.nightly.docker_runner import DockerRunner
from harness.nightly.gpus import GpuPool, Grant, TooFewGpus
from harness.nightly.load import LoadedPlan
from harness.nightly.matrix import PlannedJob
from harness.nightly.plan import APPTAINER, DOCKER, K8S, SLURM
from harness.nightly.tracker import Tracker
from harness.nightly.worker import CONSOLE, GRACE_SECONDS, start
from harness.registry.connection import Settings
from harness.targets.slurm.reasons import is_worth_a_retry

_PINS_AT_ONCE = 8


class Scheduler:
    def __init__(self, loaded: LoadedPlan, tracker: Tracker, sign_key: str | None, keep_images: bool) -> None:
        self._loaded, self._tracker, self._sign_key, self._keep_images = loaded, tracker, sign_key, keep_images
        self._background = Background()
        self._waiting = [job for job in loaded.jobs if not tracker.jobs[job.name].finished]
        self._running: dict[PlannedJob, Child] = {}
        self._docker: DockerRunner | HarnessError | None = None
        self._gpus = GpuPool(is_local=True)
        self._clusters = Clusters(self._background)
        self._retries: Counter[PlannedJob] = Counter()
        # After a resume the pinned ones are looked up too, last, only to say whether their tags have moved.
        self._unpinned = sorted(tracker.images, key=lambda name: bool(tracker.images[name].pinned))
        self._pin_errors: dict[str, HarnessError] = {}

    def run(self) -> None:
        if any(job.where.kind == DOCKER for job in self._loaded.jobs):
            try:
                self._docker = DockerRunner(
                    self._loaded, self._tracker, self._background, self._keep_images, self._gpus
                )
            except HarnessError as error:
                self._docker = error
        for _ in range(_PINS_AT_ONCE):
            self._pin_next()
        self._remove_finished_images()
        self._start_what_fits()
        while self._background.doing:
            if self._background.handle_next(1):
                self._start_what_fits()
            self._tracker.save_if_due()
            self._tracker.terminal.still(self._background.doing, len(self._waiting))

    def stop(self) -> None:
        """Ends the jobs that are still running, and removes the images that the night pulled."""
        for worker in self._running.values():
            worker.ask_to_stop()
        try:
            for job, worker in self._running.items():
                wait_out(f"{job.name} to clean up", worker.stop, GRACE_SECONDS + 1)
                self._tracker.adopt(job, resumed=False)  # it may have ended by itself first
            if isinstance(self._docker, DockerRunner):
                self._docker.clean_up()
        except Abandoned as error:
            self._tracker.note(f"{error.message}; jobs clean up by themselves, and the next night removes the images")

    def _pin_next(self) -> None:
        while self._unpinned:
            image = self._loaded.images[self._unpinned[0]]
            # One tag may be listed under several names.
            names = [name for name in self._unpinned if self._loaded.images[name].source == image.source]
            self._unpinned = [name for name in self._unpinned if name not in names]
            elsewhere = any(job.where.kind != DOCKER for job in self._waiting if job.image in names)
            if isinstance(self._docker, HarnessError) and not elsewhere:
                continue  # its jobs end for want of an engine
            work = partial(pinning.pin, image, self._engine, Settings(plain_http=self._loaded.plan.plain_http))
            self._background.start(f"pinning {names[0]}", work, partial(self._pinned, names))
            return

    @cached_property
    def _engine(self) -> Engine | None:
        """Apptainer needs none, but can take an image that only an engine has."""
        if isinstance(self._docker, DockerRunner):
            return self._docker.engine
        if not self._docker and any(job.where.uses_apptainer for job in self._loaded.jobs):
            with suppress(HarnessError):
                return Engine(is_expected=False)
        return None

    def _pinned(self, names: list[str], pin: pinning.Pin | HarnessError) -> None:
        if (image := self._tracker.images[names[0]]).pinned:
            if note := resume.what_moved(image, pin):
                self._tracker.note(note)
        elif isinstance(pin, HarnessError):
            for name in names:
                self._pin_errors[name] = pin
                self._tracker.change_image(name, error=self._tracker.problem(pin))
        else:
            self._tracker.pinned(names, pin)
        self._pin_next()

    def _start_what_fits(self) -> None:
        while self._start_one():
            pass

    def _start_one(self) -> bool:
        """The least busy target goes first, so that a long queue on one cluster does not starve the others."""
        busy = Counter(job.where.name for job in self._running)
        may_pull = True
        load = Counter(job.where.spec.target for job in self._running)
        for job in sorted(self._waiting, key=lambda job: load[job.where.spec.target]):
            if len(self._running) >= self._loaded.plan.parallel:
                return False
            if busy[job.where.name] >= (job.where.spec.parallel or self._loaded.plan.parallel):
                continue
            try:
                pinned = self._ready(job)
                grant = self._admit(job, pinned, may_pull) if pinned else None
            except HarnessError as error:
                self._waiting.remove(job)
                self._tracker.refuse(job, error, Verdict.INCOMPLETE if isinstance(error, TooFewGpus) else Verdict.ERROR)
                self._release(job)
                return True
            if pinned and grant:
                self._start(job, pinned, grant)
                return True
            may_pull &= job.where.kind != DOCKER  # the disk is not filled with images whose turn has not come
        return False

    def _release(self, job: PlannedJob) -> None:
        self._gpus.release(job)
        if isinstance(self._docker, DockerRunner):
            self._docker.give_back(job)
        self._remove_finished_images()

    def _remove_finished_images(self) -> None:
        if isinstance(self._docker, DockerRunner):
            jobs = (job for job in (*self._waiting, *self._running) if job.where.kind == DOCKER)
            self._docker.remove_all_but({self._tracker.images[job.image].pinned for job in jobs})

    def _ready(self, job: PlannedJob) -> str | None:
        """The pinned image, once the target has answered too."""
        if job.where.kind != DOCKER:
            if not self._clusters.answers(job.where.spec.target):
                return None
        elif isinstance(self._docker, HarnessError):
            raise self._docker
        if job.image in self._pin_errors:
            raise self._pin_errors[job.image]
        return self._tracker.images[job.image].pinned

    def _admit(self, job: PlannedJob, pinned: str, may_pull: bool) -> Grant | None:
        if isinstance(self._docker, DockerRunner) and job.where.kind == DOCKER:
            return self._docker.take(job, pinned, may_pull)
        if job.where.kind == APPTAINER:
            return self._gpus.take(job, {})
        if job.where.kind == K8S and "@" not in pinned:
            reference = self._loaded.images[job.image].image
            raise HarnessError(f"only the engine has {reference}, so no cluster can pull it", "push it to a registry")
        return Grant()  # the cluster has its own admission

    def _start(self, job: PlannedJob, pinned: str, grant: Grant) -> None:
        request = Request(
            image=pinned,
            scenario=job.file,
            discover=job.file is None,
            gpu=job.gpu,
            accelerator=job.accelerator,
            target=job.where.spec.target,
            variables=job.variables,
            out=self._tracker.folder.emptied(job.name),
            gpus=Selection(names=grant.devices),
            sign_key=self._sign_key,
        )
        if job.where.kind != DOCKER:
            # The engine's copy may be one that tonight's Docker jobs pulled, which leaves with the last of them.
            from_registry = self._loaded.images[job.image].pull != "never"
            request = replace(request, plain_http=self._loaded.plan.plain_http, from_registry=from_registry)
        if job.where.kind == K8S:
            request = replace(request, pod=job.where.pod.model_copy(update={"gpus": job.gpus or None}))
        if job.where.kind == SLURM:
            patience = job.where.spec.queue_timeout
            request = replace(request, srun_args=job.where.srun_args, job_gpus=job.gpus, stall_seconds=patience)
        with uninterrupted(), self._tracker.folder.writing():
            lock = self._tracker.folder.jobs_lock
            worker = self._running[job] = start(request, self._loaded.secrets, lock, self._tracker.baseline_source(job))
            self._waiting.remove(job)
            self._background.start(
                job.name, partial(worker.wait, job.most_seconds), partial(self._ended, job, time.monotonic())
            )
        self._tracker.terminal.event(
            f"started {job.name}" + (f" on GPU {','.join(grant.devices)}" if grant.devices else "")
        )

    def _ended(self, job: PlannedJob, started: float, status: int | HarnessError) -> None:
        with uninterrupted():
            worker, report = self._running.pop(job), self._tracker.folder.report(job.name)
            if fault := status if isinstance(status, HarnessError) else self._fault(job, worker, status, report):
                self._tracker.cut_short(job, fault, report, time.monotonic() - started)
            elif report and not self._queue_again(job, report):
                self._tracker.finish(job, report)
        self._release(job)
        target = job.where.spec.target
        has_more = any(other.where.spec.target == target for other in self._waiting)
        if has_more and (job in self._waiting or self._tracker.jobs[job.name].verdict is Verdict.ERROR):
            self._clusters.doubt(target)

    def _queue_again(self, job: PlannedJob, report: Report) -> bool:
        """Only if Slurm took the job away. A check that had failed by then has rejected the image, and that stands."""
        cause, most = report.error.summary if report.error else "", job.where.spec.retries
        if report.verdict is not Verdict.ERROR or not is_worth_a_retry(cause) or self._retries[job] >= most:
            return False
        self._retries[job] += 1
        self._tracker.note(f"{job.name} runs again (retry {self._retries[job]} of {most}): {cause}")
        self._waiting.append(job)
        return True

    def _fault(self, job: PlannedJob, worker: Child, status: int, report: Report | None) -> HarnessError | None:
        """Why the job's own report is not the whole truth, if it is not."""
        if report and report.scenario.sha256 != job.scenario_record.sha256:
            return HarnessError(f"{job.file} was changed during the nightly run", "run it again")
        if report and status == report.verdict.exit_code and (report.steps or report.error):
            return None
        if worker.timed_out:
            return HarnessError(
                f"the job did not end in {format_duration(job.most_seconds)}", "raise the plan's `timeout`"
            )
        said = self._tracker.folder.read_log(job.name, CONSOLE)
        return HarnessError(f"the job's process ended early, with {format_status(status)}", None, last_lines(said))
