"""Waits for a container to be placed, pulled and started, and no longer than there is hope of that."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

from harness.cluster import admission
from harness.cluster.connection import Cluster, ClusterError, Object
from harness.model.kubernetes import PodSettings
from harness.model.units import format_duration
from harness.targets.kubernetes import reasons
from harness.targets.kubernetes.pod_states import PodStates
from harness.targets.kubernetes.reasons import Disrupted

_TROUBLE_SECONDS = 45  # the kubelet tries a failed start again after 10 and 30
_EVENT_SECONDS = 10
_SCHEDULER_SECONDS = 20  # for its first word, however short the queue's timeout is
_SETUP_FAILURES = ("FailedCreatePodSandBox", "FailedMount")
_UNPREPARED = "FailedPrepareDynamicResources"
_UNMET_CLAIM = (
    "its devices are in use or tainted, or the class's selectors match too few;"
    " compare `kubectl get resourceclaims -A` with `kubectl get resourceslices`"
)


class Observer(Protocol):
    def progress(self, detail: str) -> None: ...
    def note(self, note: str) -> None: ...


@dataclass(frozen=True)
class Startup:
    _cluster: Cluster
    _pod_states: PodStates
    _settings: PodSettings
    _observer: Observer

    def wait(self, name: str, container: str, to_its_end: bool = False) -> Object:
        """Raises the cluster's reason as soon as it has one. With `to_its_end`, only the container's end will do."""
        self._wait_for_a_node(name)
        started = troubled = asked = time.monotonic()
        while True:
            pod, now = self._undisrupted(name), time.monotonic()
            ended = reasons.state_of(pod, container, "terminated")
            is_there = (
                ended and ended.get("exitCode") == 0 if to_its_end else reasons.state_of(pod, container, "running")
            )
            if is_there:
                return pod
            if not (trouble := reasons.transient_error(pod, container)):
                troubled = now
            if not trouble or now - troubled > _TROUBLE_SECONDS:
                reasons.raise_if_it_cannot_start(pod, container)
            said = ""
            if (is_late := now - started > self._settings.start_timeout) or now - asked > _EVENT_SECONDS:
                said, asked = self._last_event(pod), now
            if is_late:
                limit = format_duration(self._settings.start_timeout)
                message = f"the pod on {pod['spec']['nodeName']} did not start in {limit}: {said or 'no reason given'}"
                raise Disrupted(message, "prewarm the image, or raise `start_timeout`")
            if said or trouble:
                self._observer.progress(trouble or said)
            self._pod_states.await_change(pod)

    def _wait_for_a_node(self, name: str) -> None:
        started, heard, why = time.monotonic(), None, None
        while not (pod := self._undisrupted(name))["spec"].get("nodeName"):
            said, waited = reasons.unplaced(pod), time.monotonic() - started
            if said and said != heard:
                why = self._why_queued(pod, said)
                if not heard:
                    self._observer.note(f"queued: {why}")
                self._observer.progress(f"queued: {why}")
                heard = said
            if waited > self._settings.queue_timeout and (why or waited > _SCHEDULER_SECONDS):
                limit, why = format_duration(self._settings.queue_timeout), why or "no scheduler has looked at it"
                raise Disrupted(f"no node took the pod in {limit}: {why}", "try later, or raise `queue_timeout`")
            self._pod_states.await_change(pod)
        if heard:
            self._observer.note(f"placed after {format_duration(time.monotonic() - started)} in the queue")

    def _why_queued(self, pod: Object, said: str) -> str:
        """Raises where waiting will not help."""
        if missing := re.search(r"device class \S+ does not exist", said):
            fix = "name one with `device_class`; list them with: kubectl get deviceclasses"
            raise Disrupted(f"the pod's GPUs cannot be claimed: {missing[0]}", fix)
        if not self._settings.autoscaled and reasons.UNNAMED_TAINT in said:
            try:  # only the nodes can say whether it is that of one which is still starting
                admission.require_a_node(self._cluster, pod["spec"])
            except admission.NotAdmitted as refusal:
                if refusal.lasting:
                    raise Disrupted(refusal.message, refusal.fix) from None
                return refusal.message
        elif not self._settings.autoscaled and not reasons.may_be_placed_later(pod):
            raise Disrupted(f"no node can take the pod: {said}", "change `node_selector` or `tolerations`")
        return f"{said} ({_UNMET_CLAIM})" if "cannot allocate all claims" in said else said

    def _last_event(self, pod: Object) -> str:
        """Some failures are told only as events, while the status says ContainerCreating for ever."""
        events: list[Object] = []
        with suppress(ClusterError):
            about = f"involvedObject.uid={pod['metadata']['uid']}"
            events = list(self._cluster.items(self._cluster.path("events"), fields=about))
        last = max(events, key=lambda event: int(event["metadata"]["resourceVersion"]), default={})
        said = f"{last['reason']}: {last.get('message', '')}" if last else ""
        if last.get("reason") in _SETUP_FAILURES and (last.get("count", 1) > 2 or "no runtime for" in said):
            fix = "check `runtime_class`, and the node's container runtime and network plugin"
            raise Disrupted(f"{pod['spec']['nodeName']} could not set the pod up: {said}", fix)
        if last.get("reason") == _UNPREPARED and last.get("count", 1) > 2:
            fix = "read the log of the GPU driver's kubelet plugin there"
            raise Disrupted(f"{pod['spec']['nodeName']} could not prepare the claimed GPUs: {said}", fix)
        return said

    def _undisrupted(self, name: str) -> Object:
        pod = self._pod_states.latest[name]
        if error := reasons.disruption(pod) or self._pod_states.blind:
            raise error
        return pod
