"""Every kind of target, by how --target spells it. Only the standard library loads here, so that a boot begins soon."""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from harness.model.errors import InputError, did_you_mean
from harness.model.interrupts import uninterrupted

if TYPE_CHECKING:
    from harness.targets.base import Target


@dataclass(frozen=True)
class Kind:
    target: str  # module:class
    early: str | None = None  # module:function of (run id, image, scenario file): returns something to close, or None


KINDS = {
    "docker": Kind("harness.targets.docker.target:DockerTarget", "harness.targets.docker.early_start:where_it_fits"),
    "local": Kind("harness.targets.local:LocalTarget"),
    "k8s:CONTEXT": Kind("harness.targets.kubernetes.target:KubernetesTarget"),
    "apptainer": Kind("harness.targets.apptainer.target:ApptainerTarget"),
    "slurm": Kind("harness.targets.slurm.target:SlurmTarget"),
    "slurm:PARTITION": Kind("harness.targets.slurm.target:SlurmTarget"),
}


@dataclass(frozen=True)
class Start:
    run_id: str = field(default_factory=lambda: os.urandom(6).hex())
    began: float = field(default_factory=time.monotonic)
    early: object = None  # what the target has under way, which only it understands


@contextmanager
def begin(target: str, image: str | None, scenario: Path | None) -> Iterator[Start]:
    """Lets the target work while the caller still imports the rest of the harness, which takes as long as a boot."""
    start, kind = Start(), _kind_of(target)
    with ExitStack() as stack:
        if image and kind and kind.early:
            with uninterrupted():
                if early := resolve_name(kind.early)(start.run_id, image, scenario or Path("harness.yaml")):
                    stack.callback(early.close)
                    start = replace(start, early=early)
        yield start


def target_named(target: str) -> "type[Target]":
    if (kind := _kind_of(target)) is None:
        raise InputError(f"--target {target}: no such target; {did_you_mean(target, KINDS)}")
    found: type[Target] = resolve_name(kind.target)
    return found


def _kind_of(target: str) -> Kind | None:
    name, colon, argument = target.partition(":")
    if colon and not argument:
        return None
    return next((kind for spelling, kind in KINDS.items() if spelling.partition(":")[:2] == (name, colon)), None)
