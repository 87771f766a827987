"""Cleans every place at once. One that cannot be reached costs only itself."""

import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing
from functools import partial

from harness.clean.leftovers import sweep
from harness.clean.record import Cleaned, Item, Place
from harness.model.errors import HarnessError, internal_error
from harness.model.kubernetes import TARGET_PREFIX
from harness.model.report import Problem
from harness.model.waits import each, waiting_for


def clean(
    docker: bool,
    contexts: Sequence[str] = (),
    namespaces: Sequence[str] = (),
    runs: Collection[str] = (),
    dry_run: bool = False,
    slurm: bool = False,
    unused_for: float | None = None,
) -> Cleaned:
    """With no `namespaces`, each context's own. `runs` narrows the search, and makes no live run a leftover.

    With `unused_for`, it also cleans the images that were converted for Apptainer.
    """
    jobs = [partial(_engine, runs, dry_run)] if docker else []
    within: Sequence[str | None] = namespaces or (None,)
    jobs += [partial(_cluster, context, namespace, runs, dry_run) for context in contexts for namespace in within]
    jobs += [partial(_slurm, runs, dry_run)] if slurm else []
    jobs += [partial(_conversions, unused_for, dry_run)] if unused_for else []
    return Cleaned(dry_run=dry_run, places=tuple(each(lambda job: job(), jobs, len(jobs))))


def _engine(runs: Collection[str], dry_run: bool) -> Place:
    def items() -> Iterator[Item]:
        from harness.clean.engine import found_in, now
        from harness.image.engine import Engine

        engine = Engine("name another place with --context, --slurm or --apptainer")
        yield from sweep(found_in(engine), now(engine), runs, dry_run)

    with waiting_for("the engine"):
        kept, problem = _gathered(items)
    return Place(target="docker", items=kept, error=problem)


def _cluster(context: str, namespace: str | None, runs: Collection[str], dry_run: bool) -> Place:
    def items() -> Iterator[Item]:
        from harness.clean.cluster import found_in, now
        from harness.cluster.admission import require_permissions
        from harness.cluster.connection import connect

        nonlocal namespace
        with closing(connect(context, namespace)) as cluster:
            namespace = cluster.namespace
            require_permissions(cluster, ["list pods"] if dry_run else ["list pods", "delete pods"])
            yield from sweep(found_in(cluster), now(cluster), runs, dry_run)

    kept, problem = _gathered(items)
    return Place(target=TARGET_PREFIX + context, namespace=namespace, items=kept, error=problem)


def _slurm(runs: Collection[str], dry_run: bool) -> Place:
    from harness.clean.slurm import found_in_queue

    with waiting_for("Slurm"):
        kept, problem = _gathered(lambda: sweep(found_in_queue(), time.time(), runs, dry_run))
    return Place(target="slurm", items=kept, error=problem)


def _conversions(unused_for: float, dry_run: bool) -> Place:
    from harness.clean import conversions

    with waiting_for("the removal of converted images"):
        kept, problem = _gathered(lambda: conversions.sweep(unused_for, dry_run))
    return Place(target="apptainer", items=kept, error=problem)


def _gathered(items: Callable[[], Iterator[Item]]) -> tuple[tuple[Item, ...], Problem | None]:
    """What was done before an error is still reported."""
    done: list[Item] = []
    try:
        done.extend(items())
    except Exception as caught:
        error = caught if isinstance(caught, HarnessError) else internal_error(caught)
        return tuple(done), Problem(summary=error.message, found=error.detail or None, fix=error.fix)
    return tuple(done), None
