"""GPUs under dynamic resource allocation, on the real scheduler and kubelet."""

import json
import shlex
import signal
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from types import SimpleNamespace

import pytest

from harness.clean.cluster import found_in
from harness.cluster import admission, claims, nodes
from harness.cluster.connection import connect
from harness.model.container import Container
from harness.model.errors import HarnessError
from harness.model.kubernetes import PodSettings
from harness.prewarm.run import Pool, prewarm
from harness.targets.kubernetes import image
from harness.targets.kubernetes.pod_template import PodTemplate
from harness.targets.kubernetes.pods import Pods
from harness.targets.kubernetes.startup import Startup
from tests.kubernetes.runs import AFTER, HOLD, KERNEL, TOP, TRUE, Together, notes, qualify, run_in, running_pod, start
from tests.support.cli import Harness, eventually
from tests.support.cluster_dra import AMD, NVIDIA, claims_in, drivers, published
from tests.support.cluster_fleet import TAINT, Tiny, node, simulated
from tests.support.drivers import standin_driver
from tests.support.hardware import amd_host, nvidia_job
from tests.support.nights import jobs, run_night, write_plan

MIG = "mig.nvidia.com"
SINCE_THE_FIRST_RELEASE = ("resourceclaims", "resourceslices", "pods/log", "pods/portforward")


@pytest.fixture(scope="module")
def working(cluster, images):
    return cluster.push(images.working)


@pytest.fixture(scope="module", autouse=True)
def devices(cluster, working):
    with (
        drivers(cluster),
        published(cluster, cluster.node, NVIDIA, ["gpu", "gpu", "vfio"]),
        published(cluster, cluster.node, AMD, ["vfio", "amdgpu"]),
    ):
        yield


def without(namespace, *resources):
    """Takes the rights to these from the namespace's account, which is how an earlier rbac.yaml left it."""
    cluster, bindings = namespace.cluster, "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings"
    shipped = {each["kind"]: each for each in cluster.shipped("rbac.yaml", namespace.name)}
    for role in (shipped["Role"], shipped["ClusterRole"]):
        role["rules"] = [rule for rule in role["rules"] if rule["resources"][0] not in resources]
    shipped["ClusterRole"]["metadata"]["name"] = name = namespace.name
    shipped["ClusterRoleBinding"]["roleRef"]["name"] = name
    cluster.api("DELETE", f"{bindings}/{namespace.name}")
    for kind in ("Role", "ClusterRole", "ClusterRoleBinding"):
        cluster.apply(shipped[kind])

    def may(verb, group, resource, within=""):
        asked = {"verb": verb, "group": group, "resource": resource, "namespace": within}
        review = cluster.request("POST", admission._REVIEWS, {"spec": {"resourceAttributes": asked}}, namespace.token)
        return review.json()["status"]["allowed"] == (resource not in resources)

    rights = [("list", "", "nodes"), ("list", claims.GROUP, "resourceslices")]
    rights += [("create", claims.GROUP, "resourceclaims", namespace.name)]
    eventually(lambda: all(may(*right) for right in rights))


def allocated(namespace):
    results = (
        claim["status"].get("allocation", {}).get("devices", {}).get("results", ()) for claim in claims_in(namespace)
    )
    return [(one["driver"], one["device"]) for some in results for one in some]


def holding(harness, namespace, working, accelerator):
    process, finish = start(harness, namespace, working, HOLD, "--gpu", "require", "--accelerator", accelerator)
    return process, finish, running_pod(namespace, lambda pod: "resourceClaims" in pod["spec"])


def finished(harness, namespace, working):
    run = qualify(harness, namespace, working, f"- {KERNEL}}}\n{AFTER}", "--gpu", "auto", top=TOP)
    eventually(lambda: not claims_in(namespace))
    return run


def terminated(harness, namespace, working):
    process, finish, pod = holding(harness, namespace, working, "rocm")
    held = allocated(namespace)
    process.send_signal(signal.SIGTERM)
    finish().expect(128 + signal.SIGTERM)
    eventually(lambda: not claims_in(namespace))
    return held, pod, namespace.pods()


def killed(harness, namespace, working):
    process, finish, pod = holding(harness, namespace, working, "cuda")
    # Before its probe has come, a container would wait two minutes for it.
    eventually(lambda: run_in(namespace, pod["metadata"]["name"], "turn-1", "test -e /tmp/begun") or time.sleep(0.5))
    held = allocated(namespace)
    process.kill()
    finish()
    eventually(lambda: not claims_in(namespace))
    return held, pod["metadata"]["name"], {one["metadata"]["name"]: one["status"]["phase"] for one in namespace.pods()}


