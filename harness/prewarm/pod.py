"""The pod that makes a node pull an image, and what its status proves.

Its command does not exist. The kubelet pulls the image and then fails to start it, so none of the
image's code runs, and an image with no shell is like any other.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from harness.cluster import admission, fitness, objects
from harness.cluster.connection import Cluster, ClusterError, Object
from harness.model.kubernetes import PodSettings
from harness.model.transient import is_transient_message
from harness.model.units import shortened
from harness.targets.kubernetes.image import reported

_NO_COMMAND = "/harness-prewarm-runs-nothing"
_NOBODY = 65534
_SLACK_SECONDS = 120
# It requests nothing, so that it fits on a full node. The limits are for quotas that demand some.
_LEAST: Object = {"requests": {"cpu": "0", "memory": "0"}, "limits": {"cpu": "250m", "memory": "64Mi"}}
_FIXES = (
    (r"no space left|ephemeral-storage|DiskPressure", "free space on the node, or give it a larger disk"),
    (r"unauthorized|denied|forbidden|authoriz|\b40[13] ", "name a secret that may pull the image, with --pull-secret"),
    (r"no match for platform", "build the image for the node's platform, or select other nodes"),
    (r"not found|manifest unknown", "check that the registry which the node uses holds this digest"),
    (r"x509|HTTP response to HTTPS", "have the node's runtime trust the registry"),
    (r"OutOfpods", "the node runs all the pods that it may; try again when one has ended"),
)


@dataclass(frozen=True)
class Pulled:
    digest: str | None  # None where the runtime names no image for a container that it could not create


@dataclass(frozen=True)
class Stuck:
    reason: str
    is_transient: bool = False  # the kubelet's next try may succeed

    @property
    def fix(self) -> str | None:
        return next((fix for sign, fix in _FIXES if re.search(sign, self.reason, re.IGNORECASE)), None)


@dataclass(frozen=True)
class Template:
    image: str
    run_id: str
    settings: PodSettings
    resources: Object
    mentions_gpus: bool = True  # with a named node it needs no GPU toleration or selector, unless a policy wants one

    def pod(self, name: str, node: str | None = None) -> Object:
        """Named for its node, it passes the scheduler by: it needs no room, and a cordoned node will be back."""
        seconds = self.settings.start_timeout
        container = {
            "name": "pull",
            "image": self.image,
            "imagePullPolicy": "IfNotPresent",
            "command": [f"{_NO_COMMAND}-{self.run_id}"],
            "workingDir": "/",
            # CUDA images ask NVIDIA's runtime for every GPU, whatever the pod requests.
            "env": [{"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
            "resources": self.resources,
            "securityContext": {
                "runAsUser": _NOBODY,
                "runAsNonRoot": self.settings.security_context.run_as_user != 0,
                "allowPrivilegeEscalation": False,
                "readOnlyRootFilesystem": True,
                "capabilities": {"drop": ["ALL"]},
                "seccompProfile": {"type": "RuntimeDefault"},
                **objects.container_security(self.settings),
            },
        }
        metadata = objects.metadata(name, self.run_id, seconds + _SLACK_SECONDS, self.settings)
        metadata["labels"].setdefault("sidecar.istio.io/inject", "false")
        metadata["annotations"].setdefault("linkerd.io/inject", "disabled")
        spec = {**objects.pod_spec(self.settings, seconds), "nodeName": node, "containers": [container]}
        spec = spec if self.mentions_gpus else objects.off_gpu_nodes(spec, self.settings)
        return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}


def templates(image: str, run_id: str, settings: PodSettings) -> Iterator[Template]:
    """The smallest first. A limit range may insist on its own defaults, or on the user's `resources`."""
    # Said outright, since a limit range can give every container a GPU by default.
    no_gpu = dict.fromkeys(objects.gpu_resource_names(settings), "0")
    sizes = (_LEAST, {}, *filter(None, [settings.resources.manifest()]))
    for asked in sizes:
        yield Template(image, run_id, settings, {**asked, "limits": {**asked.get("limits", {}), **no_gpu}})
    # GKE adds a GPU's toleration for a limit of 0 too, and Autopilot refuses it.
    yield from (Template(image, run_id, settings, asked, mentions_gpus=False) for asked in sizes)


def rehearsed(cluster: Cluster, image: str, run_id: str, settings: PodSettings) -> tuple[Template, Object]:
    """The first template that the namespace takes, and the nodes' selector and tolerations with what it adds."""
    refusals: dict[bool, Exception] = {}
    meant = objects.pod_spec(settings, settings.start_timeout)
    for template in templates(image, run_id, settings):
        try:
            spec = admission.rehearse(cluster, template.pod(f"harness-prewarm-{run_id}"))["spec"]
        except ClusterError as error:
            if not error.is_by_policy:
                raise
            refusals.setdefault(template.mentions_gpus, error)
            continue
        if template.mentions_gpus or not fitness.demand(spec).keys() & set(objects.gpu_resource_names(settings)):
            return template, {
                "nodeSelector": {**settings.node_selector, **spec.get("nodeSelector", {})},
                "tolerations": [*meant["tolerations"], *spec.get("tolerations", ())],
            }
    raise refusals.get(False) or refusals[True]


def judge(pod: Object) -> Pulled | Stuck | None:
    """None while the node is still at work."""
    status = pod.get("status", {})
    container: Object = next((one for one in status.get("containerStatuses") or () if one["name"] == "pull"), {})
    if image_id := container.get("imageID"):
        return Pulled(reported(image_id)[1])
    waiting = container.get("state", {}).get("waiting", {})
    reason, message = waiting.get("reason", ""), waiting.get("message", "")
    if reason in ("CreateContainerError", "RunContainerError") and _NO_COMMAND in message:
        return Pulled(None)  # CRI-O looks for the command, in the pulled image, before there is a container
    if status.get("phase") in ("Failed", "Succeeded"):
        return Stuck(_said(status.get("reason") or "the pod ended", status.get("message", "")))
    if reason in ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable"):
        has_cause = reason == "ErrImagePull" or "ErrImagePull" in message
        return Stuck(_said(reason, message), is_transient=not has_cause or is_transient_message(message))
    if reason not in ("", "ContainerCreating", "PodInitializing"):
        return Stuck(_said(reason, message))
    return None


def _said(reason: str, message: str) -> str:
    """The runtime repeats the reference at each level of its error, and the cause comes last."""
    message = re.sub(r"^.*?ErrImagePull: |rpc error: code = \w+ desc = ", "", message[:4000])
    message = re.sub(r'failed to (pull and unpack image|resolve reference) "[^"]*": ', "", message)
    return shortened(f"{reason}: {message}" if message else reason, 600)
