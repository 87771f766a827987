"""Finds, by dry runs, what a cluster's policy refuses of the things that a run can do without."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any

from harness.cluster.connection import Object
from harness.targets.kubernetes.pod_template import MAIN, PodTemplate, keeper_command
from harness.targets.kubernetes.pods import Pods


@dataclass(frozen=True)
class Fallback:
    changes: Mapping[str, Any]  # to the template
    note: str


_ANY_HOST = Fallback({"preferred_hosts": ()}, "the cluster refuses a preference for nodes by name, so pods have none")
_OFF_GPU_NODES = Fallback(
    {"keeps_off_gpu_nodes": True},
    "the cluster refuses pods without a GPU on GPU nodes, so those pods have no GPU toleration or GPU selector,"
    " and run on any other node",
)
_NO_TURNS = Fallback(
    {"takes_turns": False},
    "the cluster refuses GPUs in init containers, so each container has its own pod, and queues for the GPUs again",
)


def for_plain_pods(pods: Pods, template: PodTemplate, note: Callable[[str], None]) -> PodTemplate:
    def spec(tried: PodTemplate) -> Object:
        return replace(tried, is_small=True).spec(keeper_command("python3"))

    return _admitted(pods, template, spec, (_ANY_HOST, _OFF_GPU_NODES), note)


def for_gpu_pods(pods: Pods, template: PodTemplate, note: Callable[[str], None]) -> PodTemplate:
    def spec(tried: PodTemplate) -> Object:
        return tried.spec_in_turns(keeper_command("python3"), ["turn-1", MAIN] if tried.takes_turns else [MAIN])

    return _admitted(pods, template, spec, (_ANY_HOST, _NO_TURNS), note)


def _admitted(
    pods: Pods,
    template: PodTemplate,
    spec: Callable[[PodTemplate], Object],
    fallbacks: Sequence[Fallback],
    note: Callable[[str], None],
) -> PodTemplate:
    """With the fewest fallbacks that get it in. If none do, the pod's creation will report what is left to mend."""
    if not (first := pods.refusal(spec(template))):
        return template
    for size in range(1, len(fallbacks) + 1):
        for some in combinations(fallbacks, size):
            tried = replace(template, **{key: value for one in some for key, value in one.changes.items()})
            if not (last := pods.refusal(spec(tried))):
                for one in some:
                    note(one.note)
                return tried
    return template if last == first else tried