def started(harness, namespace, working):
    """A pod that cannot take turns, and so has a claim of its own."""
    check = "- {id: start, kind: start, args: [sleep, '600'], ready: {log: never}, timeout: 10m}"
    process, finish = start(harness, namespace, working, check, "--gpu", "require", "--accelerator", "cuda")
    pod = running_pod(namespace, lambda pod: pod["spec"]["containers"][0]["command"][-2:] == ["sleep", "600"])
    held = [claim for claim in claims_in(namespace) if claim["metadata"]["name"] == pod["metadata"]["name"]]
    process.send_signal(signal.SIGINT)
    finish()
    eventually(lambda: not claims_in(namespace))
    return held


def with_an_old_role(harness, namespace, working):
    without(namespace, *SINCE_THE_FIRST_RELEASE)
    return qualify(harness, namespace, working, TRUE, "--gpu", "auto")


def at_night(harness, namespace, working):
    """A plan requires GPUs, of a cluster whose account may claim them and of one whose account may not."""
    plan = f"images: [{{name: app, image: '{working}'}}]\nscenarios: gpu.yaml\ntargets: [k8s:new, k8s:old]"
    write_plan(harness, plan, gpu=f"version: 1\n{TOP}\nchecks: [{KERNEL}}}]")
    with namespace.cluster.namespace() as old:
        without(old, *SINCE_THE_FIRST_RELEASE)
        kubeconfig = namespace.cluster.write_kubeconfig(harness.folder / "kubeconfig", new=namespace, old=old)
        run_night(harness, env={"KUBECONFIG": str(kubeconfig)}).expect(3)
    eventually(lambda: not claims_in(namespace))
    return jobs(harness)


@pytest.fixture(scope="module")
def runs(cluster, working, tmp_path_factory):
    def run(story):
        harness = Harness(tmp_path_factory.mktemp(story.__name__))
        nvidia_job(harness, gpus=2, given=[1])
        amd_host(harness)
        harness.write("driver/libcuda.so.1", standin_driver("cuda"))

        def told():
            with cluster.namespace() as namespace:
                return story(harness, namespace, working)

        return told

    return Together(
        {story: run(story) for story in (finished, terminated, killed, started, with_an_old_role, at_night)}
    )


def test_gpus_in_resource_slices_are_claimed_and_used(runs):
    run = runs[finished].expect(0)
    assert (run.report["scope"], run.statuses) == ("gpu", {"device": "passed", "after": "passed"})
    assert run.report["runner"]["passthrough"] == NVIDIA


def test_rerun_makes_the_template_that_its_pod_names(runs, cluster, namespace):
    words = shlex.split(runs[finished]["after"]["rerun"])
    template = json.loads(words[2])
    cluster.apply({**template, "metadata": {**template["metadata"], "namespace": namespace.name}})
    [overrides] = (json.loads(word.partition("=")[2]) for word in words if word.startswith("--overrides="))
    [[named]] = (step["value"] for step in overrides if step["path"] == "/spec/resourceClaims")
    assert named["resourceClaimTemplateName"] == template["metadata"]["name"]


def test_every_container_has_a_usable_amd_device_until_a_signal_ends_the_run(runs):
    held, pod, left = runs[terminated]
    assert (held, left) == ([(AMD, "amdgpu-1")], [])
    containers = (*pod["spec"]["initContainers"], *pod["spec"]["containers"])
    assert all(one["resources"] == {"claims": [{"name": "gpus"}]} for one in containers)


def test_claim_of_a_killed_run_goes_when_its_pod_ends(runs):
    """Or it would count against the quota until `clean` removed that pod, hours later."""
    held, pod, left = runs[killed]
    assert ([driver for driver, _ in held], left[pod]) == ([NVIDIA], "Failed")


def test_start_check_claims_the_gpu_again(runs):
    [claim] = runs[started]
    assert claim["status"]["allocation"]["devices"]["results"][0]["driver"] == NVIDIA


def test_old_role_runs_as_before_and_is_told_what_it_could_not_see(runs):
    run = runs[with_an_old_role].expect(0)
    assert run.report["scope"] == "cpu-only"
    assert "may not list resourceslices" in notes(run)


