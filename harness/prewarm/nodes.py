"""Chooses the nodes of one cluster, and says why any that was selected will not be pulled to."""

from collections.abc import Callable, Container, Iterator

from harness.cluster import claims, fitness
from harness.cluster.connection import NODES, Cluster, Object
from harness.cluster.nodes import has_capacity
from harness.cluster.objects import selector
from harness.model.kubernetes import PodSettings
from harness.model.units import listing
from harness.prewarm.image import Image
from harness.prewarm.record import Node

_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_CORDONED = {"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}


def having(
    cluster: Cluster, settings: PodSettings, resource: str, note: Callable[[str], None]
) -> Callable[[Object], bool]:
    """Whether a node has such GPUs, by its capacity or in a ResourceSlice."""
    claim = claims.possible(cluster, settings).get("rocm" if resource.startswith("amd.com/") else "cuda")
    devices: Container[str] | None = claim.by_node(cluster) if claim else ()

    def has_gpus(node: Object) -> bool:
        if not settings.device_class and has_capacity(node, resource):
            return True
        if devices is None:
            note(f"in the cluster '{cluster.context}', {claims.UNSEEN}")
        return node["metadata"]["name"] in (devices or ())

    return has_gpus


def survey(cluster: Cluster, spec: Object, image: Image, is_wanted: Callable[[Object], bool] | None) -> Iterator[Node]:
    """Those that are `planned` can be pulled to. `spec` is the pod's, as the cluster would store it."""
    tolerations = [*(spec.get("tolerations") or ()), _CORDONED]
    for node in cluster.items(NODES, selector(spec.get("nodeSelector") or {})):
        name, status = node["metadata"]["name"], node.get("status", {})
        if is_wanted and not is_wanted(node):
            continue
        if any(taint["key"] in _CONTROL_PLANE for taint in fitness.untolerated(node, tolerations)):
            continue
        found = fitness.obstacle(node, tolerations, {})
        info = status.get("nodeInfo", {})
        platform = f"{info.get('operatingSystem')}/{info.get('architecture')}"
        if info.get("architecture") and not image.runs_on(platform):
            reason = f"is {platform}, and the image is for {listing(image.platforms)}"
            yield Node(name=name, status="skipped", reason=reason, fix="select nodes with --node-selector")
        elif found and found.lasting:
            fix = "add --toleration for it, or leave the node out with --node-selector"
            yield Node(name=name, status="skipped", reason=found.reason, fix=fix)
        elif found:
            yield Node(name=name, status="failed", reason=found.reason, fix=found.fix)
        else:
            yield Node(name=name, status="planned")
