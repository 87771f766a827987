"""`harness clean`."""

from typing import Annotated

import typer


def clean(
    context: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A context of the kubeconfig, or in-cluster. Repeatable.")
    ] = None,
    namespace: Annotated[
        list[str] | None,
        typer.Option(
            "--namespace", "-n", metavar="NAME", help="Where to look. Repeatable. Default: the context's own."
        ),
    ] = None,
    docker: Annotated[bool, typer.Option("--docker", help="Cleans the engine as well as the others.")] = False,
    slurm: Annotated[bool, typer.Option("--slurm", help="Cancels your jobs whose runs have died.")] = False,
    apptainer: Annotated[
        bool, typer.Option("--apptainer", help="Removes unfinished conversions, and converted images that lie unused.")
    ] = False,
    unused_for: Annotated[
        str | None, typer.Option(metavar="TIME", help="When --apptainer removes a converted image. Default: 14d.")
    ] = None,
    run: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Looks only at this run's objects. Repeatable.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Says what would go, and removes nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Prints one JSON document instead of text.")] = False,
) -> None:
    """Remove the containers, volumes, pods, Slurm jobs and conversions that killed runs left behind.

    With no place named, cleans the engine. Nothing of a live run or of anyone else is touched.

    Exits 0 if no leftover remains, 1 if one could not be removed, and 2 if a place could not be searched.
    """
    from pydantic import TypeAdapter, ValidationError

    from harness.clean.run import clean as clean_up
    from harness.clean.view import rendered
    from harness.model.errors import InputError
    from harness.model.kubernetes import Namespace
    from harness.model.units import parse_duration

    contexts, namespaces, runs = (list(dict.fromkeys(values or ())) for values in (context, namespace, run))
    for option, values in (("--context", contexts), ("--run", runs)):
        if "" in values:  # what an unset variable gives
            raise InputError(f"{option} is empty")
    if namespaces and not contexts:
        raise InputError("--namespace needs --context: there is no default context")
    try:
        TypeAdapter(list[Namespace]).validate_python(namespaces)
    except ValidationError as error:
        raise InputError(f"--namespace: {error.errors()[0]['msg'].removeprefix('Value error, ')}") from None
    if unused_for is not None and not apptainer:
        raise InputError("--unused-for needs --apptainer")
    if runs and apptainer:
        raise InputError("--run has no meaning with --apptainer: runs share converted images", "drop one of them")
    try:
        seconds = parse_duration("14d" if unused_for is None else unused_for) if apptainer else None
    except ValueError as error:
        raise InputError(f"--unused-for: {error}") from None
    docker = docker or not (contexts or slurm or apptainer)
    record = clean_up(docker, contexts, namespaces, runs, dry_run, slurm, seconds)
    typer.echo(rendered(record, as_json))
    raise typer.Exit(record.exit_code)
