"""A pod that the real scheduler cannot place yet."""

from contextlib import closing, contextmanager
from types import SimpleNamespace

import pytest

from harness.cluster import admission
from harness.cluster.connection import connect
from harness.model.kubernetes import PodSettings
from harness.model.labels import RUN_LABEL
from harness.targets.kubernetes import reasons
from harness.targets.kubernetes.pod_states import PodStates
from harness.targets.kubernetes.startup import Startup
from tests.support.cli import eventually
from tests.support.cluster_fleet import TAINT, node, simulated

STARTING = "node.kubernetes.io/not-ready"


@contextmanager
def queued(namespace, monkeypatch, taint, may_list_nodes=True):
    """Gives a function that waits for the pod's node, and returns its notes. The taint goes at the first of them."""
    cluster, notes = namespace.cluster, []
    monkeypatch.setenv("KUBECONFIG", str(namespace.kubeconfig))

    def note(text):
        notes.append(text)
        cluster.api("PATCH", f"/api/v1/nodes/{pool}-a", {"spec": node()["spec"]})

    def wait():
        Startup(account, states, PodSettings(), SimpleNamespace(note=note, progress=len))._wait_for_a_node("waits")
        assert states.latest["waits"]["spec"]["nodeName"] == f"{pool}-a"
        return notes

    with (
        simulated(cluster, {"a": node(taints=[taint])}) as pool,
        closing(connect("test")) as account,
        closing(PodStates(account, pool)) as states,
    ):
        placed = {"nodeSelector": {"pool": pool}, "tolerations": [{"key": TAINT, "operator": "Exists"}]}
        spec = {"containers": [{"name": "c", "image": "localhost/none"}], **placed}
        if not may_list_nodes:
            cluster.api("DELETE", f"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{namespace.name}")
            eventually(lambda: not namespace.cluster.request("GET", admission.NODES, token=namespace.token).ok)
        states.expect(namespace.create("Pod", "waits", {RUN_LABEL: pool}, spec=spec))
        yield wait


@pytest.mark.parametrize("taint", [STARTING, "ebs.csi.aws.com/agent-not-ready"])
def test_node_that_is_still_starting_is_waited_for(namespace, monkeypatch, taint):
    with queued(namespace, monkeypatch, taint) as wait:
        assert f"has the taint {taint}:NoSchedule" in wait()[0]


def test_taint_that_cannot_be_seen_is_waited_for(namespace, monkeypatch):
    with queued(namespace, monkeypatch, STARTING, may_list_nodes=False) as wait:
        assert "untolerated taint(s)" in wait()[0]


def test_taint_that_lasts_is_named_at_once(namespace, monkeypatch):
    with queued(namespace, monkeypatch, "team") as wait, pytest.raises(reasons.Disrupted) as caught:
        wait()
    assert "has the taint team:NoSchedule" in caught.value.message
    assert "tolerations: [team:NoSchedule]" in caught.value.fix


@pytest.mark.parametrize(("taint", "passes"), [(STARTING, True), ("node.cilium.io/agent", True), ("team", False)])
def test_taint_that_an_older_scheduler_names_is_judged_by_its_key(taint, passes):
    said = f"0/2 nodes are available: 1 node(s) had untolerated taint {{{TAINT}: }}, 1 node(s) had untolerated taint {{{taint}: x}}."
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": said}
    assert reasons.may_be_placed_later({"status": {"conditions": [condition]}}) == passes
