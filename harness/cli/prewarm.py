"""`harness prewarm`."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from harness.cli.doctor import Accelerator


def prewarm(
    image: Annotated[str, typer.Option(metavar="REF", help="A tag, which is read once, or a digest.")],
    context: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="A context of the kubeconfig, or in-cluster. Repeatable; there is no default."
        ),
    ] = None,
    modal: Annotated[
        bool, typer.Option("--modal", help="Builds it into Modal's image cache. Needs the `modal` extra.")
    ] = False,
    modal_secret: Annotated[
        str | None, typer.Option(metavar="NAME", help="A secret on Modal to pull from a private registry with.")
    ] = None,
    namespace: Annotated[
        str | None,
        typer.Option("--namespace", "-n", metavar="NAME", help="Where the pods go. Default: each context's own."),
    ] = None,
    node_selector: Annotated[
        list[str] | None, typer.Option(metavar="LABEL=VALUE", help="Only nodes with this label. Repeatable.")
    ] = None,
    accelerator: Annotated[Accelerator | None, typer.Option(help="Only nodes with this kind of GPU.")] = None,
    toleration: Annotated[
        list[str] | None,
        typer.Option(metavar="KEY[=VALUE][:EFFECT]", help="Also nodes with this taint. Repeatable."),
    ] = None,
    pull_secret: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="A secret of the namespace to pull with. Repeatable.")
    ] = None,
    pod: Annotated[Path | None, typer.Option(metavar="FILE", help="The pods' settings, as for qualify.")] = None,
    parallel: Annotated[
        int, typer.Option(metavar="N", min=1, max=500, help="The most nodes pulling at once, over all contexts.")
    ] = 20,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long each node, and Modal, may take. Default: 30m.")
    ] = None,
    queue_timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long to wait for room in a quota. Default: 15m.")
    ] = None,
    plain_http: Annotated[
        list[str] | None, typer.Option(metavar="HOST", help="A registry that may be read without TLS. Repeatable.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Lists the nodes, and creates nothing.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Prints one JSON document instead of text.")] = False,
) -> None:
    """Pull one digest onto every matching node of several clusters, and into Modal's image cache.

    It holds no GPU and runs nothing of the image.

    Exits 0 if every node has the image, 1 if a node failed, 2 if a cluster could not be used, and 3 if a
    node was skipped. Modal counts as a cluster of one node.
    """
    from harness.prewarm.options import modal_of, pools_of
    from harness.prewarm.run import prewarm as warm
    from harness.prewarm.view import Printout
    from harness.run.pod_settings import pod_settings

    given = {
        "--toleration": toleration,
        "--pull-secret": pull_secret,
        "--timeout": timeout,
        "--queue-timeout": queue_timeout,
    }
    settings = pod_settings(pod, namespace, node_selector or ())
    pools = pools_of(context or (), settings, given, accelerator.value if accelerator else None)
    cache = modal_of(modal, modal_secret, timeout, lone_pull_secret=bool(pull_secret and not pools))
    run = partial(warm, image, pools, modal=cache, parallel=parallel, dry_run=dry_run, plain_http=plain_http or ())
    printout = Printout()
    if as_json:
        record = run()
        printout.document(record)
    else:
        with printout.live():
            record = run(listener=printout)
        printout.conclusion(record)
    raise typer.Exit(record.exit_code)
