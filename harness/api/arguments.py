"""The arguments of `harness.qualify()`, checked as those of the command line are."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field

from harness.model.report import Accelerator
from harness.model.request import Request
from harness.model.spec import Duration, Many, Spec
from harness.run import selection
from harness.run.pod_settings import pod_settings


class Arguments(Spec):
    image: str | None
    scenario: Path | None
    discover: bool
    baseline: Path | None
    gpu: Literal["require", "auto", "off"]
    gpus: str
    passthrough: Literal["auto", "request", "cdi", "runtime"]
    accelerator: Accelerator | None
    target: str
    pod: Path | None
    namespace: str | None
    node_selector: dict[str, str]
    plain_http: Many[str]
    srun_args: Many[str]
    variables: dict[str, str]
    only: Many[str]
    strict: bool
    no_start: bool
    out: Path
    sign_key: str | None
    stall_timeout: Annotated[Duration, Field(gt=0, le=365 * 86400)]  # as for text; a number is not parsed

    def request(self) -> Request:
        labels = [f"{name}={value}" for name, value in self.node_selector.items()]
        same = {"image", "scenario", "discover", "gpu", "accelerator", "target", "variables", "only", "strict", "out"}
        return Request(
            **self.model_dump(include={*same, "baseline", "sign_key", "plain_http", "srun_args", "no_start"}),
            stall_seconds=self.stall_timeout,
            gpus=selection.parse(self.gpus),
            passthrough=None if self.passthrough == "auto" else self.passthrough,
            pod=pod_settings(self.pod, self.namespace, labels),
            pod_file=self.pod,
        )