def test_nightly_claims_gpus_and_blames_the_role_where_it_may_not(runs):
    new, old = (runs[at_night][f"app/gpu/{context}"] for context in ("new", "old"))
    assert (new["verdict"], new["scope"], old["verdict"]) == ("qualified", "gpu", "incomplete")
    assert f"has no cuda GPU that the run could use: {claims.UNSEEN}" in old["reason"]


@pytest.fixture
def account(namespace, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(namespace.kubeconfig))
    with closing(connect("test")) as connected:
        yield connected


@contextmanager
def claiming(account, count=1, accelerator="cuda", note=len, **settings):
    """Gives a function that makes a GPU pod as a run would, and returns once it has a node."""
    given = PodSettings.model_validate(settings)
    claim = replace(claims.possible(account, given)[accelerator], count=count)
    template = PodTemplate(image.unread("localhost/none:1"), Container(), given, gpus=("", count), claim=claim)

    def place():
        pods.startup._wait_for_a_node(pods.create(template.spec(["true"]), claim))

    with closing(pods := Pods(account, given, "claims", SimpleNamespace(note=note, progress=len))):
        yield place


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"count": 3}, f"test-node has 2 allocatable {NVIDIA}, and the pod claims 3"),
        ({"device_class": MIG}, f"test-node has no allocatable {MIG}, and the pod claims 1"),
        ({"device_class": "typo", "autoscaled": True}, "cannot be claimed: device class typo does not exist"),
        (
            {"device_class": "unmet", "queue_timeout": "1ms"},
            "in use or tainted, or the class's selectors match too few",
        ),
    ],
)
def test_claim_that_cannot_be_met_is_explained_and_removed(namespace, account, asked, said):
    here = {nodes.HOSTNAME: "test-node"}
    with claiming(account, node_selector=here, **asked) as place, pytest.raises(HarnessError) as caught:
        place()
    assert said in caught.value.message
    eventually(lambda: not claims_in(namespace))


@contextmanager
def fleet(cluster, types):
    """Gives the settings that select one more node, which has such NVIDIA devices."""
    with simulated(cluster, {"a": node()}) as pool, published(cluster, f"{pool}-a", NVIDIA, types):
        yield {"node_selector": {"pool": pool}, "tolerations": [TAINT]}


def remove_pods(namespace):
    """A simulated node confirms no deletion."""
    namespace.cluster.api("DELETE", f"{namespace.path}/pods", gracePeriodSeconds=0)


@pytest.mark.parametrize("quota", [False, True])
def test_busy_gpu_or_quota_is_waited_for(cluster, namespace, account, quota):
    def note(text):
        if heard[-1:] == ["first"]:
            cluster.api("DELETE", f"{namespace.path}/pods/harness-claims-1", gracePeriodSeconds=0)
        heard.append(text)

    heard = []
    if quota:
        namespace.quota({f"{NVIDIA}.deviceclass.resource.k8s.io/devices": "1", "pods": "9"})
    with fleet(cluster, ["gpu"]) as settings, claiming(account, note=note, **settings) as place:
        place()
        heard[:] = ["first"]
        place()
        assert allocated(namespace) == [(NVIDIA, "gpu-0")]
        remove_pods(namespace)
    assert ('"harness-claims-2" is forbidden: exceeded quota' if quota else "cannot allocate all claims") in heard[1]


def test_claim_that_a_killed_run_left_in_the_queue_goes_with_clean(namespace, account):
    with claiming(account, device_class="unmet", queue_timeout="1ms") as place:
        with pytest.raises(HarnessError, match="no node took the pod"):
            place()
        [found], [_] = found_in(account), claims_in(namespace)
        assert found.remove() is None
        eventually(lambda: not claims_in(namespace))


def test_driver_that_cannot_prepare_its_devices_is_named(namespace, account):
    """The kubelet takes minutes over three tries, so its event is written here."""
    about, said = {"kind": "Pod", "namespace": namespace.name, "uid": "1"}, f"DRA driver {NVIDIA} is not registered"
    namespace.create("Event", "e", involvedObject=about, reason="FailedPrepareDynamicResources", message=said, count=3)
    with pytest.raises(HarnessError, match=f"gpu-1 could not prepare the claimed GPUs: .*{said}"):
        Startup(account, None, None, None)._last_event({"metadata": {"uid": "1"}, "spec": {"nodeName": "gpu-1"}})


