"""Finds out, before anything is created, whether a cluster will take a pod: now, later or never.

Quota is judged by the API server itself, in a dry run. So scopes, limit ranges, runtime classes and
admission webhooks count exactly as they will for the pod.
"""

import random
import re
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from harness.cluster import fitness
from harness.cluster.claims import GROUP, UNSEEN, Claim
from harness.cluster.connection import NODES, Cluster, ClusterError, Object
from harness.cluster.objects import selector
from harness.model.errors import HarnessError
from harness.model.units import format_duration
from harness.model.waits import each

T = TypeVar("T")

# As `kubectl auth can-i` takes them.
TO_RUN_PODS = ("create pods", "list pods", "watch pods", "delete pods")
TO_QUALIFY = (*TO_RUN_PODS, "get pods", "get pods/exec")
TO_CLAIM = "create resourceclaims.resource.k8s.io"

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
_OVER_QUOTA = re.compile(r"exceeded quota: (\S+), requested: (\S+), used: (\S+), limited: (\S+)")
_AUTOSCALED = "if its autoscaler adds such nodes on demand, set `autoscaled: true`"
_LONGEST_PAUSE = 15


class NotAdmitted(HarnessError):
    """The cluster cannot take the pod. It says nothing about the image."""

    def __init__(self, message: str, fix: str, lasting: bool = True) -> None:
        super().__init__(message, fix)
        self.lasting = lasting


class NoGpuNode(NotAdmitted):
    """Nodes match, and none of them has any of the devices that the pod asks for."""


@dataclass(frozen=True)
class Admission:
    waited: float
    notes: tuple[str, ...]  # what could not be checked


def may(cluster: Cluster, need: str) -> bool:
    verb, _, kind = need.partition(" ")
    named, _, subresource = kind.partition("/")
    resource, _, group = named.partition(".")
    namespace = "" if resource == "nodes" else cluster.namespace
    asked = {"verb": verb, "group": group, "resource": resource, "subresource": subresource, "namespace": namespace}
    answer = cluster.request("POST", _REVIEWS, body={"spec": {"resourceAttributes": asked}})
    return bool(answer.get("status", {}).get("allowed"))


def require_permissions(cluster: Cluster, needs: Iterable[str] = TO_QUALIFY) -> None:
    """Names all that are missing at once. A pod that could be made and not deleted would be worse than none."""
    needs = list(needs)
    missing = [need for need, allowed in zip(needs, each(partial(may, cluster), needs, 8), strict=True) if not allowed]
    if missing:
        who = f"in the namespace '{cluster.namespace}', the cluster '{cluster.context}' does not let this account"
        fix = "name the right namespace, or have the role of deploy/rbac.yaml bound to the account"
        raise NotAdmitted(f"{who}: {', '.join(missing)}", fix)


def admit(
    cluster: Cluster,
    pod: Object,
    seconds: float,
    waiting: Callable[[str], object] = len,
    autoscaled: bool = False,
    claim: Claim | None = None,
) -> Admission:
    """Waits up to `seconds` for what may pass, and refuses at once what will not. `waiting` hears each new reason.

    Whether a GPU is free right now is left to the scheduler, which queues the pod. A refusal by policy,
    such as Pod Security's, is raised as the ClusterError that creating the pod would raise.
    """
    started = time.monotonic()
    notes = patiently(lambda: _examine(cluster, pod, autoscaled, claim), seconds, waiting)
    return Admission(time.monotonic() - started, notes)


def patiently(attempt: Callable[[], T], seconds: float, waiting: Callable[[str], object]) -> T:
    started, pause, told = time.monotonic(), 0.25, ""
    while True:
        try:
            return attempt()
        except NotAdmitted as refusal:
            if refusal.lasting or seconds <= 0:
                raise
            if (left := started + seconds - time.monotonic()) <= 0:
                fix = f"{refusal.fix}; or raise `queue_timeout`"
                raise NotAdmitted(f"after {format_duration(seconds)}, {refusal.message}", fix, False) from None
            if refusal.message != told:
                told = refusal.message
                waiting(told)
        time.sleep(min(left, pause * random.uniform(0.5, 1)))  # jobs that wait together must not wake together
        pause = min(pause * 1.5, _LONGEST_PAUSE)


