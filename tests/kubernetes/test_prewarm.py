import json
import signal
import socket

import pytest

from harness.model.kubernetes import PodSettings
from harness.prewarm.pod import Pulled, Stuck, judge
from harness.prewarm.record import Prewarmed
from harness.prewarm.run import Pool, prewarm
from tests.support.cli import eventually
from tests.support.cluster_fleet import TAINT, Kubelets, Tiny, node, pulled, simulated, waiting
from tests.support.modal_service import running_service

OTHER = "sha256:" + "0" * 64


@pytest.fixture(scope="module")
def tiny(cluster):
    return Tiny(cluster)


@pytest.fixture
def closed_port():
    """Bound and not listening, so that it refuses, and nothing else can take it."""
    with socket.socket() as holder:
        holder.bind(("127.0.0.1", 0))
        yield f"https://127.0.0.1:{holder.getsockname()[1]}"


@pytest.fixture
def warm(namespace, monkeypatch):
    """In this process, as the shipped service account. Returns the nodes by their keys, and the record."""
    monkeypatch.setenv("KUBECONFIG", str(namespace.kubeconfig))

    def run(image, pool=None, parallel=20, **settings):
        if pool:
            settings = {"node_selector": {"pool": pool}, "tolerations": [TAINT], **settings}
        record = prewarm(image, [Pool("test", PodSettings.model_validate(settings))], parallel=parallel)
        return {one.name.removeprefix(f"{pool}-"): one for one in record.contexts[0].nodes}, record

    return run


def on_pool(image, pool):
    return "prewarm", "--image", image, "--context", "test", "--node-selector", f"pool={pool}", "--toleration", TAINT


def node_has(namespace, image):
    """Asks the kubelet itself, with a pod that may not pull."""
    name = f"asks-{len(namespace.pods())}"
    container = {
        "name": "c",
        "image": image,
        "imagePullPolicy": "Never",
        "command": ["/none"],
        "securityContext": {"runAsUser": 1},
    }
    namespace.create("Pod", name, spec={"restartPolicy": "Never", "containers": [container]})

    def answer():
        said = json.dumps(namespace.cluster.api("GET", f"{namespace.path}/pods/{name}")["status"])
        return next((word for word in ("ErrImageNeverPull", "StartError") if word in said), None)

    return eventually(answer) == "StartError"


def test_two_contexts_are_warmed_and_the_unreachable_third_is_named(cluster, namespace, harness, closed_port):
    image = Tiny(cluster)
    with cluster.namespace() as second:
        config = cluster.write_kubeconfig(
            harness.folder / "config", east=namespace, dead=(namespace, closed_port), west=second
        )
        assert not node_has(second, image.pinned)
        contexts = ("--context", "east", "--context", "dead", "--context", "west")
        run = harness.run(
            "prewarm", "--image", f"{image.repository}:latest", *contexts, env={"KUBECONFIG": str(config)}
        ).expect(2)
        lines = [line.split() for line in run.stdout.splitlines() if line.startswith("✓")]
        assert sorted((name, digest) for _, name, _, digest in lines) == [
            (f"{context}/{cluster.node}", image.digest) for context in ("east", "west")
        ]
        assert f"the cluster 'dead' is unreachable at {closed_port}" in run.stdout
        assert "not all warm  2 of 2 nodes in 2 of 3 contexts" in run.stdout
        assert namespace.pods() == []
        assert node_has(second, image.pinned)


def test_a_build_that_fails_on_modal_does_not_stop_a_cluster(cluster, namespace, harness, tiny):
    with running_service(harness.folder) as service:
        service.failure = "no room"
        env = {**service.env, "KUBECONFIG": str(namespace.kubeconfig)}
        run = harness.run("prewarm", "--image", tiny.pinned, "--context", "test", "--modal", env=env).expect(1)
    lines = sorted(line.split()[:2] for line in run.stdout.splitlines() if line.startswith(("✓", "✗")))
    assert lines == [["✓", f"test/{cluster.node}"], ["✗", "modal/image-cache"]]
    assert "not all warm  1 of 1 node in 1 context, and Modal did not get the image" in run.stdout


