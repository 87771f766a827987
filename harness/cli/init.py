"""`harness init`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from harness.model.errors import InputError


def init(
    image: Annotated[
        str | None,
        typer.Option(metavar="REF", help="The image to look into. With --from-cst it is only named in the scenario."),
    ] = None,
    from_cst: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Converts this container-structure-test file, YAML or JSON, instead."),
    ] = None,
    target: Annotated[
        str, typer.Option(metavar="WHERE", help="Where to look into it: any target of qualify that takes an image.")
    ] = "docker",
    srun_arg: Annotated[
        list[str] | None, typer.Option(metavar="OPTION", help="On Slurm: an option for srun. Repeatable.")
    ] = None,
) -> None:
    """Write a first scenario to stdout.

    For example: harness init --image trainer:nightly > harness.yaml
    """
    from harness.scenario.schema import valid_reference

    try:
        image = None if image is None else valid_reference(image)
    except ValueError as error:
        raise InputError(f"--image: {error}") from None
    if from_cst:
        if target != "docker" or srun_arg:
            raise InputError("--from-cst only converts a file, and needs no target", "drop --target and --srun-arg")
        from harness.scenario.cst.convert import convert

        text = convert(from_cst, image)
    elif image:
        from harness.report.text import one_line
        from harness.run.init import first_scenario

        text = first_scenario(
            image, lambda note: typer.echo(f"note: {one_line(note)}", err=True), target, srun_arg or ()
        )
    else:
        raise InputError("there is nothing to write a scenario from", "give --image, or --from-cst")
    sys.stdout.buffer.write(text.encode())  # a scenario is UTF-8, whatever the locale