def quota_refusal(cluster: Cluster, error: ClusterError) -> NotAdmitted | None:
    """What a refusal to create a pod means, if a quota caused it. Another run may take the room after `admit`."""
    if error.status != 403:
        return None
    where = f"the namespace '{cluster.namespace}' of the cluster '{cluster.context}'"
    # A claim's refusal keeps its kind: newer clusters charge it to the same quota as a pod's nvidia.com/gpu.
    is_of_a_claim = error.said.startswith(f"resourceclaims.{GROUP}")
    said = error.said if is_of_a_claim else error.said.partition("is forbidden: ")[2] or error.said
    look = f"kubectl --context {cluster.context} -n {cluster.namespace} describe quota"
    if found := _OVER_QUOTA.search(said):
        requested, limited = (dict(pair.split("=") for pair in found[group].split(",")) for group in (2, 4))
        if any(fitness.quantity(requested[name]) > fitness.quantity(most) for name, most in limited.items()):
            return NotAdmitted(f"the pod can never fit {where}: {said}", f"ask for less, or raise the quota: {look}")
        return NotAdmitted(f"{where} has no room: {said}", f"see what holds it: {look}", lasting=False)
    if "status unknown for quota" in said:
        return NotAdmitted(f"{where} has yet to count its quota: {said}", look, lasting=False)
    if "failed quota" in said or "insufficient quota to match these scopes" in said:
        fix = "set `resources` or `priority_class` as the quota demands"
        return NotAdmitted(f"{where} refuses the pod: {said}", fix)
    return None


def rehearse(cluster: Cluster, body: Object, path: str | None = None) -> Object:
    """The pod, or what `path` takes, as the cluster would store it, with its defaults. Nothing is stored."""
    try:
        return cluster.request("POST", path or cluster.path("pods"), {"dryRun": "All"}, body)
    except ClusterError as error:
        raise quota_refusal(cluster, error) or error from None


def _examine(cluster: Cluster, pod: Object, autoscaled: bool, claim: Claim | None) -> tuple[str, ...]:
    try:
        spec = rehearse(cluster, pod)["spec"]
        if claim:
            rehearse(cluster, {"metadata": pod["metadata"], "spec": claim.spec()}, claim.path(cluster))
    except NotAdmitted as refusal:
        if not refusal.lasting and not autoscaled:  # nobody should queue for room that no node could use
            require_a_node(cluster, pod["spec"], claim, only_by_size=True)
        raise
    return () if autoscaled else require_a_node(cluster, spec, claim)


def require_a_node(
    cluster: Cluster, spec: Object, claim: Claim | None = None, only_by_size: bool = False
) -> tuple[str, ...]:
    """Returns what could not be checked. `only_by_size` is for a pod that has yet to get the cluster's tolerations."""
    labels, wanted, tally = selector(spec.get("nodeSelector") or {}), fitness.demand(spec), fitness.Tally()
    tolerations = [{"operator": "Exists"}] if only_by_size else spec.get("tolerations") or []
    devices = claim.by_node(cluster) if claim else None
    try:
        for node in cluster.items(NODES, labels, _named_node(spec)):
            short = claim.shortage(devices[node["metadata"]["name"]]) if claim and devices is not None else None
            if not (found := fitness.obstacle(node, tolerations, wanted, short)):
                return (UNSEEN,) if claim and devices is None else ()
            tally.add(node["metadata"]["name"], found)
    except ClusterError as error:
        if error.status != 403:
            raise
        return ("this account may not list nodes, so their GPUs and disk pressure were not checked beforehand",)
    nowhere = f"no node of the cluster '{cluster.context}'"
    if not tally.ranked:
        fix = f"compare with: kubectl --context {cluster.context} get nodes --show-labels; {_AUTOSCALED}"
        raise NotAdmitted(f"{nowhere} matches {labels or 'the pod'}", fix)
    nearest = tally.ranked[0]
    message = f"{nowhere}{f' with {labels}' if labels else ''} can take the pod: {tally}"
    if all(one.lasting and re.match(r"has no allocatable \S+/", one.reason) for one in tally.ranked):
        raise NoGpuNode(message, f"{nearest.fix}; {_AUTOSCALED}")
    raise NotAdmitted(message, nearest.fix, nearest.lasting)


def _named_node(spec: Object) -> str:
    """A field selector for the one node that the pod is tied to, if it is."""
    required = (
        spec.get("affinity", {}).get("nodeAffinity", {}).get("requiredDuringSchedulingIgnoredDuringExecution", {})
    )
    match required.get("nodeSelectorTerms"):
        case [{"matchFields": [{"operator": "In", "values": [name]}]}]:
            return f"metadata.name={name}"
    return f"metadata.name={spec['nodeName']}" if spec.get("nodeName") else ""
