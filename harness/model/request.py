"""What the user asked of a run. Below the command line, options have no other form."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harness.model.kubernetes import PodSettings
from harness.model.report import Accelerator, Report

GpuMode = Literal["require", "auto", "off"]
Route = Literal["request", "cdi", "runtime"]  # how an engine is asked for NVIDIA GPUs


@dataclass(frozen=True)
class Selection:
    """Which GPUs to take. With neither field, all of them."""

    count: int | None = None
    names: tuple[str, ...] = ()


@dataclass(frozen=True)
class Baseline:
    """What `baseline` checks compare with."""

    report: Report | None  # None on the first run of a nightly job
    origin: str = "the baseline"
    is_automatic: bool = False  # only a run that qualifies can replace it, so what it lacks must not prevent that


@dataclass(frozen=True)
class Request:
    image: str | None = None
    scenario: Path | None = None
    discover: bool = False  # with no scenario, even where ./harness.yaml exists
    gpu: GpuMode = "auto"
    accelerator: Accelerator | None = None
    target: str = "docker"
    variables: Mapping[str, str] = field(default_factory=dict)
    only: Sequence[str] = ()
    strict: bool = False
    no_start: bool = False  # discovery runs neither the image's command nor its ENTRYPOINT
    baseline: Path | Baseline | None = None
    out: Path = Path("harness-out")
    stall_seconds: float = 900
    gpus: Selection = field(default_factory=Selection)
    passthrough: Route | None = None
    sign_key: str | None = None  # a file, or env://NAME
    pod: PodSettings = field(default_factory=PodSettings.model_construct)
    pod_file: Path | None = None  # where `pod` came from, which no report may replace
    plain_http: Sequence[str] = ()  # registries that a target with no engine may read without TLS
    srun_args: Sequence[str] = ()
    job_gpus: int | None = None  # how many to queue for, if the run has a use for any. `gpus` would insist on them.
    from_registry: bool = False  # for a target that reads either, even if the engine has the image