def test_a_private_image_needs_the_pull_secret(cluster, namespace, warm):
    image = Tiny(cluster)
    private = image.pinned.replace(cluster.registry, cluster.private_registry.address)
    nodes, record = warm(private)
    assert record.exit_code == 1
    assert nodes[cluster.node].reason.startswith("ErrImagePull: ")
    assert "--pull-secret" in nodes[cluster.node].fix
    assert "platform was not checked" in record.notes[0]
    nodes, record = warm(private, pull_secrets=[namespace.pull_secret()])
    assert (record.exit_code, nodes[cluster.node].digest) == (0, image.digest)


def test_an_image_that_the_node_has_under_another_digest_counts(cluster, warm):
    image = Tiny(cluster)
    for digest in (image.in_an_index(), image.digest, image.in_an_index()):
        assert warm(f"{image.repository}@{digest}")[1].exit_code == 0


def test_it_takes_no_gpu_and_passes_the_strictest_namespace(cluster, harness, tiny):
    with cluster.namespace({"pod-security.kubernetes.io/enforce": "restricted"}) as strict:
        ranges = {
            "type": "Container",
            "min": {"memory": "100Mi"},
            "default": {"memory": "128Mi", "nvidia.com/gpu": "1"},
        }
        strict.create("LimitRange", "sizes", spec={"limits": [ranges]})
        strict.quota({"requests.nvidia.com/gpu": "0", "limits.memory": "1Gi"})
        pod = harness.write("pod.yaml", b"\xef\xbb\xbfgpus: 8\r\nresources: {limits: {memory: 900Gi}}\r\n")
        run = harness.run(
            "prewarm", "--image", tiny.pinned, "--context", "test", "--pod", pod, "--json", env=strict.env
        ).expect(0)
    [warmed] = Prewarmed.model_validate_json(run.stdout).contexts[0].nodes
    assert (warmed.name, warmed.status, warmed.digest) == (cluster.node, "warmed", tiny.digest)
    assert warmed.seconds > 0


def test_a_dry_run_judges_each_node_and_creates_nothing(cluster, namespace, harness, tiny):
    nodes = {
        "fit": node(),
        "cordoned": node(unschedulable=True),
        "full": node(conditions={"DiskPressure": "True"}),
        "down": node(conditions={"Ready": "Unknown"}),
        "theirs": node(taints=["team"]),
        "foreign": node(architecture="s390x"),
    }
    with simulated(cluster, nodes) as pool, Kubelets(namespace) as kubelets:
        said = harness.run(*on_pool(tiny.pinned, pool), "--dry-run", env=namespace.env).expect(1).stdout
    assert kubelets.seen == []
    lines = {
        line.split()[1].rpartition("-")[2]: " ".join(line.split()[2:])
        for line in said.splitlines()
        if line[2:].startswith("test/")
    }
    assert lines.pop("foreign").startswith("skipped: is linux/s390x, and the image is for linux/")
    assert lines == {
        "fit": "would pull",
        "cordoned": "would pull",
        "full": "has disk pressure",
        "down": "is not ready",
        "theirs": "skipped: has the taint team:NoSchedule",
    }
    assert "dry run  2 of 6 nodes would pull" in said


def test_a_skipped_node_or_none_at_all_is_no_success(cluster, namespace, warm, tiny):
    with simulated(cluster, {"a": node(), "b": node(taints=["team"])}) as pool, Kubelets(namespace):
        assert warm(tiny.pinned, pool)[1].exit_code == 3
        assert warm(tiny.pinned, pool, tolerations=[TAINT, "team"])[1].exit_code == 0
    record = warm(tiny.pinned, pool)[1]
    assert (record.exit_code, record.contexts[0].problems) == (
        2,
        (f"the cluster 'test' has no worker node with pool={pool}",),
    )


