from contextlib import closing
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.cluster.admission import NoGpuNode, NotAdmitted, admit, require_permissions
from harness.cluster.connection import ClusterError, connect
from harness.cluster.fitness import quantity
from harness.cluster.objects import on_node
from tests.support.cli import eventually
from tests.support.cluster_fleet import TAINT, node, simulated

GPU = "example.com/gpu"  # not a vendor's, so that other tests' runs do not count it
FOREVER = 3600  # a test that waits where it should refuse fails on its first word of waiting


def never(reason):
    pytest.fail(f"it waited: {reason}")


@pytest.fixture
def account(namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(namespace.kubeconfig))
    with closing(connect("test")) as connected:
        yield connected


def pod(pool=None, gpus=0, **spec):
    container = {"name": "c", "image": "localhost/none", "resources": {"limits": {GPU: str(gpus)} if gpus else {}}}
    placed = {"nodeSelector": {"pool": pool}, "tolerations": [{"key": TAINT, "operator": "Exists"}]} if pool else {}
    return {"metadata": {"name": "asks"}, "spec": {"containers": [container], **placed, **spec}}


def refusal(account, asked, seconds=FOREVER, waiting=never):
    with pytest.raises(NotAdmitted) as caught:
        admit(account, asked, seconds, waiting)
    return caught.value


def test_a_pod_that_fits_is_admitted_and_nothing_is_created(account, namespace):
    require_permissions(account)
    assert admit(account, pod(), 0).notes == ()
    assert namespace.pods() == []


def test_every_missing_permission_is_named_at_once(account):
    with pytest.raises(NotAdmitted, match=r"does not let this account: list secrets, delete nodes$"):
        require_permissions(account, ["create pods", "list secrets", "delete nodes"])


def test_nodes_that_cannot_be_listed_are_said_to_be_unchecked(cluster, namespace, account):
    cluster.api("DELETE", f"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{namespace.name}")
    [note] = eventually(lambda: admit(account, pod(), 0).notes)
    assert "were not checked" in note


@pytest.mark.parametrize(
    ("shape", "said", "kind"),
    [
        (node(), f"has no allocatable {GPU}, and the pod needs 2", NoGpuNode),
        (node(capacity={GPU: "1"}), f"has 1 allocatable {GPU}, and the pod needs 2", NotAdmitted),
        (node(capacity={GPU: "8"}, taints=["team"]), "has the taint team:NoSchedule", NotAdmitted),
    ],
)
def test_what_waiting_cannot_fix_is_refused_at_once(cluster, account, shape, said, kind):
    with simulated(cluster, {"a": shape, "b": shape}) as pool:
        refused = refusal(account, pod(pool, gpus=2))
    assert type(refused) is kind
    assert refused.message.endswith(f"{pool}-a {said} (like 1 more)")


@pytest.mark.parametrize(
    ("state", "said"),
    [
        ({"conditions": {"DiskPressure": "True"}}, "has disk pressure"),
        ({"conditions": {"Ready": "False"}}, "is not ready"),
        ({"unschedulable": True}, "is cordoned"),
        ({"allocatable": {GPU: "1"}}, f"has 1 allocatable {GPU} of 2 present"),
    ],
)
def test_what_may_pass_is_waited_for_until_the_deadline(cluster, account, state, said):
    with simulated(cluster, {"a": node(), "b": node(capacity={GPU: "2"}, **state)}) as pool:
        refused = refusal(account, pod(pool, gpus=2), 0.05, len)
    assert refused.message.startswith("after 50ms, no node of the cluster 'test'")
    assert f"can take the pod: {pool}-b {said}" in refused.message


def test_it_is_admitted_when_the_pressure_ends(cluster, account):
    heard = []

    def relieve(reason):
        heard.append(reason)
        cluster.api(
            "PATCH", f"/api/v1/nodes/{pool}-a/status", {"status": {"conditions": node()["status"]["conditions"]}}
        )

    with simulated(cluster, {"a": node(conditions={"DiskPressure": "True"})}) as pool:
        admit(account, pod(pool), 90, relieve)
    assert len(heard) == 1
    assert "has disk pressure" in heard[0]


def test_a_pod_that_is_tied_to_a_node_is_judged_by_that_node(cluster, account):
    with simulated(cluster, {"a": node(capacity={GPU: "1"}), "b": node()}) as pool:
        admit(account, pod(pool, gpus=1, affinity=on_node(f"{pool}-a")), 0)
        assert f"{pool}-b has no" in refusal(account, pod(pool, gpus=1, affinity=on_node(f"{pool}-b"))).message


def test_an_empty_pool_is_refused_unless_it_is_autoscaled(account):
    refused = refusal(account, pod("empty"))
    assert refused.message == "no node of the cluster 'test' matches pool=empty"
    assert "autoscaled: true" in refused.fix
    admit(account, pod("empty"), 0, autoscaled=True)


def test_a_quota_is_waited_for_unless_the_pod_exceeds_all_of_it(cluster, namespace, account):
    def release(reason):
        heard.append(reason)
        cluster.api("DELETE", f"{namespace.path}/pods/holder", gracePeriodSeconds=0)

    heard = []
    namespace.quota({f"requests.{GPU}": "2"})
    with simulated(cluster, {"a": node(capacity={GPU: "8"})}) as pool:
        namespace.create("Pod", "holder", spec=pod(pool, gpus=2)["spec"])
        assert "can never fit" in refusal(account, pod(pool, gpus=3)).message
        assert "matches pool=empty" in refusal(account, pod("empty", gpus=1)).message
        admit(account, pod(pool, gpus=1), 90, release)
    assert f"exceeded quota: quota, requested: requests.{GPU}=1, used: requests.{GPU}=2" in heard[0]


def test_a_quota_counts_only_within_its_scope_and_may_demand_limits(namespace, account):
    namespace.quota({"limits.memory": "1Gi"}, scopes=["Terminating"])
    admit(account, pod(), 0)
    assert "must specify limits.memory" in refusal(account, pod(activeDeadlineSeconds=60)).message


def test_a_policy_refuses_in_its_own_words(account):
    with pytest.raises(ClusterError, match='RuntimeClass "nvidia" not found'):
        admit(account, pod(runtimeClassName="nvidia"), FOREVER, never)


@given(
    st.integers(0, 10**12),
    st.sampled_from([("", 1), ("m", Decimal("0.001")), ("k", 10**3), ("Mi", 2**20), ("E", 10**18), ("e3", 1000)]),
)
def test_quantities_are_read_exactly(number, unit):
    assert quantity(f"{number}{unit[0]}") == Decimal(number) * unit[1]
