"""A prewarm: in each cluster at once, ask for admission, choose the nodes and pull. Modal builds meanwhile."""

import secrets
import threading
import time
from collections.abc import Collection, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field

from harness.cluster import admission
from harness.cluster.connection import Cluster, Object, connect
from harness.cluster.objects import selector
from harness.model.errors import HarnessError, InputError, internal_error
from harness.model.interrupts import uninterrupted
from harness.model.kubernetes import PodSettings
from harness.model.report import Problem
from harness.model.units import format_duration
from harness.model.waits import Abandoned, wait_out
from harness.prewarm import modal_cache
from harness.prewarm.image import Pin
from harness.prewarm.modal_cache import ModalCache
from harness.prewarm.nodes import having, survey
from harness.prewarm.pod import Template, rehearsed
from harness.prewarm.record import Context, Node, Prewarmed
from harness.prewarm.turns import Turns
from harness.prewarm.workers import Workers

PARALLEL = 20
_DELETION_SECONDS = 10


@dataclass(frozen=True)
class Pool:
    """The nodes of one context that `settings` select. Its `start_timeout` is each node's time to pull."""

    context: str
    settings: PodSettings = field(default_factory=PodSettings)
    gpu_resource: str | None = None  # only nodes that have this, or that vendor's GPUs in a ResourceSlice


class Listener:
    """Hears of the work as it goes, from one thread at a time."""

    def planned(self, context: str, nodes: Sequence[Node]) -> None: ...
    def node(self, context: str, node: Node) -> None: ...
    def lost(self, context: str, problem: Problem) -> None: ...
    def note(self, note: str) -> None: ...
    def pulling(self, nodes: int) -> None: ...


def prewarm(
    reference: str,
    pools: Sequence[Pool],
    *,
    modal: ModalCache | None = None,
    parallel: int = PARALLEL,
    dry_run: bool = False,
    plain_http: Collection[str] = (),
    listener: Listener | None = None,
) -> Prewarmed:
    """Bad input raises before anything is touched. What goes wrong in a cluster is in that cluster's record."""
    if not pools and not modal:
        fix = "name each one with --context, or give --modal"
        raise InputError("no context is named, and there is no default", fix)
    run = _Run(reference, Turns(parallel), dry_run, plain_http, listener or Listener())
    return run.over([*pools, *filter(None, [modal])])


class _Run:
    def __init__(self, reference: str, turns: Turns, dry_run: bool, plain_http: Collection[str], listener: Listener):
        self._id = secrets.token_hex(6)
        self._reference = reference
        self._pin = Pin(reference, plain_http, self._note)
        self._turns = turns
        self._dry_run = dry_run
        self._listener = listener
        self._telling = threading.Lock()
        self._notes: list[str] = []
        self._modal_is_building = False

    def over(self, pools: Sequence[Pool | ModalCache]) -> Prewarmed:
        started = time.monotonic()
        records: dict[int, Context] = {}

        def work(place: int) -> None:
            pool = pools[place]
            records[place] = self._context(pool) if isinstance(pool, Pool) else self._modal(pool)

        threads = [threading.Thread(target=work, args=(place,), daemon=True) for place in range(len(pools))]
        try:
            for thread in threads:
                thread.start()
            for thread in threads:
                while thread.is_alive():
                    thread.join(0.25)
                    with self._telling:
                        self._listener.pulling(self._turns.taken + self._modal_is_building)
        finally:
            with uninterrupted(), suppress(Abandoned):  # `harness clean` removes what is left
                wait_out("the clusters to delete the pods", self._turns.stop, _DELETION_SECONDS)
        return Prewarmed(
            run=self._id,
            reference=self._reference,
            pinned=self._pin.image.pinned if self._pin.image else None,
            dry_run=self._dry_run,
            seconds=round(time.monotonic() - started, 3),
            notes=tuple(self._notes),
            contexts=tuple(records[place] for place in range(len(pools))),
        )

    def _context(self, pool: Pool) -> Context:
        nodes: dict[str, Node] = {}
        cluster, problem = None, None
        try:
            with closing(connect(pool.context, pool.settings.namespace)) as cluster:
                self._warm(cluster, pool, nodes)
        except Exception as caught:
            problem = self._lost(pool.context, caught)
        return Context(
            name=pool.context,
            namespace=cluster.namespace if cluster else pool.settings.namespace,
            nodes=tuple(nodes.values()),
            requests=cluster.requests if cluster else 0,
            error=problem,
        )

    def _modal(self, cache: ModalCache) -> Context:
        name = modal_cache.CONTEXT
        with self._telling:
            self._listener.planned(name, [Node(name=modal_cache.NODE, status="planned")])
        self._modal_is_building = True
        try:
            node = cache.warm(self._pin.get, self._dry_run)
        except Exception as caught:
            return Context(name=name, kind="modal", error=self._lost(name, caught))
        finally:
            self._modal_is_building = False
        with self._telling:
            self._listener.node(name, node)
        return Context(name=name, kind="modal", nodes=(node,))

    def _lost(self, context: str, caught: Exception) -> Problem:
        error = caught if isinstance(caught, HarnessError) else internal_error(caught)
        problem = Problem(summary=error.message, found=error.detail or None, fix=error.fix)
        with self._telling:
            self._listener.lost(context, problem)
        return problem

    def _warm(self, cluster: Cluster, pool: Pool, nodes: dict[str, Node]) -> None:
        def done(node: Node) -> None:
            with self._telling:
                nodes[node.name] = node
                self._listener.node(pool.context, node)

        admission.require_permissions(cluster, (*admission.TO_RUN_PODS, "list nodes", "get nodes"))
        image = self._pin.get()
        template, spec = self._admitted(cluster, image.pinned, pool.settings)
        has_gpus = having(cluster, pool.settings, pool.gpu_resource, self._note) if pool.gpu_resource else None
        nodes.update((node.name, node) for node in survey(cluster, spec, image, has_gpus))
        if not nodes:
            wanted = [
                selector(spec.get("nodeSelector") or {}),
                has_gpus and (pool.settings.device_class or pool.gpu_resource),
            ]
            which = "".join(f" with {words}" for words in [" and ".join(filter(None, wanted))] if words)
            fix = f"compare with: kubectl --context {pool.context} get nodes --show-labels"
            raise HarnessError(f"the cluster '{pool.context}' has no worker node{which}", fix)
        with self._telling:
            self._listener.planned(pool.context, list(nodes.values()))
        planned = [] if self._dry_run else [node.name for node in nodes.values() if node.status == "planned"]
        for node in [node for node in nodes.values() if self._dry_run or node.status != "planned"]:
            done(node)
        if planned:
            workers = Workers(cluster, image, template, self._turns, self._note)
            workers.onto(planned, done)
            if workers.lost and any(nodes[name].status != "warmed" for name in planned):
                raise workers.lost

    def _admitted(self, cluster: Cluster, image: str, settings: PodSettings) -> tuple[Template, Object]:
        def attempt() -> tuple[Template, Object]:
            return rehearsed(cluster, image, self._id, settings)

        def waiting(reason: str) -> None:
            self._note(f"waiting up to {format_duration(seconds)}: {reason}")

        seconds = 0 if self._dry_run else settings.queue_timeout
        return admission.patiently(attempt, seconds, waiting)

    def _note(self, note: str) -> None:
        with self._telling:
            if note not in self._notes:
                self._notes.append(note)
                self._listener.note(note)