def test_only_nodes_with_the_gpu_are_chosen(cluster, namespace, harness, tiny):
    pod = harness.write("pod.yaml", "gpu_resource: nvidia.com/mig-1g.5gb")
    with simulated(cluster, {"cpu": node(), "gpu": node(capacity={"nvidia.com/mig-1g.5gb": "7"})}) as pool:
        run = harness.run(
            *on_pool(tiny.pinned, pool), "--pod", pod, "--accelerator", "cuda", "--dry-run", "--json", env=namespace.env
        )
    assert [one["name"] for one in json.loads(run.expect(0).stdout)["contexts"][0]["nodes"]] == [f"{pool}-gpu"]


def test_the_limit_holds_over_all_contexts_and_requests_grow_by_two_a_node(cluster, namespace, harness, tiny):
    config = cluster.write_kubeconfig(harness.folder / "config", test=namespace, twin=namespace)
    with (
        simulated(cluster, {number: node() for number in range(10)}) as pool,
        Kubelets(namespace, seconds=0.1) as kubelets,
    ):
        run = harness.run(
            *on_pool(tiny.pinned, pool), "--context", "twin", "--parallel", 3, "--json", env={"KUBECONFIG": str(config)}
        )
    record = Prewarmed.model_validate_json(run.expect(0).stdout)
    assert (record.counts, len(kubelets.seen)) == ({"warmed": 20}, 20)
    assert 2 <= kubelets.most_at_once <= 3
    assert all(context.requests <= 2 * 10 + 15 for context in record.contexts)
    for pod in kubelets.seen:
        assert pod["metadata"]["labels"]["harness.run"] == record.run
        assert (pod["spec"]["activeDeadlineSeconds"], pod["spec"]["automountServiceAccountToken"]) == (1800, False)


def test_a_small_quota_slows_it_and_a_full_one_ends_it(cluster, namespace, warm, tiny):
    namespace.quota({"pods": "2"})
    with simulated(cluster, {number: node() for number in range(4)}) as pool:
        with Kubelets(namespace, seconds=0.1):
            assert warm(tiny.pinned, pool)[1].counts == {"warmed": 4}
        eventually(
            lambda: cluster.api("GET", f"{namespace.path}/resourcequotas/quota")["status"]["used"] == {"pods": "0"}
        )
        for name in "ab":
            namespace.create(
                "Pod", name, spec={"nodeName": f"{pool}-0", "containers": [{"name": "c", "image": tiny.pinned}]}
            )
        record = warm(tiny.pinned, pool, queue_timeout="300ms")[1]
    assert record.exit_code == 2
    assert "after 300ms" in record.contexts[0].error.summary
    assert "exceeded quota: quota, requested: pods=1, used: pods=2" in record.contexts[0].error.summary


def test_each_failing_node_is_named_with_its_own_reason(cluster, namespace, warm, tiny):
    def answer(pod):
        busy = [waiting(pod, "ErrImagePull", "503 Service Unavailable"), waiting(pod, "ImagePullBackOff", "Back-off")]
        if (key := pod["spec"]["nodeName"].partition("-")[2]) == "robbed":
            cluster.api("DELETE", f"{namespace.path}/pods/{pod['metadata']['name']}", gracePeriodSeconds=0)
        return {
            "recovers": [*busy, pulled(pod)],
            "overloaded": busy * 3,
            "full": [waiting(pod, "ErrImagePull", "write /var/lib/containerd/x: no space left on device")],
            "swapped": [pulled(pod, f"{tiny.repository}@{OTHER}")],
            "aliased": [pulled(pod, f"mirror.example.com/tiny@{OTHER}")],
            "crowded": [{"phase": "Failed", "reason": "OutOfpods", "message": "Node didn't have enough resource"}],
        }.get(key, [])

    fleet = {key: node() for key in ("recovers", "overloaded", "full", "swapped", "crowded", "robbed")}
    fleet["aliased"] = node(images=[{"names": [tiny.pinned, f"mirror.example.com/tiny@{OTHER}"]}])
    with simulated(cluster, fleet) as pool, Kubelets(namespace, answer):
        nodes, record = warm(tiny.pinned, pool)
    assert record.exit_code == 1
    assert {key: one.reason for key, one in nodes.items() if one.status != "warmed"} == {
        "overloaded": "ErrImagePull: 503 Service Unavailable",
        "full": "ErrImagePull: write /var/lib/containerd/x: no space left on device",
        "swapped": f"reports the image {OTHER}, not {tiny.digest}",
        "crowded": "OutOfpods: Node didn't have enough resource",
        "robbed": "something else deleted its pod",
    }
    assert namespace.pods() == []


