"""What the nodes that a run may use have to offer."""

import time
from collections import Counter
from dataclasses import dataclass, field

from harness.cluster import fitness, objects
from harness.cluster.connection import NODES, Cluster, ClusterError, Object
from harness.model.kubernetes import GPU_RESOURCES, PodSettings
from harness.model.waits import waiting_for

ARCHITECTURE = "kubernetes.io/arch"
HOSTNAME = "kubernetes.io/hostname"
_MOST_NAMED = 100
_LISTING_SECONDS = 40  # the kubelet lists its images every 30 s, and reports every 10


@dataclass
class Offer:
    """In little memory, however many nodes there are."""

    is_known: bool = True  # False where nodes may not be listed
    architectures: list[str] = field(default_factory=list)  # those of GPU nodes first
    gpu_hosts: dict[str, list[str]] = field(default_factory=dict)  # by accelerator, some nodes that have it
    may_name_hosts: bool = True  # Karpenter before 1.5 adds no node for a pod that so much as prefers a host by name


def gpu_resources(settings: PodSettings) -> dict[str, str]:
    """By accelerator."""
    if not settings.gpu_resource:
        return GPU_RESOURCES
    return {"rocm" if settings.gpu_resource.startswith("amd.com/") else "cuda": settings.gpu_resource}


def survey(cluster: Cluster, settings: PodSettings) -> Offer:
    offer, selected = Offer(may_name_hosts=not settings.autoscaled), settings.node_selector.get(ARCHITECTURE)
    plain: Counter[str] = Counter()
    with_gpus: Counter[str] = Counter()
    try:
        for node in cluster.items(NODES, objects.selector(settings.node_selector)):
            labels, status = node["metadata"].get("labels", {}), node.get("status", {})
            architecture = labels.get(ARCHITECTURE) or status.get("nodeInfo", {}).get("architecture")
            plain[architecture] += 1
            offer.may_name_hosts &= not any(label.startswith("karpenter.sh/") for label in labels)
            for accelerator, resource in gpu_resources(settings).items():
                # Capacity, so that a node whose GPUs are all unhealthy is an error and not a CPU-only run.
                if fitness.quantity(status.get("capacity", {}).get(resource, 0)):
                    with_gpus[architecture] += 1
                    hosts = offer.gpu_hosts.setdefault(accelerator, [])
                    hosts += [labels[HOSTNAME]] if HOSTNAME in labels and len(hosts) < _MOST_NAMED else []
    except ClusterError as error:
        if error.status != 403:
            raise
        offer.is_known = False
    ranked = (name for counts in (with_gpus, plain) for name, _ in counts.most_common() if name)
    offer.architectures = [selected] if selected else list(dict.fromkeys(ranked))
    return offer


def labels_of(cluster: Cluster, node: str) -> dict[str, str]:
    return dict(_read(cluster, node).get("metadata", {}).get("labels") or {})


def lists_as_one(cluster: Cluster, node: str, pulled: str, other: str) -> bool:
    """Whether the node has both digests as names of one image. It may be a while in listing the one just pulled."""
    deadline = time.monotonic() + _LISTING_SECONDS
    while images := _read(cluster, node).get("status", {}).get("images"):
        lists = ({name.rpartition("@")[2] for name in image.get("names") or ()} for image in images)
        if digests := next((some for some in lists if pulled in some), None):
            return other in digests
        if time.monotonic() > deadline:
            break
        with waiting_for(f"the node {node} to list the image that it pulled", quiet=1):
            time.sleep(2)
    return False


def _read(cluster: Cluster, node: str) -> Object:
    try:
        return cluster.get(f"{NODES}/{node}")
    except ClusterError as error:
        if error.status not in (403, 404):
            raise
        return {}
