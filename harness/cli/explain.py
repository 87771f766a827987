"""`harness explain`."""

from typing import Annotated

import typer

from harness.model.errors import InputError


def explain(
    code: Annotated[
        str | None,
        typer.Argument(metavar="[CODE]", help="Like elf.missing-library, or an area like elf. Default: list them all."),
    ] = None,
) -> None:
    """Say what a finding's code means, and how to fix it."""
    from harness.model.codes import codes, unknown
    from harness.report import text

    if listed := [each for each in codes().values() if code is None or each.name.startswith(f"{code.lower()}.")]:
        width = max(len(each.name) for each in listed)
        typer.echo("\n".join(f"{each.name:<{width}}  {each.means.partition('. ')[0].rstrip('.')}" for each in listed))
        return
    if (known := codes().get(str(code).lower())) is None:
        raise InputError(unknown(str(code)))
    entry = f'accept: [{{code: {known.name}, subject: "GLOB", reason: "why", until: YYYY-MM-DD}}]'
    rows = [("means", known.means), ("subject", known.subject), ("fix", known.fix)]
    rows.append(("accept", "\n".join(filter(None, [None if known.not_checked else entry, known.if_accepted]))))
    typer.echo(f"{known.name}\n{text.details(iter(rows), '    ')}")
