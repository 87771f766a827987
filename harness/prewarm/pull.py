"""One node's pull: reads its pod's statuses until the node has the image, or will not get it."""

import math
import time
from contextlib import suppress

from harness.cluster.connection import NODES, Cluster, ClusterError, Object
from harness.model.units import format_duration, shortened
from harness.prewarm.image import Image
from harness.prewarm.pod import Pulled, Stuck, judge
from harness.prewarm.record import Node

_TRIES = 3  # of the kubelet's, for a transient error
_SILENT_SECONDS = 120  # a live kubelet reports on a new pod within seconds, however long its pull takes
_FIRST_LOOK_SECONDS = 45
_SETUP_FAILURES = ("FailedCreatePodSandBox", "NetworkNotReady", "FailedMount")


class Pull:
    def __init__(self, cluster: Cluster, image: Image, pod: str, node: str, seconds: float) -> None:
        self._cluster = cluster
        self._image = image
        self._pod = pod
        self._node = node
        self._limit = seconds
        self._started = time.monotonic()
        self._next_look: float = _FIRST_LOOK_SECONDS
        self._is_taken = False  # by the kubelet
        self._failures = 0
        self._last: Stuck | None = None

    @property
    def _waited(self) -> float:
        return time.monotonic() - self._started

    def after(self, pod: Object | None) -> Node | None:
        """`pod` is its latest state, or None if it has been deleted."""
        if pod is None:
            is_gone = self._cluster.find(f"{NODES}/{self._node}") is None
            return self._failed("left the cluster during the pull" if is_gone else "something else deleted its pod")
        status, state = pod.get("status", {}), judge(pod)
        self._is_taken = self._is_taken or "startTime" in status
        if isinstance(state, Pulled):
            return self._confirmed(state.digest)
        if state is None:
            return None
        if status.get("reason") == "DeadlineExceeded":
            return self._too_late()
        if state.is_transient:
            self._failures += state.reason.startswith("ErrImagePull") and state != self._last
            self._last = state
            if self._failures < _TRIES:
                return None
        return self._failed(state.reason, state.fix)

    def overdue(self) -> Node | None:
        waited = self._waited
        if not self._is_taken and waited > min(self._limit, _SILENT_SECONDS):
            reason = f"its kubelet did not take the pod in {format_duration(min(self._limit, _SILENT_SECONDS))}"
            return self._failed(reason, "see why with: kubectl describe node")
        if waited > self._limit:
            return self._too_late()
        if self._is_taken and waited > self._next_look:
            self._next_look = waited * 2
            if said := self._setup_failure(_TRIES):
                return self._failed(said, "check `runtime_class`, and the node's runtime and network plugin")
        return None

    def _too_late(self) -> Node:
        cause = self._setup_failure(1) or (self._last.reason if self._last else None)
        reason = f"did not have the image after {format_duration(self._limit)}"
        return self._failed(f"{reason}: {cause}") if cause else self._failed(reason, "raise --timeout")

    def _setup_failure(self, times: int) -> str | None:
        """A pod that cannot be set up has the same status as one that is pulling. Only its events differ."""
        events: list[Object] = []
        with suppress(ClusterError):
            events.extend(self._cluster.items(self._cluster.path("events"), fields=f"involvedObject.name={self._pod}"))
        if any(event.get("reason") in ("Pulling", "Pulled") for event in events):
            self._next_look = math.inf
            return None
        failures = [event for event in events if event.get("reason") in _SETUP_FAILURES]
        if sum(event.get("count") or 1 for event in failures) < times:
            return None
        return shortened(f"{failures[-1]['reason']}: {failures[-1].get('message', '')}", 600)

    def _failed(self, reason: str, fix: str | None = None) -> Node:
        return Node(name=self._node, status="failed", seconds=round(self._waited, 3), reason=reason, fix=fix)

    def _confirmed(self, digest: str | None) -> Node:
        wanted = self._image.digest
        warmed = Node(name=self._node, status="warmed", seconds=round(self._waited, 3), digest=digest or wanted)
        if digest == wanted:
            return warmed
        if digest is None:
            reason = "pulled by this digest; its runtime reports none for a container that did not start"
        elif self._image.is_named_by(digest) or self._is_listed_with(digest):
            reason = f"the node's name for the same image as {wanted[:19]}"
        else:
            fix = "look for an admission webhook or a mirror that replaces images"
            return self._failed(f"reports the image {digest[:100]}, not {wanted}", fix)
        return warmed.model_copy(update={"reason": reason})

    def _is_listed_with(self, digest: str) -> bool:
        """Whether the node has both digests as names of one image."""
        status = (self._cluster.find(f"{NODES}/{self._node}") or {}).get("status", {})
        lists = ({name.rpartition("@")[2] for name in image.get("names") or ()} for image in status.get("images", ()))
        return any({digest, self._image.digest} <= digests for digests in lists)
