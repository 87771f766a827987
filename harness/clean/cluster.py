"""Finds the pods that the harness made in a namespace."""

import time
from collections.abc import Iterator
from email.utils import parsedate_to_datetime
from functools import partial

from harness.clean.leftovers import Found, moment
from harness.cluster.connection import Cluster, ClusterError
from harness.model.labels import EXPIRES_LABEL, RUN_LABEL

_OURS = f"app.kubernetes.io/managed-by=harness,{RUN_LABEL},{EXPIRES_LABEL}"


def now(cluster: Cluster) -> float:
    """The earlier of two clocks, so that one which runs ahead ends nobody's run."""
    answer = cluster.retrying(lambda: cluster.open("GET", "/version", {}))
    answer.drain_conn()
    try:
        return min(time.time(), parsedate_to_datetime(answer.headers.get("Date", "")).timestamp() + 1)
    except ValueError:
        return time.time()


def found_in(cluster: Cluster) -> Iterator[Found]:
    _require_the_namespace(cluster)
    for pod in cluster.items(cluster.path("pods"), _OURS):
        metadata = pod["metadata"]
        name, labels = metadata["name"], metadata["labels"]
        # Labels get copied along with a manifest. The harness names a pod for its run, and no controller has it.
        is_named = name.startswith("harness-") and f"-{labels[RUN_LABEL]}" in name
        if is_named and not any(owner.get("controller") for owner in metadata.get("ownerReferences") or ()):
            remove = partial(_remove, cluster, name, metadata["uid"], "deletionTimestamp" in metadata)
            yield Found("pod", name, labels[RUN_LABEL], moment(labels[EXPIRES_LABEL]), remove)


def _require_the_namespace(cluster: Cluster) -> None:
    """One that does not exist lists as empty, which would read as clean."""
    try:
        cluster.get(f"/api/v1/namespaces/{cluster.namespace}")
    except ClusterError as error:
        if error.status != 403:  # an account that is bound within a namespace proves that it exists
            raise


def _remove(cluster: Cluster, name: str, uid: str, is_terminating: bool) -> str | None:
    if is_terminating:  # to force it would give away a GPU that it may still hold
        return "it has been deleted, and waits for its node or a finalizer"
    cluster.delete(cluster.path("pods", name), uid=uid)
    return None
