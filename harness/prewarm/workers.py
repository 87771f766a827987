"""Pulls onto the nodes of one cluster: a pod for each, all followed through one watch."""

import itertools
import math
import queue
import secrets
import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import suppress

from harness.cluster import admission
from harness.cluster.connection import Cluster, ClusterError, Object
from harness.cluster.watching import watch
from harness.model.errors import HarnessError, internal_error
from harness.model.labels import RUN_LABEL
from harness.prewarm.image import Image
from harness.prewarm.pod import Template
from harness.prewarm.pull import Pull
from harness.prewarm.record import Node
from harness.prewarm.turns import Stopped, Turns

_GLANCE_SECONDS = 0.25  # how soon a waiting thread sees that the work has been stopped


class Workers:
    def __init__(self, cluster: Cluster, image: Image, template: Template, turns: Turns, note: Callable[[str], None]):
        self._cluster = cluster
        self._image = image
        self._template = template
        self._turns = turns
        self._note = note
        # Two contexts may be one namespace.
        prefix = f"harness-prewarm-{template.run_id}-{secrets.token_hex(2)}"
        self._names = map(f"{prefix}-{{}}".format, itertools.count(1))
        self._mailboxes: dict[str, queue.SimpleQueue[Object | None]] = {}
        self._at_the_quota = threading.Lock()
        self._is_over = False
        self.lost: HarnessError | None = None  # why the remaining nodes cannot be tried

    def onto(self, nodes: Sequence[str], done: Callable[[Node], None]) -> None:
        threads = min(len(nodes), self._turns.most)
        left = deque([*nodes, *[None] * threads])

        def work() -> None:
            try:
                while (node := left.popleft()) is not None:
                    done(self._outcome(node))
            except Stopped:
                pass
            except Exception as error:
                self._lose(error)

        # As daemons, those that wait for room or for an answer do not hold up an interrupted process.
        workers = [threading.Thread(target=work, daemon=True) for _ in range(threads)]
        for thread in (threading.Thread(target=self._follow, daemon=True), *workers):
            thread.start()
        for worker in workers:
            worker.join()
        self._is_over = True

    def _follow(self) -> None:
        mine = f"{RUN_LABEL}={self._template.run_id}"
        try:
            for change in watch(self._cluster, self._cluster.path("pods"), math.inf, mine):
                if self._is_over:
                    return
                if mailbox := self._mailboxes.get(change.object.get("metadata", {}).get("name")):
                    mailbox.put(change.object if change.kind == "present" else None)
        except Exception as error:
            self._lose(error)

    def _lose(self, error: Exception) -> None:
        self.lost = self.lost or (error if isinstance(error, HarnessError) else internal_error(error))

    def _outcome(self, node: str) -> Node:
        while not self.lost:
            try:
                try:
                    with self._turns.turn():
                        return self._pull(node)
                except ClusterError as error:
                    if not admission.quota_refusal(self._cluster, error):
                        raise
                self._wait_for_room()  # without a turn, which another cluster can use
            except ClusterError as error:
                if error.is_by_policy:  # a policy may refuse one node and allow the next
                    return Node(name=node, status="failed", reason=error.said, fix=error.fix)
                self._lose(error)
            except Stopped:
                raise
            except Exception as error:
                self._lose(error)
        return Node(name=node, status="failed", reason="was not warmed before its cluster was given up")

    def _wait_for_room(self) -> None:
        """One asks for all, so that the requests do not grow with those who wait."""
        with self._at_the_quota:
            if not self.lost:
                pod, seconds = self._template.pod(next(self._names)), self._template.settings.queue_timeout
                self._note(f"a quota of the cluster '{self._cluster.context}' holds some nodes back")
                admission.patiently(lambda: admission.rehearse(self._cluster, pod), seconds, len)

    def _pull(self, node: str) -> Node:
        if self.lost:
            raise self.lost
        cluster, name = self._cluster, next(self._names)
        pull = Pull(cluster, self._image, name, node, self._template.settings.start_timeout)
        mailbox = self._mailboxes[name] = queue.SimpleQueue()
        may_exist = True
        try:
            try:
                cluster.create(cluster.path("pods"), self._template.pod(name, node))
            except ClusterError as error:
                may_exist = not 400 <= error.status < 500
                raise
            return self._await(pull, mailbox)
        finally:
            del self._mailboxes[name]
            if may_exist:
                self._delete(name)

    def _delete(self, name: str) -> None:
        path = self._cluster.path("pods", name)
        try:
            if self.lost or self._turns.stopped:  # one try: whoever waits for this has waited enough
                self._cluster.open("DELETE", path, {"gracePeriodSeconds": 0}, seconds=5).drain_conn()
            else:
                self._cluster.delete(path, grace=0)  # nothing runs in it, and a dead node would never confirm
        except ClusterError as error:
            if error.status != 404:
                self._note(f"the pod {name} is left for `harness clean`: {error.message}")

    def _await(self, pull: Pull, mailbox: "queue.SimpleQueue[Object | None]") -> Node:
        while not (ending := pull.overdue()):
            if self._turns.stopped:
                raise Stopped
            if self.lost:
                raise self.lost
            with suppress(queue.Empty):
                if ending := pull.after(mailbox.get(timeout=_GLANCE_SECONDS)):
                    break
        return ending
