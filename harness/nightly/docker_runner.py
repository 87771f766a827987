"""Admits jobs against the engine's GPUs and disk. An image is pulled for its first job, and leaves with its last."""

from collections.abc import Mapping
from functools import partial

from harness.doctor.engine import is_local
from harness.image.engine import Engine
from harness.model.errors import HarnessError
from harness.model.units import format_size
from harness.model.waits import Abandoned, wait_out
from harness.nightly.background import Background
from harness.nightly.engine_images import EngineImages
from harness.nightly.gpus import GpuPool, Grant
from harness.nightly.load import LoadedPlan
from harness.nightly.matrix import PlannedJob
from harness.nightly.tracker import Tracker

_DISK_PER_DOWNLOAD = 3  # the engine holds a layer packed while it unpacks it to about twice that
_REMOVAL_SECONDS = 10


class DockerRunner:
    def __init__(
        self, loaded: LoadedPlan, tracker: Tracker, background: Background, keep_images: bool, gpus_here: GpuPool
    ) -> None:
        self.engine = Engine(otherwise="give the plan another target")
        self._loaded, self._tracker, self._background, self._keep_images = loaded, tracker, background, keep_images
        self._images = EngineImages(self.engine, loaded.plan.min_free)
        self._gpus = gpus_here if is_local(self.engine) else GpuPool(is_local=False)
        self._present: dict[str, Mapping[str, str] | HarnessError] = {}  # an image's variables, or why it is not there
        self._promised: dict[PlannedJob | str, int] = {}  # disk, to each job, pull and removal in progress
        self._pulling: str | None = None
        self._staying: set[str] = set()
        if not self._images.disks:
            tracker.note("the engine's disk is out of sight, so jobs were not admitted against its free space")

    def take(self, job: PlannedJob, pinned: str, may_pull: bool) -> Grant | None:
        """None while it must wait. Raises if no waiting would help."""
        self._gpus.admit(job)
        if pinned in self._promised:  # on its way in, or out
            return None
        if (env := self._env_of(pinned)) is None:
            if may_pull and not self._pulling:
                self._pull(job, pinned)
            return None
        if not self._fits(job.disk, "the job"):
            return None
        if grant := self._gpus.take(job, env):
            self._promised[job] = job.disk
        return grant

    def give_back(self, job: PlannedJob) -> None:
        self._gpus.release(job)
        self._promised.pop(job, None)

    def remove_all_but(self, needed: set[str | None]) -> None:
        for pinned in self._ours():
            if pinned not in needed and pinned not in self._promised and pinned not in self._staying:
                self._present.pop(pinned, None)
                self._promised[pinned] = 0  # a job that lacks disk waits for this
                then = partial(self._removed, pinned)
                self._background.start(f"removing {pinned}", partial(self._images.remove, pinned), then)

    def clean_up(self) -> None:
        for pinned in self._ours():
            try:
                # A pull that was cut short may yet arrive, so the image stays on record for the next night to remove.
                remove = partial(self._images.remove, pinned)
                if wait_out(f"the engine to remove {pinned}", remove, _REMOVAL_SECONDS) or pinned != self._pulling:
                    self._removed(pinned, True)
            except Abandoned:
                raise
            except HarnessError as error:
                self._tracker.note(f"{pinned} was pulled, and stays: {error.message}")

    def _ours(self) -> list[str]:
        pulled = (image.pinned for image in self._tracker.images.values() if image.pulled and not image.removed)
        return [] if self._keep_images else list(dict.fromkeys(filter(None, pulled)))

    def _env_of(self, pinned: str) -> Mapping[str, str] | None:
        if pinned not in self._present and (env := self._images.env_of(pinned)) is not None:
            self._present[pinned] = env
        if isinstance(found := self._present.get(pinned), HarnessError):
            raise found
        return found

    def _fits(self, needed: int, what: str) -> bool:
        shortage = self._images.shortage(needed, sum(self._promised.values()), what)
        if shortage and not self._promised:
            raise shortage
        return not shortage

    def _pull(self, job: PlannedJob, pinned: str) -> None:
        image = self._tracker.images[job.image]
        if "@" not in pinned or self._loaded.images[job.image].pull == "never":
            raise HarnessError(f"{image.reference} has left the engine since it was pinned", "start anew with --fresh")
        has_layers = bool(self._images.under_any_name(image.subject))
        size = self._loaded.images[job.image].size
        needed = size if size is not None else 0 if has_layers else (image.download or 0) * _DISK_PER_DOWNLOAD
        if not self._fits(needed + job.disk, f"the image{' and the job' if job.disk else ''}"):
            return
        if not self._keep_images and not self._images.has_nameless(image.subject):
            self._mark(pinned, pulled=True, removed=False)
            self._tracker.save()  # first, so that a night that is killed in mid-pull knows what to remove
        self._pulling, self._promised[pinned] = pinned, needed
        self._tracker.terminal.event(
            f"pulling {job.image}" + (f", {format_size(image.download)}" if image.download else "")
        )
        self._background.start(
            f"pulling {job.image}", partial(self._images.pull, pinned), partial(self._pulled, pinned)
        )

    def _pulled(self, pinned: str, result: Mapping[str, str] | HarnessError) -> None:
        self._pulling, self._present[pinned] = None, result
        del self._promised[pinned]
        if isinstance(result, HarnessError):
            self._mark(pinned, pulled=False)

    def _removed(self, pinned: str, result: bool | HarnessError) -> None:
        self._promised.pop(pinned, None)
        if isinstance(result, HarnessError):
            self._staying.add(pinned)  # until the night's end, which tries once more
        else:
            self._mark(pinned, removed=True)

    def _mark(self, pinned: str, **changes: bool) -> None:
        for image in list(self._tracker.images.values()):
            if image.pinned == pinned:
                self._tracker.change_image(image.name, **changes)