def test_kubernetes_1_32_has_another_shape(cluster, namespace, account, monkeypatch):
    monkeypatch.setattr(claims, "_VERSIONS", ("v1beta1",))
    with fleet(cluster, ["mig", "gpu", "gpu"]) as settings, claiming(account, 2, **settings) as place:
        place()
        assert sorted(allocated(namespace)) == [(NVIDIA, "gpu-1"), (NVIDIA, "gpu-2")]
        remove_pods(namespace)


def test_cluster_without_the_api_is_as_before_unless_a_class_is_named(account, monkeypatch):
    monkeypatch.setattr(claims, "GROUP", "absent.k8s.io")
    offer = nodes.survey(account, PodSettings())
    assert (offer.gpu_hosts, offer.notes) == ({}, [])
    with pytest.raises(HarnessError, match="`device_class` needs dynamic resource allocation"):
        nodes.survey(account, PodSettings(device_class=NVIDIA))


@pytest.mark.parametrize(
    ("types", "capacity", "settings", "classes", "said"),
    [
        (["gpu"], "0", {}, [NVIDIA], ""),
        (["gpu"], "1", {}, [], ""),
        (["gpu"], "1", {"device_class": NVIDIA}, [NVIDIA], ""),
        (["gpu"], "0", {"gpu_resource": "nvidia.com/mig-1g.5gb"}, None, ""),
        (["mig"], "0", {}, None, f"`device_class: {MIG}`"),
        (["mig"], "0", {"device_class": MIG}, [MIG], ""),
        (["vfio"], "0", {"device_class": "ours"}, None, "for the class ours"),
    ],
)
def test_which_way_gpus_are_asked_for(cluster, account, types, capacity, settings, classes, said):
    """No `classes` is the device plugin, and None is no GPU."""
    with (
        simulated(cluster, {"a": node(capacity={"nvidia.com/gpu": capacity})}) as pool,
        published(cluster, f"{pool}-a", NVIDIA, types),
    ):
        offer = nodes.survey(account, PodSettings(node_selector={"pool": pool}, **settings))
    assert ([claim.device_class for claim in offer.claimed.values()] if offer.gpu_hosts else None) == classes
    assert [said in note for note in offer.notes] == [True] * bool(said)


def test_only_the_newest_slices_of_a_pool_count(cluster, account):
    with published(cluster, "other", AMD, ["amdgpu"] * 3), published(cluster, "other", AMD, ["amdgpu"], generation=2):
        assert claims.possible(account, PodSettings())["rocm"].by_node(account) == {"other": 1, cluster.node: 1}


def test_role_that_may_not_claim_is_told_so(namespace, account):
    without(namespace, "resourceclaims")
    offer = nodes.survey(account, PodSettings())
    assert (offer.gpu_hosts, "may not create resourceclaims" in offer.notes[0]) == ({}, True)


def test_old_role_uses_a_device_plugin_with_no_word_of_claims(cluster, namespace, account):
    without(namespace, *SINCE_THE_FIRST_RELEASE)
    with simulated(cluster, {"a": node(capacity={"nvidia.com/gpu": "1"})}) as pool:
        offer = nodes.survey(account, PodSettings(node_selector={"pool": pool}))
    assert (list(offer.gpu_hosts), offer.claimed, offer.notes) == (["cuda"], {}, [])


def test_prewarm_counts_nodes_with_either_kind_of_gpu_and_says_what_it_cannot_see(cluster, namespace, account):
    def chosen():
        settings = PodSettings.model_validate({"node_selector": {"pool": pool}, "tolerations": [TAINT]})
        record = prewarm(pinned, [Pool("test", settings, "amd.com/gpu")], dry_run=True)
        return sorted(one.name.partition("-")[2] for one in record.contexts[0].nodes), "".join(record.notes)

    pinned = Tiny(cluster).pinned
    with (
        simulated(cluster, {"plugin": node(capacity={"amd.com/gpu": "8"}), "slice": node(), "other": node()}) as pool,
        published(cluster, f"{pool}-slice", AMD, ["amdgpu-partition"]),
        published(cluster, f"{pool}-other", NVIDIA, ["gpu"]),
    ):
        assert chosen() == (["plugin", "slice"], "")
        without(namespace, "resourceslices")
        assert chosen() == (["plugin"], f"in the cluster 'test', {claims.UNSEEN}")
