"""The commands of `harness`. Each imports its work when it runs, so that --help is quick."""

from collections.abc import Sequence
from importlib import import_module
from typing import Annotated

import typer

from harness import __version__

# Each is the function of that name in the module of that name.
COMMANDS = (
    "qualify",
    "init",
    "lint",
    "preflight",
    "promote",
    "nightly",
    "history",
    "diff",
    "prewarm",
    "doctor",
    "clean",
    "explain",
    "schema",
)


def app_for(arguments: Sequence[str]) -> typer.Typer:
    """With only what these arguments can reach: setting up every option of every command takes as long as a check."""
    app = typer.Typer(
        help="Decides whether a GPU container image is fit to promote.",
        no_args_is_help=True,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,
        context_settings={"help_option_names": ["-h", "--help"]},
    )
    app.callback()(_options)
    first = arguments[0] if arguments else None
    for name in [first] if first in COMMANDS else COMMANDS:
        command = getattr(import_module(f"harness.cli.{name}"), name)
        app.command(name, help=command.__doc__)(_only_listed if first in ("-h", "--help") else command)
    return app


def _only_listed() -> None:
    pass


def _print_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"harness {__version__}")
        raise typer.Exit


def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    pass