def test_a_node_that_never_answers_fails_at_the_timeout(cluster, namespace, warm, tiny):
    with simulated(cluster, {"mute": node()}) as pool:
        nodes, record = warm(tiny.pinned, pool, start_timeout="500ms")
    assert record.exit_code == 1
    assert nodes["mute"].reason.startswith("its kubelet did not take the pod")
    assert namespace.pods() == []


def test_a_pod_that_cannot_be_set_up_fails_with_its_event_and_a_slow_pull_waits(
    cluster, namespace, warm, tiny, monkeypatch
):
    def answer(pod):
        about = {"kind": "Pod", "name": pod["metadata"]["name"], "namespace": namespace.name}
        is_slow = pod["spec"]["nodeName"].endswith("slow")
        for reason in ("FailedCreatePodSandBox", "Pulling")[: 1 + is_slow]:
            namespace.create(
                "Event",
                f"{about['name']}.{reason.lower()}",
                involvedObject=about,
                reason=reason,
                message="no IP addresses",
                count=3,
            )
        return [waiting(pod, "ContainerCreating"), *[pulled(pod)] * is_slow]

    monkeypatch.setattr("harness.prewarm.pull._FIRST_LOOK_SECONDS", 0)
    with simulated(cluster, {"broken": node(), "slow": node()}) as pool, Kubelets(namespace, answer, 0.3):
        nodes, _ = warm(tiny.pinned, pool)
    assert (nodes["broken"].reason, nodes["slow"].status) == ("FailedCreatePodSandBox: no IP addresses", "warmed")


def test_an_interrupt_removes_the_pods(cluster, namespace, harness, tiny):
    with simulated(cluster, {number: node() for number in range(5)}) as pool:
        process = harness.start(*on_pool(tiny.pinned, pool), "--parallel", 3, env=namespace.env)
        eventually(lambda: len(namespace.pods()) == 3)
        process.send_signal(signal.SIGTERM)
        harness.finish(process).expect(128 + signal.SIGTERM)
    assert namespace.pods() == []


def test_a_missing_tag_or_permission_is_named_before_any_pod(cluster, warm, tiny):
    record = warm(f"{tiny.repository}:typo")[1]
    assert (record.exit_code, record.pinned) == (2, None)
    assert f"{tiny.repository}:typo" in record.contexts[0].error.summary
    record = warm(tiny.pinned, namespace="default")[1]
    assert record.contexts[0].error.summary.endswith("create pods, list pods, watch pods, delete pods")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ((), "no context is named, and there is no default"),
        (("--context", "tset"), "the known ones are: test"),
        (("--context", "test", "--timeout", "5"), "--timeout: '5' is not a duration"),
    ],
)
def test_a_bad_command_line_is_refused(module_namespace, harness, tiny, options, said):
    assert said in harness.run("prewarm", "--image", tiny.pinned, *options, env=module_namespace.env).expect(2).stderr


@pytest.mark.parametrize(
    ("reason", "message", "verdict"),
    [
        ("ContainerCreating", "", None),
        ("CreateContainerError", "executable file `/harness-prewarm-runs-nothing-1` not found in $PATH", Pulled(None)),
        ("CreateContainerError", "no space left on device", Stuck("CreateContainerError: no space left on device")),
        ("ImagePullBackOff", 'Back-off pulling image "x": ErrImagePull: x: not found', Stuck("ImagePullBackOff: x: not found")),
        ("ErrImagePull", "pull QPS exceeded", Stuck("ErrImagePull: pull QPS exceeded", is_transient=True)),
    ],
)  # fmt: skip
def test_what_a_waiting_container_proves(reason, message, verdict):
    container = {"name": "pull", "imageID": "", "state": {"waiting": {"reason": reason, "message": message}}}
    assert judge({"status": {"phase": "Pending", "containerStatuses": [container]}}) == verdict
