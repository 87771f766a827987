"""What every object of ours has: the run's label and a deadline, and for a pod its placement and confinement."""

import math
import re
import time

from harness.cluster.connection import Object
from harness.model.kubernetes import GPU_RESOURCES, PodSettings
from harness.model.labels import EXPIRES_LABEL, RUN_LABEL

_OF_THE_POD = ("fsGroup", "supplementalGroups")
# As cloud.google.com/gke-accelerator=nvidia-l4, cloud.google.com/compute-class=Accelerator or nvidia.com/gpu.count=8.
_SELECTS_GPUS = re.compile(r"^[^=]*(gpu|accelerator)|=Accelerator$")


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
    spec = {
        "restartPolicy": "Never",
        "activeDeadlineSeconds": math.ceil(seconds),
        "terminationGracePeriodSeconds": 1,  # with 0, a deleted pod's GPU is given away while it still runs
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        "nodeSelector": dict(settings.node_selector),
        "tolerations": [
            *({"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in gpu_resource_names(settings)),
            *(toleration.manifest() for toleration in settings.tolerations),
        ],
        "runtimeClassName": settings.runtime_class,
        "priorityClassName": settings.priority_class,
        "serviceAccountName": settings.service_account,
        "imagePullSecrets": [{"name": name} for name in settings.pull_secrets],
        "securityContext": {key: context[key] for key in _OF_THE_POD if key in context},
    }
    return {key: value for key, value in spec.items() if value not in (None, [], {})}


def gpu_resource_names(settings: PodSettings) -> list[str]:
    """GPU nodes have them as taints too."""
    return list(dict.fromkeys(filter(None, [*GPU_RESOURCES.values(), settings.gpu_resource])))


def off_gpu_nodes(spec: Object, settings: PodSettings, requested: str | None = None) -> Object:
    """Without what would place the pod beside GPUs that it has not `requested`, which GKE Autopilot refuses."""
    vendor = requested and requested.partition("/")[0]
    unused = [name for name in gpu_resource_names(settings) if name.partition("/")[0] != vendor]
    labels = spec.get("nodeSelector", {}).items()
    return {
        **spec,
        "tolerations": [one for one in spec.get("tolerations", ()) if one.get("key") not in unused],
        "nodeSelector": {key: value for key, value in labels if vendor or not _SELECTS_GPUS.search(f"{key}={value}")},
    }


def container_security(settings: PodSettings) -> Object:
    return {key: value for key, value in settings.security_context.manifest().items() if key not in _OF_THE_POD}


def on_node(name: str) -> Object:
    """An `affinity` for one node. Unlike `nodeName` it goes through the scheduler, so the pod waits for room."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}


def selector(labels: dict[str, str]) -> str:
    return ",".join(f"{key}={value}" for key, value in labels.items())
