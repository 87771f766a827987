"""What the nodes that a run may use have to offer."""

import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from harness.cluster import admission, claims, fitness, objects
from harness.cluster.connection import NODES, Cluster, ClusterError, Object
from harness.model.kubernetes import GPU_RESOURCES, PodSettings
from harness.model.waits import waiting_for

ARCHITECTURE = "kubernetes.io/arch"
HOSTNAME = "kubernetes.io/hostname"
_MOST_NAMED = 100
_LISTING_SECONDS = 40  # the kubelet lists its images every 30 s, and reports every 10


@dataclass
class Offer:
    is_known: bool = True  # False where nodes may not be listed
    architectures: list[str] = field(default_factory=list)  # those of GPU nodes first
    gpu_hosts: dict[str, list[str]] = field(default_factory=dict)  # by accelerator, some nodes that have it
    claimed: dict[str, claims.Claim] = field(default_factory=dict)  # the accelerators that a pod gets by a claim
    may_have_more: bool = False  # GPUs that cannot be seen, or are yet to be added
    notes: list[str] = field(default_factory=list)  # why GPUs may have been missed
    may_name_hosts: bool = True  # Karpenter before 1.5 adds no node for a pod that so much as prefers a host by name


def gpu_resources(settings: PodSettings) -> dict[str, str]:
    """By accelerator."""
    if settings.device_class or not settings.gpu_resource:
        return GPU_RESOURCES
    return {"rocm" if settings.gpu_resource.startswith("amd.com/") else "cuda": settings.gpu_resource}


def survey(cluster: Cluster, settings: PodSettings, wants_gpus: bool = True) -> Offer:
    offer, selected = Offer(may_name_hosts=not settings.autoscaled), settings.node_selector.get(ARCHITECTURE)
    possible = claims.possible(cluster, settings) if wants_gpus else {}
    devices = {accelerator: claim.by_node(cluster) for accelerator, claim in possible.items()}
    resources = {} if settings.device_class else gpu_resources(settings)
    claim_hosts: dict[str, list[str]] = {}
    plain: Counter[str] = Counter()
    with_gpus: Counter[str] = Counter()
    names: set[str] = set()
    try:
        for node in cluster.items(NODES, objects.selector(settings.node_selector)):
            labels, status = node["metadata"].get("labels", {}), node.get("status", {})
            architecture = labels.get(ARCHITECTURE) or status.get("nodeInfo", {}).get("architecture")
            plain[architecture] += 1
            names.add(name := node["metadata"]["name"])
            offer.may_name_hosts &= not any(label.startswith("karpenter.sh/") for label in labels)
            found = [(offer.gpu_hosts, kind) for kind, resource in resources.items() if has_capacity(node, resource)]
            found += [(claim_hosts, kind) for kind, counts in devices.items() if counts and name in counts]
            for by_accelerator, accelerator in found:
                with_gpus[architecture] += 1
                hosts = by_accelerator.setdefault(accelerator, [])
                hosts += [labels[HOSTNAME]] if HOSTNAME in labels and len(hosts) < _MOST_NAMED else []
    except ClusterError as error:
        if error.status != 403:
            raise
        offer.is_known = False
    ranked = (name for counts in (with_gpus, plain) for name, _ in counts.most_common() if name)
    offer.architectures = [selected] if selected else list(dict.fromkeys(ranked))
    _add_claims(offer, cluster, settings, possible, claim_hosts)
    is_blind = None in devices.values()
    offer.may_have_more = not offer.gpu_hosts and (settings.autoscaled or bool(is_blind and settings.device_class))
    if possible and not offer.gpu_hosts and not offer.notes:
        offer.notes += [claims.UNSEEN] if is_blind else _passed_over(cluster, settings, possible, names)
    return offer


def has_capacity(node: Object, resource: str) -> bool:
    """Not what is allocatable, so that a node whose GPUs are all unhealthy is an error and not a CPU-only run."""
    return bool(fitness.quantity(node.get("status", {}).get("capacity", {}).get(resource, 0)))


def _add_claims(
    offer: Offer,
    cluster: Cluster,
    settings: PodSettings,
    possible: Mapping[str, claims.Claim],
    hosts: Mapping[str, list[str]],
) -> None:
    """A device plugin goes first, unless the settings name a class."""
    only_claimable = [accelerator for accelerator in hosts if accelerator not in offer.gpu_hosts]
    if settings.device_class:
        offer.claimed = dict(possible)
    elif only_claimable and not admission.may(cluster, admission.TO_CLAIM):
        offer.notes.append(
            "the cluster has GPUs under dynamic resource allocation, but this account may not create resourceclaims;"
            " apply deploy/rbac.yaml again"
        )
        return
    for accelerator in only_claimable:
        offer.gpu_hosts[accelerator], offer.claimed[accelerator] = hosts[accelerator], possible[accelerator]


def _passed_over(
    cluster: Cluster, settings: PodSettings, possible: Mapping[str, claims.Claim], names: set[str]
) -> list[str]:
    """What a user who expected GPUs would want to know."""
    if settings.device_class:
        drivers = " or ".join(claim.driver for claim in possible.values())
        said = f"no selected node has a device of the driver {drivers} for the class {settings.device_class}"
        return [said] if names and not settings.autoscaled else []
    if names & set(replace(possible["cuda"], device_class=claims.MIG_CLASS).by_node(cluster) or ()):
        return [f"the nodes offer only MIG devices; claim those with `device_class: {claims.MIG_CLASS}`"]
    return []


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
