"""`harness.qualify()`.

The run has a process of its own. It needs signals to finish a clean-up, and a library may not take those from its
caller, nor can it outside the main thread.
"""

import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Literal

from pydantic import ValidationError

from harness.api import worker
from harness.api.arguments import Arguments
from harness.model.child import Child
from harness.model.errors import HarnessError, InputError
from harness.model.report import CheckResult, Report
from harness.model.request import Request
from harness.model.units import format_status, last_lines
from harness.report.files import remove_earlier

_GRACE_SECONDS = 900  # to remove a large venv or a pod


def qualify(
    image: str | None = None,
    scenario: str | os.PathLike[str] | None = None,
    *,
    discover: bool = False,
    baseline: str | os.PathLike[str] | None = None,
    gpu: Literal["require", "auto", "off"] = "auto",
    gpus: str | int = "all",
    passthrough: Literal["auto", "request", "cdi", "runtime"] = "auto",
    accelerator: Literal["cuda", "rocm", "none"] | None = None,
    target: str = "docker",
    pod: str | os.PathLike[str] | None = None,
    namespace: str | None = None,
    node_selector: Mapping[str, str] | None = None,
    plain_http: Sequence[str] = (),
    srun_args: Sequence[str] = (),
    variables: Mapping[str, str] | None = None,
    only: Sequence[str] = (),
    strict: bool = False,
    no_start: bool = False,
    out: str | os.PathLike[str] | None = None,
    sign_key: str | os.PathLike[str] | None = None,
    stall_timeout: float | str = "15m",
    on_check: Callable[[CheckResult], object] | None = None,
) -> Report:
    """Boots an image, checks it, and returns the report. Only `report.verdict == "qualified"` is a pass.

    It prints nothing, touches no signal handler, and may be called from several threads at once. If it is
    interrupted, or `on_check` raises, the run's containers are removed before the exception goes on.

    Args:
        image: Local if the engine has it, else pulled. Default: the scenario's `build`, or its `image`.
        scenario: What to check. Default: ./harness.yaml, or else whatever is discovered in the image.
        discover: With no scenario, discovers even where ./harness.yaml exists.
        baseline: An earlier report, or its folder, to compare with. Adds a `baseline` check if the scenario has none.
        gpu: `require` is incomplete unless a kernel ran; `auto` uses a GPU if the runner has one.
        gpus: Which GPUs to take: `all`, a count, or `device=0,2`.
        passthrough: How to ask the engine for NVIDIA GPUs.
        accelerator: Overrides the scenario's.
        target: Where the checks run: `docker`, `local`, `k8s:CONTEXT`, `apptainer` or `slurm[:PARTITION]`.
        pod: On a cluster: a file of the pods' settings.
        namespace: On a cluster: where pods are made. Default: the context's.
        node_selector: On a cluster: labels that the node must have.
        plain_http: With no engine: registries to read without TLS.
        srun_args: On Slurm: options for srun, such as `--time=30`.
        variables: Values for the scenario's variables and secrets, as for --set.
        only: Ids of the checks to run, with their needs. The verdict is then `incomplete` at best.
        strict: Turns every warning into a failure.
        no_start: Keeps discovery from running the image's ENTRYPOINT and CMD.
        out: A folder for report.json, its views and the logs. Default: none is kept.
        sign_key: A private key in PEM, or `env://NAME`. The signed report is written to `out` too.
        stall_timeout: Seconds, or text like `15m`, after which a pull or build with no progress is given up.
        on_check: Called in this thread with each check's result, as it ends.

    Raises:
        InputError: An argument or the scenario cannot be used. Nothing was started.
        HarnessError: No report could be made. Any other fault, such as no engine, is the verdict `error`.
    """
    if isinstance(out, str | os.PathLike):
        remove_earlier(Path(out), [Path(file) for file in (scenario, baseline, pod, sign_key) if file])
    if sign_key is not None and out is None:
        raise InputError("`sign_key` needs an `out` to keep the signed report in")
    with tempfile.TemporaryDirectory(prefix="harness-") as scratch:
        arguments = {
            "image": image,
            "scenario": scenario and os.fspath(scenario),
            "discover": discover,
            "baseline": baseline and os.fspath(baseline),
            "gpu": gpu,
            "gpus": str(gpus),
            "passthrough": passthrough,
            "accelerator": accelerator,
            "target": target,
            "pod": pod and os.fspath(pod),
            "namespace": namespace,
            "node_selector": node_selector or {},
            "plain_http": plain_http,
            "srun_args": srun_args,
            "variables": variables or {},
            "only": only,
            "strict": strict,
            "no_start": no_start,
            "out": Path(scratch, "out") if out is None else os.fspath(out),
            "sign_key": sign_key and os.fspath(sign_key),
            "stall_timeout": stall_timeout,
        }
        try:
            request = Arguments.model_validate(arguments).request()
        except ValidationError as error:
            causes = (f"{'.'.join(map(str, found['loc']))}: {found['msg']}" for found in error.errors())
            raise InputError("\n".join(causes)) from None
        return _run(request, Path(scratch, "stderr"), on_check)


def _run(request: Request, stderr: Path, on_check: Callable[[CheckResult], object] | None) -> Report:
    with stderr.open("wb") as output:
        child = Child(
            f"{worker.__name__}:run", request, grace=_GRACE_SECONDS, output=output, unset=["GITHUB_STEP_SUMMARY"]
        )
    try:
        for event in child.events():
            if isinstance(event, Report):
                return event
            if isinstance(event, worker.Failure):
                fault, problem = InputError if event.is_bad_input else HarnessError, event.problem
                raise fault(problem.summary, problem.fix, problem.found or "")
            if on_check:
                on_check(event)
    finally:
        status = child.stop()
    said = last_lines(stderr.read_text(errors="replace"))
    raise HarnessError(f"the run's process ended with {format_status(status)}, and no report", None, said)
