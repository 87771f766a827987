"""`harness init`."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from harness.model.errors import InputError


def init(
    image: Annotated[
        str | None,
        typer.Option(metavar="REF", help="The image to look into. A conversion only names it in the scenario."),
    ] = None,
    from_cst: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Converts this container-structure-test file, YAML or JSON, instead."),
    ] = None,
    from_goss: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Converts this goss file, YAML or JSON, and lists what it could not."),
    ] = None,
    start: Annotated[
        bool,
        typer.Option(
            "--start",
            help="With --from-goss: starts the image's command first, even with no port, process or http test.",
        ),
    ] = False,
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
    from harness.report.text import one_line
    from harness.scenario.schema import valid_reference

    def note(words: str) -> None:
        typer.echo(f"note: {one_line(words)}", err=True)

    if from_cst and from_goss:
        raise InputError("--from-cst and --from-goss cannot go together", "convert each, and `extends` the two")
    if (from_cst or from_goss) and (target != "docker" or srun_arg):
        option = "--from-cst" if from_cst else "--from-goss"
        raise InputError(f"{option} only converts a file, and needs no target", "drop --target and --srun-arg")
    if start and not from_goss:
        raise InputError("--start has no use without --from-goss")
    try:
        image = None if image is None else valid_reference(image)
    except ValueError as error:
        raise InputError(f"--image: {error}") from None
    if from_cst:
        from harness.scenario.cst.convert import convert

        text = convert(from_cst, image)
    elif from_goss:
        from harness.scenario.goss.convert import convert as convert_goss

        text = convert_goss(from_goss, image, note, start)
    elif image:
        from harness.run.init import first_scenario

        text = first_scenario(image, note, target, srun_arg or ())
    else:
        raise InputError("there is nothing to write a scenario from", "give --image, --from-cst or --from-goss")
    sys.stdout.buffer.write(text.encode())  # a scenario is UTF-8, whatever the locale
