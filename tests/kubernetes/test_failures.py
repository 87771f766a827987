"""Whatever the cluster does to a run, the run ends with the cluster's reason and no verdict on the image."""

import signal
import socket
from functools import partial

import pytest

from tests.kubernetes.runs import AFTER, HOLD, HUNGRY, TRUE, Together, begun, qualify, start
from tests.support.cli import eventually
from tests.support.proxy import proxy


def unschedulable(harness, namespace, image):
    return qualify(harness, namespace, image, TRUE, "--node-selector", "pool=none")


def never_scheduled(harness, namespace, image):
    pod = {"node_selector": {"pool": "none"}, "autoscaled": True, "queue_timeout": "2s"}
    return qualify(harness, namespace, image, TRUE, pod=pod)


def no_pull_secret(harness, namespace, image):
    private = namespace.cluster.private_registry.address
    return qualify(harness, namespace, f"{private}/images:nightly", TRUE)


def over_quota(harness, namespace, image):
    namespace.quota({"pods": "0"})
    return qualify(harness, namespace, image, TRUE)


def own_quota(harness, namespace, image):
    namespace.quota({"pods": "1"})
    return qualify(harness, namespace, image, AFTER)


def evicted(harness, namespace, image):
    _, finish = start(harness, namespace, image, f"{HOLD}\n{AFTER}")
    name = begun(namespace)["metadata"]["name"]
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
    namespace.cluster.api("POST", f"{namespace.path}/pods/{name}/eviction", eviction)
    return finish()


def out_of_memory(harness, namespace, image):
    return qualify(harness, namespace, image, HUNGRY, top="container: {memory: 128MiB}")


def past_its_deadline(harness, namespace, image):
    return qualify(harness, namespace, image, HOLD, pod={"deadline": "5s"})


def no_runtime_class(harness, namespace, image):
    return qualify(harness, namespace, image, TRUE, pod={"runtime_class": "absent"})


def named_user_under_non_root(harness, namespace, image):
    return qualify(harness, namespace, image, TRUE, pod={"security_context": {"runAsNonRoot": True}})


def swapped_image(harness, namespace, image):
    """As a mutating webhook would. The pod is held back by its node selector meanwhile."""
    cluster, label = namespace.cluster, f"harness.test/{namespace.name}"
    _, finish = start(harness, namespace, image, TRUE, pod={"node_selector": {label: "yes"}, "autoscaled": True})
    name = eventually(namespace.pods, 300)[0]["metadata"]["name"]
    swap = [{"op": "replace", "path": "/spec/containers/0/image", "value": harness.other_image}]
    headers = {"Authorization": f"Bearer {cluster.token}", "Content-Type": "application/json-patch+json"}
    cluster._http.patch(f"{cluster.server}{namespace.path}/pods/{name}", json=swap, headers=headers).raise_for_status()
    try:
        cluster.api("PATCH", f"/api/v1/nodes/{cluster.node}", {"metadata": {"labels": {label: "yes"}}})
        return finish()
    finally:
        cluster.api("PATCH", f"/api/v1/nodes/{cluster.node}", {"metadata": {"labels": {label: None}}})


REASONS = {
    unschedulable: "no node of the cluster 'test' matches",
    never_scheduled: "didn't match Pod's node affinity/selector",
    no_pull_secret: "could not pull the image: ErrImagePull: failed to pull",
    over_quota: "exceeded quota: quota, requested: pods=1, used: pods=0, limited: pods=0",
    own_quota: "limited: pods=1, all of it by this run",
    evicted: "EvictionByEvictionAPI",
    out_of_memory: "ran out of memory",
    past_its_deadline: "DeadlineExceeded",
    no_runtime_class: 'RuntimeClass "absent" not found',
    named_user_under_non_root: "image has non-numeric user (sky)",
    swapped_image: "the pod runs 127.0.0.1",
}


def killed(harness, namespace, image):
    process, finish = start(harness, namespace, image, HOLD, pod={"deadline": "1h"})
    pod = begun(namespace)
    process.kill()
    finish()
    eventually(lambda: namespace.pods()[0]["status"]["phase"] == "Failed", 300)
    return pod


def terminated(harness, namespace, image):
    process, finish = start(harness, namespace, image, HOLD)
    begun(namespace)
    process.send_signal(signal.SIGTERM)
    return finish()


def hiccups(harness, namespace, image):
    """Two of every three connections to the API are cut as they open."""
    opened = []

    def intercept(data):
        if data.startswith(b"\x16\x03\x01"):  # TLS's first message
            opened.append(data)
            return b"\0" if len(opened) % 3 else None
        return None

    with proxy(lambda: socket.create_connection(("127.0.0.1", namespace.cluster.port)), intercept) as address:
        path = harness.folder / "flaky.kubeconfig"
        namespace.cluster.write_kubeconfig(path, test=(namespace, f"https://{address}"))
        return qualify(harness, namespace, image, TRUE, env={"KUBECONFIG": str(path)}), len(opened)


@pytest.fixture(scope="module")
def endings(module_harness, cluster, images):
    image, module_harness.other_image = cluster.push(images.working), cluster.push(images.base)

    def in_its_own_namespace(story):
        with cluster.namespace() as namespace:
            return story(module_harness, namespace, image), namespace.pods()

    stories = (killed, terminated, hiccups, *REASONS)
    return Together({story: partial(in_its_own_namespace, story) for story in stories}, most=8)


@pytest.mark.parametrize("story", REASONS, ids=lambda story: story.__name__)
def test_run_ends_with_the_clusters_reason_and_no_verdict(endings, story):
    run, pods = endings[story]
    assert REASONS[story] in run.expect(2).report["reason"]
    assert run.failed == []
    assert pods == []


def test_no_pod_is_made_after_an_eviction(endings):
    assert "EvictionByEvictionAPI" in endings[evicted][0]["after"]["summary"]


def test_pod_of_a_killed_harness_ends_long_before_its_deadline(endings):
    made, (left,) = endings[killed]
    assert made["spec"]["activeDeadlineSeconds"] == 3600
    assert {"harness.run", "harness.expires"} <= set(made["metadata"]["labels"])
    assert all("terminated" in container["state"] for container in left["status"]["containerStatuses"])


def test_terminated_harness_removes_its_pods(endings):
    run, pods = endings[terminated]
    assert run.expect(128 + signal.SIGTERM).report["verdict"] == "error"
    assert pods == []


def test_cut_connections_are_retried(endings):
    (run, connections), pods = endings[hiccups]
    run.expect(0)
    assert connections > 6
    assert pods == []
