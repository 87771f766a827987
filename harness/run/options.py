"""What the user asked of a run."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from harness.model.kubernetes import PodSettings
from harness.model.report import Accelerator, Report
from harness.run.selection import Selection
from harness.targets.protocol import Route

GpuMode = Literal["require", "auto", "off"]


@dataclass(frozen=True)
class Options:
    image: str | None = None
    scenario: Path | None = None
    discover: bool = False  # with no scenario, even where ./harness.yaml exists
    gpu: GpuMode = "auto"
    accelerator: Accelerator | None = None
    target: str = "docker"
    variables: Mapping[str, str] = field(default_factory=dict)
    only: Sequence[str] = ()
    strict: bool = False
    out: Path = Path("harness-out")
    stall_seconds: float = 900
    gpus: Selection = field(default_factory=Selection)
    passthrough: Route | None = None
    sign: Callable[[Report], str | None] | None = None  # gives the envelope, or None if the run pinned no image
    pod: PodSettings = field(default_factory=PodSettings.model_construct)
    plain_http: Sequence[str] = ()  # registries that a run on a cluster may read without TLS
    also_read: Sequence[Path] = ()  # the files behind `sign` and `pod`, which no report may replace
