"""The commands of `harness`. Each imports its work when it runs, so that --help is quick."""

import io
import sys
from collections.abc import Sequence
from importlib import import_module
from itertools import dropwhile, pairwise
from typing import Annotated, Any, cast

import typer
from typer.core import TyperGroup

from harness import __version__
from harness.cli.arguments import read
from harness.cli.errors import COULD_NOT_TELL, masked
from harness.model.secrets import Secrets, is_secret_name

_UsageError: Any = typer.BadParameter.__base__  # typer has no public name for it
_OWN = ("--help", "--version")  # any other option before the command is a mistake in a line that meant to run it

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


class Invocation:
    def __init__(self, arguments: Sequence[str], secrets: Secrets) -> None:
        self._secrets = secrets  # a command finds them in its context
        self._arguments = list(arguments[1:] if arguments[:1] == ["--"] else arguments)
        self._group = cast(TyperGroup, typer.main.get_command(_app_for(self._arguments)))
        name, *words = list(dropwhile(lambda word: word.startswith("--") and word not in _OWN, self._arguments)) or [""]
        command = self._group.commands.get(name)
        self.line = read(name, words if command else (), command.params if command else ())

    def run(self) -> int:
        """Returns the exit code."""
        self.line.require_utf8()
        try:
            return int(
                self._group.main(self._arguments, prog_name="harness", standalone_mode=False, obj=self._secrets) or 0
            )
        except _UsageError as error:
            self._declare_stray_values()
            error.show(said := io.StringIO())
            sys.stderr.write(masked(self._secrets.mask_known(said.getvalue())))
            raise SystemExit(COULD_NOT_TELL) from None

    def _declare_stray_values(self) -> None:
        """As in `--set TOKEN value`, or a secret with a space and no quotes."""
        is_open = False
        for before, each in pairwise(self.line.given):
            if before.option:
                name, _, value = (before.value or "").partition("=")
                is_open = before.option in ("--set", "--build-arg") and (not value or is_secret_name(name))
            if is_open and not each.option and each.value and not each.value.startswith("--"):
                self._secrets.declare(each.value)


def _app_for(arguments: Sequence[str]) -> typer.Typer:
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
