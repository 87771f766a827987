"""`harness lint`."""

import gc
import os
from contextlib import nullcontext
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.earlier import DEFAULT_OUT
from harness.cli.errors import print_error
from harness.model.assignments import assignments
from harness.model.errors import InputError


def lint(
    invocation: typer.Context,
    scenario: Annotated[
        Path | None, typer.Option(metavar="FILE", help="What the image must satisfy. Default: ./harness.yaml.")
    ] = None,
    context: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The build context, where a script has staged it. Default: the scenario's."),
    ] = None,
    dockerfile: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The Dockerfile. Default: the scenario's, within the context.")
    ] = None,
    variables: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="Sets a variable of the scenario. Repeatable."),
    ] = None,
    build_arg: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME=VALUE", help="Sets an ARG, as for docker build, over the scenario's. Repeatable."),
    ] = None,
    workflow: Annotated[
        list[Path] | None,
        typer.Option(metavar="FILE", help="A GitHub Actions workflow whose cache variables to check. Repeatable."),
    ] = None,
    cache_variable: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A variable to check in workflows. Default: *UV_CACHE_DIR. Repeatable."),
    ] = None,
    cache_root: Annotated[
        list[str] | None,
        typer.Option(metavar="ROOT", help="What those must derive from. Default: the runner's workspace. Repeatable."),
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where the report goes.")] = DEFAULT_OUT,
    no_report: Annotated[bool, typer.Option("--no-report", help="Only print, and leave no files behind.")] = False,
    strict: Annotated[bool, typer.Option("--strict", help="Turns every warning into a failure.")] = False,
) -> None:
    """Check a Dockerfile, its lock and its workflows, with no engine.

    Exits 0 if nothing is wrong, warnings aside, 1 if it found a problem, and 2 if it could not read its input.
    """
    gc.disable()  # the process is short, and collecting while it imports would be a tenth of it
    from tempfile import TemporaryDirectory

    from harness.lint.command import Options
    from harness.lint.command import lint as run
    from harness.report.terminal import Terminal

    assigned, arguments = assignments(variables), _build_args(build_arg or [])
    terminal = Terminal()
    with TemporaryDirectory(prefix="harness-") if no_report else nullcontext(out) as place:
        contract = (workflow or (), cache_variable or (), cache_root or ())
        options = Options(scenario, context, dockerfile, assigned, *contract, Path(place), strict, arguments)
        report, folder = run(options, terminal, invocation.obj)
    if problem := report.error:
        print_error(problem.summary, problem.found, problem.fix)
    terminal.verdict(report, None if no_report else folder)
    gc.freeze()  # nor at exit
    raise typer.Exit(report.verdict.exit_code)


def _build_args(texts: list[str]) -> dict[str, str]:
    """As with docker build, a bare name takes its value from the environment, if it is set there."""
    found = {}
    for name, equals, value in (text.partition("=") for text in texts):
        if not name:
            raise InputError("--build-arg takes NAME=VALUE, or the NAME of a variable")
        if equals or name in os.environ:
            found[name] = value if equals else os.environ[name]
    return found
