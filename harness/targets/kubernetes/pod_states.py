"""The latest state of each pod of a run, kept by one watch in the background.

An evicted pod is soon gone, and its reason with it, so asking afterwards would be too late.
"""

import math
import threading
import time
from collections.abc import Set

from harness.cluster import objects
from harness.cluster.connection import Cluster, ClusterError, Object
from harness.cluster.watching import watch
from harness.model.labels import RUN_LABEL


class PodStates:
    def __init__(self, cluster: Cluster, run_id: str) -> None:
        self.latest: dict[str, Object] = {}
        self.gone: set[str] = set()
        self.blind: ClusterError | None = None  # why the watch is down, once its retries are spent
        self._cluster = cluster
        self._selector = objects.selector({RUN_LABEL: run_id})
        self._changed = threading.Condition()
        self._closed = False
        self._watcher = threading.Thread(target=self._follow, daemon=True)

    def expect(self, pod: Object) -> None:
        self.latest.setdefault(pod["metadata"]["name"], pod)
        if self._watcher.ident is None:
            self._watcher.start()

    def await_change(self, seen: Object, seconds: float = 0.5) -> None:
        with self._changed:
            self._changed.wait_for(lambda: self.latest[seen["metadata"]["name"]] is not seen, seconds)

    def await_removal(self, names: Set[str], seconds: float) -> None:
        with self._changed:
            self._changed.wait_for(lambda: names <= self.gone or self.blind, seconds)

    def close(self) -> None:
        self._closed = True

    def _follow(self) -> None:
        while not self._closed:
            try:
                for change in watch(self._cluster, self._cluster.path("pods"), math.inf, self._selector):
                    self.blind = None
                    if self._closed:
                        return
                    if change.kind != "current":
                        self._record(change.object, change.kind == "deleted")
            except ClusterError as error:
                self.blind = error
                time.sleep(1)

    def _record(self, pod: Object, is_deleted: bool) -> None:
        name = pod["metadata"]["name"]
        with self._changed:
            if is_deleted:
                self.gone.add(name)
                pod = {**self.latest.get(name, {}), **pod, "metadata": {**pod["metadata"], "deletionTimestamp": "now"}}
            self.latest[name] = pod
            self._changed.notify_all()
