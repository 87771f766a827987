"""What GKE Autopilot refuses, as an admission policy of the real API server. It stands in for GKE's webhook."""

from contextlib import contextmanager

from tests.support.cli import eventually

_API = "admissionregistration.k8s.io/v1"
_ASKS = "(c.?resources.?limits[?'{}'].orValue('0') != '0')".format
RULES = {
    "a GPU toleration needs that GPU": " && ".join(
        f"(object.spec.containers.exists(c, {_ASKS(gpu)}) || object.spec.tolerations.all(t, t.?key.orValue('') != '{gpu}'))"
        for gpu in ("nvidia.com/gpu", "amd.com/gpu")
    ),
    "a GPU selector needs a GPU": f"object.spec.containers.exists(c, {_ASKS('nvidia.com/gpu')})"
    " || !('cloud.google.com/gke-accelerator' in object.spec.?nodeSelector.orValue({}))",
    "GPU-using init containers are not supported": f"!object.spec.?initContainers.orValue([]).exists(c, {_ASKS('nvidia.com/gpu')})",
    "kubernetes.io/hostname is restricted": "object.spec.?affinity.?nodeAffinity.?preferredDuringSchedulingIgnoredDuringExecution"
    ".orValue([]).all(term, term.preference.matchExpressions.all(e, e.key != 'kubernetes.io/hostname'))",
    "the label `refused` is refused": "!('refused' in object.metadata.?labels.orValue({}))",
}


@contextmanager
def like_autopilot(cluster):
    """A new namespace, in which RULES are in force."""
    with cluster.namespace() as namespace:
        head = {"apiVersion": _API, "metadata": {"name": namespace.name}}
        pods = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}
        where = {"matchLabels": {"kubernetes.io/metadata.name": namespace.name}}
        policy = {
            "matchConstraints": {"resourceRules": [pods], "namespaceSelector": where},
            "validations": [{"expression": rule, "message": message} for message, rule in RULES.items()],
        }
        binding = {"policyName": namespace.name, "validationActions": ["Deny"]}
        containers = [{"name": "c", "image": "localhost/none"}]
        refused = {"metadata": {"name": "p", "labels": {"refused": ""}}, "spec": {"containers": containers}}
        try:
            cluster.apply({**head, "kind": "ValidatingAdmissionPolicy", "spec": policy})
            cluster.apply({**head, "kind": "ValidatingAdmissionPolicyBinding", "spec": binding})
            eventually(lambda: not cluster.request("POST", f"{namespace.path}/pods", refused, dryRun="All").ok)
            yield namespace
        finally:
            for kind in ("validatingadmissionpolicybindings", "validatingadmissionpolicies"):
                cluster.request("DELETE", f"/apis/{_API}/{kind}/{namespace.name}")
