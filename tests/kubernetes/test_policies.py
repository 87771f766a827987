"""Clusters that refuse, or pass over, some of what the harness's pods would have."""

from contextlib import closing
from types import SimpleNamespace

import pytest

from harness.cluster import nodes
from harness.cluster.connection import connect
from harness.model.container import Container
from harness.model.kubernetes import PodSettings
from harness.prewarm.run import Pool, prewarm
from harness.targets.kubernetes import image, policies
from harness.targets.kubernetes.backend import GpuWish, KubernetesBackend
from harness.targets.kubernetes.pod_template import PodTemplate
from harness.targets.kubernetes.pods import Pods
from tests.support.cluster_fleet import TAINT, Kubelets, Tiny, node, simulated
from tests.support.cluster_policies import like_autopilot

ACCELERATOR = "cloud.google.com/gke-accelerator"
IMAGE = image.unread(f"localhost/none@sha256:{'a' * 64}")


@pytest.fixture(scope="module")
def autopilot(cluster):
    with like_autopilot(cluster) as namespace:
        yield namespace


def adapted(namespace, monkeypatch, **settings):
    """The template of a pod without GPUs, the notes, and the cluster's answer to that pod."""
    monkeypatch.setenv("KUBECONFIG", str(namespace.kubeconfig))
    given, notes = PodSettings.model_validate(settings), []
    with closing(connect("test")) as account:
        pods = Pods(account, given, "run", None)
        template = policies.for_plain_pods(pods, PodTemplate(IMAGE, Container(), given, node="gpu-1"), notes.append)
        return template, notes, pods.refusal(template.spec(["true"]))


def test_nothing_is_given_up_where_nothing_is_refused(module_namespace, monkeypatch):
    template, notes, _ = adapted(module_namespace, monkeypatch)
    assert (notes, len(template.spec([])["tolerations"]), "affinity" in template.spec([])) == ([], 2, True)


def test_pod_without_a_gpu_keeps_all_but_its_ties_to_gpu_nodes(autopilot, monkeypatch):
    labels = {ACCELERATOR: "nvidia-l4", "cloud.google.com/compute-class": "Accelerator", "team": "gpu-poor"}
    template, [note], refusal = adapted(autopilot, monkeypatch, node_selector=labels, tolerations=["team"])
    spec = template.spec([])
    assert (refusal, spec["nodeSelector"], "affinity" in spec) == (None, {"team": "gpu-poor"}, False)
    assert [toleration["key"] for toleration in spec["tolerations"]] == ["team"]
    assert "refuses pods without a GPU on GPU nodes" in note


def test_refusal_that_is_the_users_to_mend_is_the_one_reported(autopilot, monkeypatch):
    _, notes, refusal = adapted(autopilot, monkeypatch, labels={"refused": "yes"})
    assert (notes, refusal.rpartition(": ")[2]) == ([], "the label `refused` is refused")


def test_prewarm_still_chooses_the_tainted_gpu_nodes(cluster, autopilot, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(autopilot.kubeconfig))
    with simulated(cluster, {"cpu": node(), "gpu": node(taints=["nvidia.com/gpu"])}) as pool, Kubelets(autopilot):
        cluster.api("PATCH", f"/api/v1/nodes/{pool}-gpu", {"metadata": {"labels": {ACCELERATOR: pool}}})
        settings = PodSettings.model_validate(
            {"node_selector": {"pool": pool, ACCELERATOR: pool}, "tolerations": [TAINT]}
        )
        [context] = prewarm(Tiny(cluster).pinned, [Pool("test", settings)]).contexts
    assert (context.error, [(one.name, one.status) for one in context.nodes]) == (None, [(f"{pool}-gpu", "warmed")])


@pytest.mark.parametrize(
    ("label", "autoscaled", "names_hosts"),
    [("pool.example.com/name", False, True), ("karpenter.sh/nodepool", False, False), ("team", True, False)],
)
def test_no_host_is_named_where_karpenter_may_have_to_add_a_node(
    cluster, module_namespace, monkeypatch, label, autoscaled, names_hosts
):
    class Asked(Exception):
        pass

    def stop(_, template, __):
        raise Asked(template)

    monkeypatch.setenv("KUBECONFIG", str(module_namespace.kubeconfig))
    monkeypatch.setattr(policies, "for_plain_pods", stop)
    monkeypatch.setattr(policies, "for_gpu_pods", stop)
    gpu = "example.com/gpu"
    with simulated(cluster, {"a": node(capacity={gpu: "1"})}) as pool, closing(connect("test")) as account:
        cluster.api("PATCH", f"/api/v1/nodes/{pool}-a", {"metadata": {"labels": {label: "x", nodes.HOSTNAME: "a"}}})
        settings = PodSettings(node_selector={"pool": pool}, gpu_resource=gpu, autoscaled=autoscaled)
        record, offer = SimpleNamespace(note=len, given=lambda *_: None), nodes.survey(account, settings)
        backend = KubernetesBackend(account, IMAGE, Container(), settings, offer, GpuWish(1, True), "run", record)
        for step in (backend._inspect, lambda: backend.attach(SimpleNamespace(accelerator="cuda", gpus=[1]))):
            with pytest.raises(Asked) as caught:
                step()
            assert (nodes.HOSTNAME in str(caught.value.args[0].spec([]))) == names_hosts
