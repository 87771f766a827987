"""The pods of one run: creates them, says why one died, and removes them."""

import itertools
import time
from contextlib import suppress
from functools import partial

from harness.cluster import admission, claims, objects
from harness.cluster.connection import Cluster, ClusterError, Object
from harness.model.errors import HarnessError
from harness.model.interrupts import uninterrupted
from harness.model.kubernetes import PodSettings
from harness.model.units import listing
from harness.model.waits import Abandoned, each, wait_out, waiting_for
from harness.targets.kubernetes import reasons
from harness.targets.kubernetes.pod_states import PodStates
from harness.targets.kubernetes.pod_template import ANNOTATIONS
from harness.targets.kubernetes.reasons import Disrupted
from harness.targets.kubernetes.startup import Observer, Startup

_REPORT_SECONDS = 20  # for the kubelet to report a container's end
_REMOVAL_SECONDS = 60
_SLACK_SECONDS = 60
_GRACE_SECONDS = 1  # as in each pod's spec
_REQUEST_SECONDS = 5  # after a signal


class Pods:
    def __init__(self, cluster: Cluster, settings: PodSettings, run_id: str, observer: Observer) -> None:
        self.cluster = cluster
        self.disruption: HarnessError | None = None  # the first; it stands for the rest of the run
        self._settings = settings
        self._run_id = run_id
        self._observer = observer
        self._numbers = itertools.count(1)
        self._made: list[str] = []
        self._dismissed: set[str] = set()
        self._pod_states = PodStates(cluster, run_id)
        self.startup = Startup(cluster, self._pod_states, settings, observer)

    def create(self, spec: Object, claim: claims.Claim | None = None) -> str:
        """Waits for admission, up to the queue's timeout. A refusal by policy is a ClusterError."""
        if self.disruption:
            raise self.disruption
        settings, name = self._settings, f"harness-{self._run_id}-{next(self._numbers)}"
        deadline = time.monotonic() + settings.queue_timeout
        while True:
            try:
                left = max(0.001, deadline - time.monotonic())
                pod = self._pod(name, spec)
                admitted = admission.admit(self.cluster, pod, left, self._wait, settings.autoscaled, claim)
                self._submit(name, spec)
                break
            except ClusterError as error:  # another run may have taken the room just now
                refusal = admission.quota_refusal(self.cluster, error)
                if not refusal or refusal.lasting or time.monotonic() > deadline:
                    raise refusal or error from None
        for note in admitted.notes:
            self._observer.note(note)
        if claim:
            self._claim(name, claim, max(0.001, deadline - time.monotonic()))
        return name

    def _claim(self, name: str, claim: claims.Claim, seconds: float) -> None:
        """The pod waits for it, and owns it: the cluster removes it with the pod, whatever becomes of the harness.

        A controlling owner's claim goes as soon as that pod has ended, and so stops counting against a quota.
        """
        pod = self.latest(name)["metadata"]
        owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": pod["uid"], "controller": True}
        metadata = {"name": name, "labels": pod["labels"], "ownerReferences": [owner]}

        def attempt() -> None:
            try:
                self.cluster.create(claim.path(self.cluster), {"metadata": metadata, "spec": claim.spec()})
            except ClusterError as error:
                raise admission.quota_refusal(self.cluster, error) or error from None

        try:
            admission.patiently(attempt, seconds, self._wait)
        except HarnessError:
            self.remove(name)
            raise

    def refusal(self, spec: Object) -> str | None:
        """Why the cluster's policy would not take the pod. Quota is judged after policy, and left to `create`."""
        try:
            admission.rehearse(self.cluster, self._pod(f"harness-{self._run_id}", spec))
        except admission.NotAdmitted:
            return None
        except ClusterError as error:
            if not error.is_by_policy:
                raise
            return error.message
        return None

    def _pod(self, name: str, spec: Object) -> Object:
        seconds = self._settings.queue_timeout + self._settings.deadline + _SLACK_SECONDS
        metadata = objects.metadata(name, self._run_id, seconds, self._settings)
        # Autoscalers drain nodes that they find underused, and a mesh's proxy would outlive the pod's work.
        spared = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false", "karpenter.sh/do-not-disrupt": "true"}
        metadata["annotations"] = {**spared, "linkerd.io/inject": "disabled", **metadata["annotations"]}
        spec = dict(spec)
        metadata["annotations"].update(spec.pop(ANNOTATIONS, {}))
        metadata["labels"] = {"sidecar.istio.io/inject": "false", **metadata["labels"]}
        if "resourceClaims" in spec:
            spec = {**spec, "resourceClaims": [{"name": claims.REQUEST, "resourceClaimName": name}]}
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}

    def _submit(self, name: str, spec: Object) -> None:
        with uninterrupted():
            self._made.append(name)  # first: the pod may exist though no answer comes
            try:
                create = partial(self.cluster.create, self.cluster.path("pods"), self._pod(name, spec))
                made = wait_out(f"the pod {name} to be created", create, _REQUEST_SECONDS)
            except ClusterError as error:
                if 400 <= error.status < 500:
                    self._made.remove(name)
                raise
        self._pod_states.expect(made)

    def _wait(self, reason: str) -> None:
        if "exceeded quota" in reason and claims.GROUP not in reason and self._waits_for_itself():
            fix = "a run needs room for two pods at once, and three where a sync overlaps commands; raise the quota"
            raise admission.NotAdmitted(f"{reason}, all of it by this run", fix)
        self._observer.note(f"queued: {reason}")

    def _waits_for_itself(self) -> bool:
        """Whether no pod in the namespace could end and make room. Its quota may not yet know of one that just did."""
        active = self.cluster.items(self.cluster.path("pods"), fields="status.phase!=Failed,status.phase!=Succeeded")
        ours = set(self._made) - self._dismissed
        if not ours or any(pod["metadata"]["name"] not in ours for pod in active):
            return False
        for _ in range(10):
            time.sleep(0.3)
            used = [
                quota["status"].get("used", {}) for quota in self.cluster.items(self.cluster.path("resourcequotas"))
            ]
            if not used:  # the quota spans namespaces, as OpenShift's can
                return False
            if all(int(counts.get("pods", counts.get("count/pods", 0))) == len(ours) for counts in used):
                return True
        return False

    def latest(self, name: str) -> Object:
        return self._pod_states.latest[name]

    @property
    def blind(self) -> ClusterError | None:
        """Why `latest` may be out of date."""
        return self._pod_states.blind

    def stop(self, name: str, grace: int) -> None:
        """`remove` then cuts the time short."""
        self.cluster.delete(self.cluster.path("pods", name), grace)

    def has_ended(self, name: str, container: str) -> bool:
        return reasons.death(self.latest(name), container, "") is not None

    def explain_death(self, name: str, container: str, lost: HarnessError) -> HarnessError:
        deadline = time.monotonic() + _REPORT_SECONDS
        with waiting_for(f"the cluster to say why the pod {name} ended"):
            while not (error := self._death(pod := self.latest(name), container, lost.detail)):
                if self._pod_states.blind or time.monotonic() > deadline:
                    said = reasons.death(pod, container, lost.detail)
                    message = f"contact with the pod was lost: {lost.message}"
                    error = self._pod_states.blind or said or HarnessError(message, None, lost.detail)
                    break
                self._pod_states.await_change(pod)
        if reasons.was_abandoned(pod, container) and "ended" not in lost.message:
            return lost  # it hung or spoke nonsense, and the container ended only because it was given up
        if isinstance(error, Disrupted | ClusterError):
            self.disruption = self.disruption or error
        return error

    def _death(self, pod: Object, container: str, detail: str) -> HarnessError | None:
        """A container that the kubelet killed may be reported before its pod, which has the reason."""
        ended = reasons.state_of(pod, container, "terminated") or {}
        is_early = ended.get("exitCode") == 137 and ended.get("reason") != "OOMKilled"
        if is_early and pod["status"].get("phase") != "Failed":
            return reasons.disruption(pod)
        return reasons.death(pod, container, detail)

    def remove(self, name: str) -> None:
        """Begins the removal; `settle` waits for it. `close` tries again after a failure."""
        if name not in self._dismissed:
            with suppress(ClusterError):
                self._delete(name)

    def _delete(self, name: str) -> None:
        if (
            not self.cluster.delete(self.cluster.path("pods", name), _GRACE_SECONDS)
            or name not in self._pod_states.latest
        ):
            self._pod_states.gone.add(name)
        self._dismissed.add(name)

    def settle(self, seconds: float = _REMOVAL_SECONDS) -> None:
        removal = partial(self._pod_states.await_removal, self._dismissed, seconds)
        with suppress(Abandoned):
            wait_out("deleted pods to terminate", removal, seconds)

    def close(self) -> None:
        """If this fails, each pod still ends by itself, with its probe."""
        with uninterrupted():
            try:
                delete = partial(each, self._delete, sorted(set(self._made) - self._dismissed), 8)
                wait_out("the run's pods to be deleted", delete, _REQUEST_SECONDS)
                self.settle(_REPORT_SECONDS)
            except (ClusterError, Abandoned) as error:
                fix = f"they end by themselves; remove them with: harness clean --context {self.cluster.context}"
                raise HarnessError(f"the run's pods could not be removed: {error.message}", fix) from None
            finally:
                self._pod_states.close()
        if left := sorted(self._dismissed - self._pod_states.gone):
            self._observer.note(f"deleted, but still terminating: {listing(left)}")
