"""`harness nightly`."""

import os
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.earlier import DEFAULT_NIGHT
from harness.cli.history import DEFAULT_HISTORY
from harness.cli.qualify import GpuMode
from harness.model.assignments import assignments
from harness.model.errors import InputError


def nightly(
    invocation: typer.Context,
    plan: Annotated[Path, typer.Option(metavar="FILE", help="The images, scenarios and targets.")],
    out: Annotated[
        Path, typer.Option(metavar="DIR", help="Where the nightly run's record and its jobs' reports go.")
    ] = DEFAULT_NIGHT,
    variables: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="Sets a variable of the plan. Repeatable.")
    ] = None,
    gpu: Annotated[GpuMode | None, typer.Option(help="Overrides the plan's, which is `require` by default.")] = None,
    history: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The SQLite file of earlier runs. Default: history.db in --out.")
    ] = None,
    sign_key: Annotated[
        str | None, typer.Option(metavar="FILE|env://NAME", help="Signs each report, as qualify does.")
    ] = None,
    apply: Annotated[
        bool, typer.Option("--apply", help="Promotes and prewarms what passes. Without it, says what it would do.")
    ] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="A slow step or a flipped check withholds the promotion, and exits 1.")
    ] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Begins a new night even if one could be resumed.")] = False,
    resume: Annotated[
        bool, typer.Option("--resume", help="Goes on with the nightly run in --out even if it is old or has finished.")
    ] = False,
    keep_images: Annotated[bool, typer.Option("--keep-images", help="Leaves the images that it pulls.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Checks the plan and lists its jobs.")] = False,
) -> None:
    """Qualify many images on many targets, and promote what passes.

    An interrupted night resumes. Exits with the code of its worst job; a refused promotion is 1,
    and one that failed is 2.
    """
    from harness.nightly.load import load_plan
    from harness.nightly.outputs import files_of, protect
    from harness.nightly.run import NightOptions
    from harness.nightly.run import nightly as run

    if fresh and resume:
        raise InputError("--fresh begins a new night, and --resume goes on with the last", "drop one of them")
    options = NightOptions(
        plan=plan,
        out=out,
        history=history or out / DEFAULT_HISTORY.name,
        variables=assignments(variables),
        gpu=gpu.value if gpu else None,
        start="fresh" if fresh else "resume" if resume else "auto",
        sign_key=sign_key,
        apply=apply,
        strict=strict,
        keep_images=keep_images,
        dry_run=dry_run,
    )
    if not dry_run:
        named = (
            files_of(load_plan(plan, options.variables, options.gpu, invocation.obj)) if os.path.isfile(plan) else ()
        )  # not a pipe
        protect(out, options.history, [plan, Path(sign_key) if sign_key else None, *named])
    raise typer.Exit(run(options, invocation.obj))
