"""`harness qualify`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated, cast

import typer

from harness.cli.earlier import DEFAULT_OUT
from harness.cli.errors import print_error
from harness.model.assignments import assignments
from harness.model.errors import InputError
from harness.model.units import parse_duration


class GpuMode(StrEnum):
    REQUIRE = "require"
    AUTO = "auto"
    OFF = "off"


class Accelerator(StrEnum):
    CUDA = "cuda"
    ROCM = "rocm"
    NONE = "none"


class Route(StrEnum):
    AUTO = "auto"
    REQUEST = "request"
    CDI = "cdi"
    RUNTIME = "runtime"


def qualify(
    context: typer.Context,
    image: Annotated[
        str | None,
        typer.Option(
            metavar="REF",
            help="Local if the engine has it, else pulled; or a .sif. Default: the scenario's `build`, or its `image`.",
        ),
    ] = None,
    scenario: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="What to check. Default: ./harness.yaml, or else whatever is discovered in the image.",
        ),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="An earlier report, or its folder, to compare with. Adds a `baseline` check if the scenario has none.",
        ),
    ] = None,
    gpu: Annotated[
        GpuMode,
        typer.Option(help="`require` is incomplete unless a kernel ran; `auto` uses a GPU if the runner has one."),
    ] = GpuMode.AUTO,
    gpus: Annotated[
        str,
        typer.Option(metavar="all|N|device=ID,...", help="Which GPUs to take: all, a count, or indices or UUIDs."),
    ] = "all",
    passthrough: Annotated[
        Route,
        typer.Option(help="How to ask the engine for NVIDIA GPUs; `auto` takes the first way that works."),
    ] = Route.AUTO,
    accelerator: Annotated[Accelerator | None, typer.Option(help="Overrides the scenario's.")] = None,
    target: Annotated[
        str,
        typer.Option(
            metavar="WHERE", help="Where the checks run: docker, local, k8s:CONTEXT, apptainer or slurm[:PARTITION]."
        ),
    ] = "docker",
    srun_args: Annotated[
        list[str] | None,
        typer.Option(
            "--srun-arg", metavar="OPTION", help="On Slurm: an option for srun, as in --srun-arg=--time=30. Repeatable."
        ),
    ] = None,
    pod: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="On a cluster: the pods' settings, such as tolerations and resources."),
    ] = None,
    namespace: Annotated[
        str | None, typer.Option(metavar="NAME", help="On a cluster: where pods are made. Default: the context's.")
    ] = None,
    node_selector: Annotated[
        list[str] | None,
        typer.Option(metavar="LABEL=VALUE", help="On a cluster: uses only nodes with this label. Repeatable."),
    ] = None,
    plain_http: Annotated[
        list[str] | None,
        typer.Option(metavar="HOST", help="With no engine: reads this registry without TLS. Repeatable."),
    ] = None,
    variables: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Sets a variable of the scenario. Repeatable."),
    ] = None,
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="ID", help="Runs this check and its needs; the rest are skipped. Repeatable."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the report and the logs go.")] = DEFAULT_OUT,
    sign_key: Annotated[
        str | None,
        typer.Option(metavar="FILE|env://NAME", help="A private key in PEM. Also writes the report signed with it."),
    ] = None,
    stall_timeout: Annotated[
        str,
        typer.Option(metavar="TIME", help="Gives up on a pull or a build that makes no progress for this long."),
    ] = "15m",
    strict: Annotated[bool, typer.Option("--strict", help="Turns every warning into a failure.")] = False,
    no_start: Annotated[
        bool, typer.Option("--no-start", help="Keeps discovery from running the image's ENTRYPOINT and CMD.")
    ] = False,
) -> None:
    """Boot an image and prove that it works.

    Exits 0 if it is qualified, 1 if it is rejected, 2 if the harness could not tell, and 3 if
    something required did not run.
    """
    from harness.targets.kinds import begin

    start = context.with_resource(begin(target, image, scenario))  # first, so that the target works during the imports

    from harness.model import request
    from harness.report.terminal import Terminal
    from harness.run import selection
    from harness.run.pod_settings import pod_settings
    from harness.run.qualify import qualify as run

    try:
        stall_seconds = parse_duration(stall_timeout)
    except ValueError as error:
        raise InputError(f"--stall-timeout: {error}") from None
    asked = request.Request(
        sign_key=sign_key,
        pod_file=pod,
        image=image,
        scenario=scenario,
        baseline=baseline,
        gpu=gpu.value,
        accelerator=accelerator.value if accelerator else None,
        target=target,
        variables=assignments(variables),
        only=only or (),
        out=out,
        strict=strict,
        no_start=no_start,
        stall_seconds=stall_seconds,
        pod=pod_settings(pod, namespace, node_selector or ()),
        plain_http=plain_http or (),
        srun_args=srun_args or (),
        gpus=selection.parse(gpus),
        passthrough=None if passthrough is Route.AUTO else cast(request.Route, passthrough.value),
    )
    terminal = Terminal()
    with terminal.live():
        finished = run(asked, terminal, context.obj, start)
    if problem := finished.report.error:
        print_error(problem.summary, problem.found, problem.fix)
    terminal.verdict(finished.report, finished.folder)
    raise typer.Exit(finished.exit_code)
