"""`harness history`."""

import os
import sys
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.earlier import DEFAULT_NIGHT
from harness.model.errors import HarnessError, InputError
from harness.model.outputs import refuse_overwriting
from harness.model.units import count, parse_duration

DEFAULT_HISTORY = DEFAULT_NIGHT / "history.db"
_LISTED_BY_DEFAULT = 50


class Verdict(StrEnum):
    QUALIFIED = "qualified"
    REJECTED = "rejected"
    ERROR = "error"
    INCOMPLETE = "incomplete"


def history(
    path: Annotated[Path, typer.Option("--history", metavar="FILE", help="The SQLite file.")] = DEFAULT_HISTORY,
    image: Annotated[str | None, typer.Option(metavar="GLOB", help="Only this image, by its name in the plan.")] = None,
    scenario: Annotated[str | None, typer.Option(metavar="GLOB", help="Only this scenario.")] = None,
    target: Annotated[str | None, typer.Option(metavar="GLOB", help="Only this target.")] = None,
    night: Annotated[str | None, typer.Option(metavar="GLOB", help="Only the nightly run with this id.")] = None,
    digest: Annotated[str | None, typer.Option(metavar="HEX", help="Only this digest; a part will do.")] = None,
    verdict: Annotated[Verdict | None, typer.Option(help="Only this verdict.")] = None,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Only the last 12h or 7d, or since a date.")] = None,
    flagged: Annotated[bool, typer.Option("--flagged", help="Only runs with a slow step or a flipped check.")] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            min=0, max=1 << 40, metavar="N", help="The newest N; 0 for all. Default: 50 in the table, else all."
        ),
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Prints the runs as JSON.")] = False,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Writes the runs as a page.")] = None,
    add: Annotated[
        list[Path] | None,
        typer.Option(metavar="REPORT", help="Records a report of `harness qualify`, and prints its flags. Repeatable."),
    ] = None,
    forget: Annotated[
        str | None, typer.Option(metavar="TIME", help="Deletes every run older than this, like 90d, or than a date.")
    ] = None,
) -> None:
    """List earlier runs, with their slow steps and flipped checks."""
    from harness.history import view
    from harness.history.store import Filter, History

    wanted = Filter(image, scenario, target, night, digest, verdict, since and _moment("--since", since), flagged)
    store = History(path)
    if (add or forget) and (wanted != Filter() or limit is not None or as_json or html):
        raise InputError("--add and --forget take no filter, and list nothing", "run them by themselves")
    refuse_overwriting("--html", [html] if html else [], [path, Path(f"{path}-journal")])
    refuse_overwriting("--history", [path], add or ())
    if add:
        from harness.history.adding import add_reports

        show(add_reports(store, add))
    if forget:
        show([f"forgot {count(store.forget(_moment('--forget', forget)), 'run')}"])
    if add or forget:
        return
    most = _LISTED_BY_DEFAULT if limit is None and not as_json and not html else limit
    runs = store.runs(wanted, most and most + 1)
    runs, more = runs[: most or None], bool(most and len(runs) > most)
    if html:
        from harness.report.html import render_history

        try:
            html.write_text(render_history(runs), encoding="utf-8")
        except OSError as error:
            raise HarnessError(f"cannot write {html}: {error.strerror}", "choose another --html") from None
    if as_json:
        show([view.as_json(runs)])
    elif html:
        show([f"wrote {count(len(runs), 'run')} to {html}"])
    else:
        show(view.table(runs) if runs else ["no run matches" if wanted != Filter() else "no run is recorded yet"])
        show(["there are older runs: see all with --limit 0"] if more else [])


def show(lines: Iterable[str]) -> None:
    try:
        sys.stdout.write("".join(f"{line}\n" for line in lines))
        sys.stdout.flush()
    except BrokenPipeError:  # as into `head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _moment(option: str, text: str) -> str:
    try:
        moment = datetime.fromisoformat(text)
        moment = moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        try:
            moment = datetime.now(UTC) - timedelta(seconds=parse_duration(text))
        except ValueError as error:
            raise InputError(f"{option}: {error}", "or write a date, like 2026-01-31") from None
    return moment.replace(tzinfo=None).isoformat(timespec="seconds") + "Z"
