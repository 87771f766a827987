"""What every object of ours has: the run's label and a deadline, and for a pod its placement and confinement."""

import math
import time

from harness.cluster.connection import Object
from harness.model.kubernetes import GPU_RESOURCES, PodSettings
from harness.model.labels import EXPIRES_LABEL, RUN_LABEL

_OF_THE_POD = ("fsGroup", "supplementalGroups")


def metadata(name: str, run_id: str, seconds: float, settings: PodSettings) -> Object:
    """`seconds` is the longest that a live run may still need the object."""
    ours = {
        "app.kubernetes.io/managed-by": "harness",
        RUN_LABEL: run_id,
        EXPIRES_LABEL: str(math.ceil(time.time() + seconds)),
    }
    return {"name": name, "labels": {**settings.labels, **ours}, "annotations": dict(settings.annotations)}


def pod_spec(settings: PodSettings, seconds: float) -> Object:
    """All but the containers. The kubelet ends the pod `seconds` after taking it, whatever became of the harness."""
    context = settings.security_context.manifest()
    gpu_taints = dict.fromkeys(filter(None, [*GPU_RESOURCES.values(), settings.gpu_resource]))
    spec = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": math.ceil(seconds),
        "terminationGracePeriodSeconds": 1,  # with 0, a deleted pod's GPU is given away while it still runs
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "nodeSelector": dict(settings.node_selector),
        "tolerations": [
            *({"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in gpu_taints),
            *(toleration.manifest() for toleration in settings.tolerations),
        ],
        "runtimeClassName": settings.runtime_class,
        "priorityClassName": settings.priority_class,
        "serviceAccountName": settings.service_account,
        "imagePullSecrets": [{"name": name} for name in settings.pull_secrets],
        "securityContext": {key: context[key] for key in _OF_THE_POD if key in context},
    }
    return {key: value for key, value in spec.items() if value not in (None, [], {})}


def container_security(settings: PodSettings) -> Object:
    return {key: value for key, value in settings.security_context.manifest().items() if key not in _OF_THE_POD}


def on_node(name: str) -> Object:
    """An `affinity` for one node. Unlike `nodeName` it goes through the scheduler, so the pod waits for room."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def selector(labels: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())
