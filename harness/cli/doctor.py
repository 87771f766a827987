"""`harness doctor`."""

from enum import StrEnum
from typing import Annotated

import typer

from harness.cli.qualify import GpuMode


class Accelerator(StrEnum):
    CUDA = "cuda"
    ROCM = "rocm"


def doctor(
    # Plain text, not Path, which would hide an empty value: that is what an unset variable gives.
    cache_dir: Annotated[str | None, typer.Option(metavar="DIR", help="The uv cache that jobs use.")] = None,
    work_dir: Annotated[str | None, typer.Option(metavar="DIR", help="Where jobs make their environments.")] = None,
    venv: Annotated[
        str | None,
        typer.Option(metavar="DIR", help="An environment that must be linked into the cache. Nothing in it is run."),
    ] = None,
    min_free: Annotated[
        str | None,
        typer.Option(
            metavar="SIZE", help="What each disk must have left, like 50GB or 10%. Default: 5%, and at most 10GB."
        ),
    ] = None,
    prune: Annotated[
        bool,
        typer.Option("--prune", help="Below --min-free, has uv free space in --cache-dir, unless a job is using it."),
    ] = False,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Says what --prune would do, and does none of it.")
    ] = False,
    uv: Annotated[
        str | None, typer.Option(metavar="FILE", help="The uv that jobs use. Default: the first on PATH.")
    ] = None,
    engine: Annotated[
        bool, typer.Option("--engine", help="Checks the engine, the builder and the GPU as well as the folders.")
    ] = False,
    target: Annotated[
        str | None,
        typer.Option(metavar="WHERE", help="Checks apptainer or slurm[:PARTITION] in place of the engine."),
    ] = None,
    srun_arg: Annotated[
        list[str] | None,
        typer.Option(metavar="OPTION", help="On Slurm: an option that the job gives srun. Repeatable."),
    ] = None,
    gpu: Annotated[
        GpuMode, typer.Option(help="`require` fails a runner with no GPU; `off` does not look at its GPUs.")
    ] = GpuMode.AUTO,
    accelerator: Annotated[Accelerator | None, typer.Option(help="Counts only this kind of GPU.")] = None,
    strict: Annotated[bool, typer.Option("--strict", help="Counts a warning as a failure.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Prints one JSON document instead of text.")] = False,
) -> None:
    """Check a runner before a job trusts it.

    With no folder named, checks the engine, the builder, the GPU and the disk. With --cache-dir and
    --work-dir, or --venv, checks those and needs no engine. With --target, tells what would stop a
    run there, and queues no job.

    Exits 0 if the runner is fit, 1 if it is not, and 2 for a bad command line.
    """
    from harness.doctor.options import Options, Threshold
    from harness.doctor.run import examine
    from harness.doctor.view import Printout

    options = Options(
        cache_dir=cache_dir,
        work_dir=work_dir,
        venv=venv,
        min_free=Threshold() if min_free is None else Threshold.parse(min_free),
        prune=prune,
        dry_run=dry_run,
        uv=uv,
        engine=engine,
        gpu=gpu.value,
        accelerator=accelerator.value if accelerator else None,
        strict=strict,
        target=target,
        srun_args=srun_arg or (),
    )
    printout = Printout()
    if as_json:
        diagnosis = examine(options)
        printout.document(diagnosis)
    else:
        with printout.live():
            diagnosis = examine(options, printout)
        printout.conclusion(diagnosis)
    raise typer.Exit(0 if diagnosis.fit else 1)
