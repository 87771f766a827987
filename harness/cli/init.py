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
        from harness.scenario.cst.convert import convert

        text = convert(from_cst, image)
    elif image:
        from harness.report.text import one_line
        from harness.run.init import first_scenario

        text = first_scenario(image, lambda note: typer.echo(f"note: {one_line(note)}", err=True))
    else:
        raise InputError("there is nothing to write a scenario from", "give --image, or --from-cst")
    sys.stdout.buffer.write(text.encode())  # a scenario is UTF-8, whatever the locale
