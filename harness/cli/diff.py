"""`harness diff`."""

import json
import os
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.history import DEFAULT_HISTORY, show


def diff(
    first: Annotated[str, typer.Argument(metavar="A", help="A report, its folder, a nightly folder, or a run's id.")],
    second: Annotated[
        str | None, typer.Argument(metavar="[B]", help="The later one. Without it, A is compared with its last run.")
    ] = None,
    history: Annotated[
        Path | None, typer.Option(metavar="FILE", help=f"Default: that of A's nightly run, else {DEFAULT_HISTORY}.")
    ] = None,
    all_timings: Annotated[bool, typer.Option("--all-timings", help="Also shows times that barely moved.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Prints the diff as JSON.")] = False,
    strict: Annotated[
        bool, typer.Option("--strict", help="Exits 1 if the verdict, the scope or a check got worse.")
    ] = False,
) -> None:
    """Show what changed between two runs.

    Compares verdicts, timings, package versions, size and driver; for nightly runs, job by job.
    """
    from harness.history.comparison import Sides
    from harness.history.store import History
    from harness.report import diff_text
    from harness.report.diff import Diff

    nights = (folder for folder in (Path(first), *Path(first).parents) if os.path.exists(folder / "night.json"))
    around = (folder / DEFAULT_HISTORY.name for folder in nights)
    sides = Sides(History(history or next(filter(os.path.exists, around), DEFAULT_HISTORY)))
    found = sides.since_last_time(first) if second is None else sides.between(first, second)
    if as_json:
        show([json.dumps(found.model_dump(mode="json", by_alias=True), indent=2)])
    elif isinstance(found, Diff):
        show([diff_text.render(found, all_timings)])
    else:
        show([diff_text.render_night(found, all_timings)])
    raise typer.Exit(int(strict and found.worse))
