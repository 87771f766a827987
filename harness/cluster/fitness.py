"""Judges whether a node could take a pod, were it idle. Which node does is the scheduler's business."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal

from harness.cluster.connection import Object

_QUANTITY = re.compile(r"([-+]?[\d.]{1,40})(?:([KMGTPE]i|[numkMGTPE])|[eE]([-+]?\d{1,2}))?", re.ASCII)
_FACTORS = {
    **{f"{letter}i": Decimal(1024) ** power for power, letter in enumerate("KMGTPE", 1)},
    **{letter: Decimal(1000) ** power for power, letter in enumerate("num kMGTPE", -3)},
}
_PRESSURES = {"DiskPressure": "disk", "MemoryPressure": "memory", "PIDPressure": "process"}
# Taints that a cluster puts on a node by itself, and lifts again.
_TRANSIENT_TAINTS = re.compile(
    r"(node\.(cloudprovider\.)?kubernetes\.io|node\.cilium\.io|node\.cluster\.x-k8s\.io|readiness\.k8s\.io"
    r"|karpenter\.sh|(startup|ignore|status)-taint\.cluster-autoscaler\.kubernetes\.io)/.*"
    r"|.*[/-]not-ready|ToBeDeletedByClusterAutoscaler"
)


@dataclass(frozen=True)
class Obstacle:
    reason: str  # follows the node's name, and is the same for nodes in the same state
    fix: str
    lasting: bool  # waiting will not remove it


def quantity(text: object) -> Decimal:
    if not (found := _QUANTITY.fullmatch(str(text))):
        raise ValueError(f"'{text}' is not a Kubernetes quantity")
    return Decimal(found[1]) * _FACTORS[found[2] or " "] * Decimal(10) ** int(found[3] or 0)


def demand(spec: Object) -> dict[str, Decimal]:
    """What the pod's containers request together. A limit with no request is the request."""
    total: dict[str, Decimal] = {}
    for container in spec["containers"]:
        resources = container.get("resources") or {}
        for name, amount in {**resources.get("limits", {}), **resources.get("requests", {})}.items():
            total[name] = total.get(name, Decimal(0)) + quantity(amount)
    return {name: amount for name, amount in total.items() if amount}


def obstacle(
    node: Object, tolerations: Sequence[Object], wanted: Mapping[str, Decimal], known: Obstacle | None = None
) -> Obstacle | None:
    """The one that matters most: a lasting one, if there is any."""
    found = [*filter(None, [known]), *_shortages(node, wanted), *health(node), *_taints(node, tolerations)]
    return max(found, key=lambda one: one.lasting, default=None)


def health(node: Object) -> Iterator[Obstacle]:
    conditions = {one["type"]: one for one in node.get("status", {}).get("conditions") or ()}
    look = "see why with: kubectl describe node"
    if (ready := conditions.get("Ready", {})).get("status") != "True":
        yield Obstacle("is not ready" + (f" ({ready['reason']})" if ready.get("reason") else ""), look, False)
    for kind, what in _PRESSURES.items():
        if conditions.get(kind, {}).get("status") == "True":
            fix = "free space on the node, or give it a larger disk" if what == "disk" else look
            yield Obstacle(f"has {what} pressure", fix, False)


def _shortages(node: Object, wanted: Mapping[str, Decimal]) -> Iterator[Obstacle]:
    status = node.get("status", {})
    for name, amount in wanted.items():
        offered = status.get("allocatable", {}).get(name, "0")
        if quantity(offered) >= amount:
            continue
        has = f"has {offered} allocatable {name}" if quantity(offered) else f"has no allocatable {name}"
        if "/" not in name:
            yield Obstacle(f"{has}, less than the pod requests", "lower `resources`, or select larger nodes", True)
        elif quantity(present := status.get("capacity", {}).get(name, "0")) >= amount:
            fix = "its device plugin reports unhealthy devices; read that plugin's log"
            yield Obstacle(f"{has} of {present} present, and the pod needs {amount}", fix, False)
        else:
            fix = "ask for fewer with `gpus`" if quantity(offered) else "check that the device plugin runs there"
            yield Obstacle(f"{has}, and the pod needs {amount}", f"{fix}, or select other nodes", True)


def _taints(node: Object, tolerations: Sequence[Object]) -> Iterator[Obstacle]:
    spec = node.get("spec", {})
    cordon = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
    if spec.get("unschedulable") and not _tolerated(cordon, tolerations):
        yield Obstacle("is cordoned", "kubectl uncordon it, or select other nodes", False)
    for taint in untolerated(node, tolerations):
        text = taint["key"] + (f"={taint['value']}" if taint.get("value") else "") + f":{taint['effect']}"
        is_transient = is_transient_taint(taint["key"])
        fix = "see why with: kubectl describe node" if is_transient else f"tolerate it: `tolerations: [{text}]`"
        yield Obstacle(f"has the taint {text}", fix, not is_transient)


def is_transient_taint(key: str) -> bool:
    return bool(_TRANSIENT_TAINTS.fullmatch(key))


def untolerated(node: Object, tolerations: Sequence[Object]) -> list[Object]:
    taints = node.get("spec", {}).get("taints") or ()
    return [taint for taint in taints if taint["effect"] != "PreferNoSchedule" and not _tolerated(taint, tolerations)]


def _tolerated(taint: Object, tolerations: Sequence[Object]) -> bool:
    return any(
        toleration.get("effect") in (None, "", taint["effect"])
        and toleration.get("key") in (None, "", taint["key"])
        and (toleration.get("operator") == "Exists" or (toleration.get("value") or "") == (taint.get("value") or ""))
        for toleration in tolerations
    )


class Tally:
    """Obstacles of many nodes, in a few words and little memory."""

    def __init__(self) -> None:
        self._counts: Counter[Obstacle] = Counter()
        self._first: dict[Obstacle, str] = {}

    def add(self, node: str, found: Obstacle) -> None:
        self._counts[found] += 1
        self._first.setdefault(found, node)

    @property
    def ranked(self) -> list[Obstacle]:
        """Those that are nearest to taking the pod come first."""
        return sorted(self._counts, key=lambda one: (one.lasting, "no allocatable" in one.reason, -self._counts[one]))

    def __str__(self) -> str:
        ranked = self.ranked
        likes = {one: f" (like {more} more)" if (more := self._counts[one] - 1) else "" for one in ranked}
        words = [f"{self._first[one]} {one.reason}{likes[one]}" for one in ranked[:4]]
        rest = sum(self._counts[one] for one in ranked[4:])
        return "; ".join(words) + (f"; {rest} more for other reasons" if rest else "")
