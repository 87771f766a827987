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
    docker: Annotated[bool, typer.Option("--docker", help="Cleans the engine as well as the contexts.")] = False,
    run: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="Looks only at this run's objects. Repeatable.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Says what would go, and removes nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Prints one JSON document instead of text.")] = False,
) -> None:
    """Remove the containers, volumes and pods that killed runs left behind.

    With no --context, cleans the engine. Nothing of a live run or of anyone else is touched.

    Exits 0 if no leftover remains, 1 if one could not be removed, and 2 if a place could not be searched.
    """
    from pydantic import TypeAdapter, ValidationError

    from harness.clean.run import clean as clean_up
    from harness.clean.view import rendered
    from harness.model.errors import InputError
    from harness.model.kubernetes import Namespace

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
    record = clean_up(docker or not contexts, contexts, namespaces, runs, dry_run)
    typer.echo(rendered(record, as_json))
    raise typer.Exit(record.exit_code)
