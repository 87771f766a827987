"""Hands out the GPUs of one machine, so that no two jobs share one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass

from harness.model.errors import HarnessError
from harness.model.request import Selection
from harness.model.units import count
from harness.nightly.matrix import PlannedJob
from harness.nightly.plan import APPTAINER
from harness.probe.gpu import hardware
from harness.run import selection
from harness.run.accelerator import of_image, passthrough_for
from harness.targets.devices import filters
from harness.targets.protocol import HOST_ROOT_VARIABLE
from harness.targets.queries import Hardware

_UNSEEN = "*"  # stands for all of a machine's GPUs, where they cannot be counted


class TooFewGpus(HarnessError):
    """The job can never run here, which says nothing of the image."""


@dataclass(frozen=True)
class Grant:
    devices: tuple[str, ...] = ()  # as --gpus takes them
    held: frozenset[tuple[str, str]] = frozenset()


class GpuPool:
    def __init__(self, is_local: bool) -> None:
        root = os.environ.get(HOST_ROOT_VARIABLE, "")
        self._vendors = Hardware().parse(hardware.detect(root)) if is_local or root else None
        self._grants: dict[PlannedJob, Grant] = {}

    def admit(self, job: PlannedJob) -> None:
        """Raises if no amount of waiting would give the job its GPUs."""
        self._candidates(job, {})

    def take(self, job: PlannedJob, image_env: Mapping[str, str]) -> Grant | None:
        """None while other jobs hold them."""
        kind, candidates = self._candidates(job, image_env)
        if not candidates:
            return Grant()
        held = {each for grant in self._grants.values() for each in grant.held}
        if _UNSEEN in candidates:
            grant = None if held else Grant((), frozenset({(kind, _UNSEEN)}))
        else:
            free = [device for device in candidates if (kind, device) not in held][: job.gpus]
            # Where one job's GPUs have no known kind, its numbers cannot be compared with another's.
            is_enough = len(free) == job.gpus and all(
                device != _UNSEEN and bool(other) == bool(kind) for other, device in held
            )
            grant = Grant(tuple(free), frozenset((kind, device) for device in free)) if is_enough else None
        if grant:
            self._grants[job] = grant
        return grant

    def release(self, job: PlannedJob) -> None:
        self._grants.pop(job, None)

    def _candidates(self, job: PlannedJob, image_env: Mapping[str, str]) -> tuple[str, list[str]]:
        if not job.gpus:
            return "", []
        kind, devices = self._usable(job, image_env)
        if _UNSEEN not in devices and len(devices) < job.gpus and (devices or job.gpu == "require"):
            wanted = f"{job.accelerator} GPU" if job.accelerator else "GPU"
            has = f"the plan's `devices` names {len(devices)}" if job.where.spec.devices and devices else None
            message = f"it needs {count(job.gpus, wanted)}, and {has or f'this runner has {len(devices)}'}"
            fix = "send it to a target with more" if devices else "use a GPU runner, or --gpu auto to check the rest"
            raise TooFewGpus(message, fix)
        return kind, devices

    def _usable(self, job: PlannedJob, image_env: Mapping[str, str]) -> tuple[str, list[str]]:
        named = Selection(names=job.where.spec.devices) if job.where.spec.devices else None
        # Inside a job of its own, the nightly run has only some of the machine's GPUs, and Apptainer keeps to those.
        is_narrowed = job.where.kind == APPTAINER and any(filters(kind, os.environ) for kind in ("cuda", "rocm"))
        vendors = None if is_narrowed else self._vendors
        try:
            found = vendors and passthrough_for(job.accelerator or of_image(image_env), vendors)
        except HarnessError:  # on the bus but out of sight, as AMD's are in a container. The job's own look decides.
            found = None
        else:
            if vendors and not found:
                return "", []
        if not found or not found.gpus:
            return "", list(named.names) if named else [_UNSEEN]
        if not named:
            return found.accelerator, [str(place) for place in range(len(found.gpus))]
        narrowed = selection.narrowed(found, named)
        # By index, so that two targets which spell one GPU differently still do not share it.
        pairs = zip(narrowed.gpus, named.names, strict=True)
        return found.accelerator, [str(found.gpus.index(gpu)) if gpu in found.gpus else name for gpu, name in pairs]
