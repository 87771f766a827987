"""GPUs that only the scheduler believes in, and a stand-in for their driver."""

import threading
from functools import partial

import pytest

from tests.kubernetes.runs import AFTER, HOLD, HUNGRY, KERNEL, TOP, Together, has_gpus, notes, qualify, run_in, start
from tests.support.cli import Harness, eventually
from tests.support.cluster import GPU
from tests.support.cluster_policies import like_autopilot
from tests.support.drivers import standin_driver
from tests.support.hardware import nvidia_job
from tests.support.images import PROJECT

# As written, these would need three containers at once, and so three GPUs.
OVERLAPPING = f"""
    - {{id: first, kind: command, run: 'touch /tmp/mark'}}
    - {{id: one, kind: uv-sync, project: {PROJECT}}}
    - {{id: two, kind: uv-sync, project: {PROJECT}, extras: [cuda]}}
    - {{id: fresh, kind: command, venv_from: two, run: 'test ! -e /tmp/mark'}}
    - {KERNEL}, venv_from: one}}
    - {{id: last, kind: command, run: 'test -e /tmp/mark'}}
"""


def holds_a_gpu(pod):
    return has_gpus(pod) and pod["spec"].get("nodeName") and pod["status"]["phase"] in ("Pending", "Running")


def is_queued(pod):
    return any(
        f"Insufficient {GPU}" in condition.get("message", "") for condition in pod["status"].get("conditions", ())
    )


@pytest.fixture(scope="module")
def gpu_harness(module_harness):
    nvidia_job(module_harness, gpus=2, given=[1])
    module_harness.write("driver/libcuda.so.1", standin_driver("cuda"))
    return module_harness


@pytest.fixture(scope="module")
def two_gpus(cluster, images):
    image = cluster.push(images.working)
    with cluster.gpus(2):
        yield image


@pytest.fixture(scope="module")
def queue(gpu_harness, cluster, two_gpus):
    """Three jobs, and all the GPU pods that were seen. The first two keep their GPUs until the third has queued."""
    seen, done = [], threading.Event()
    with cluster.namespace() as namespace:
        checks = [f"{HOLD}\n- {KERNEL}}}"] * 2

        def observe():
            while not done.wait(0.2):
                seen.append([pod for pod in namespace.pods() if has_gpus(pod)])

        (observer := threading.Thread(target=observe)).start()
        try:
            job = partial(start, gpu_harness, namespace, two_gpus, top=TOP)
            jobs = [job(some, "--gpu", "require") for some in checks]
            eventually(lambda: seen and sum(map(bool, map(holds_a_gpu, seen[-1]))) == 2, 300)
            jobs.append(job(OVERLAPPING, "--gpu", "require"))
            eventually(lambda: any(map(is_queued, seen[-1])), 300)
            for pod in filter(holds_a_gpu, seen[-1]):
                eventually(partial(run_in, namespace, pod["metadata"]["name"], "turn-1", "touch /tmp/go"), 300)
            runs = [finish() for _, finish in jobs]
        finally:
            done.set()
            observer.join()
        return runs, seen, namespace.pods()


def test_three_one_gpu_jobs_on_two_gpus_queue_and_all_finish(queue):
    runs, seen, left = queue
    assert [run.expect(0).report["scope"] for run in runs] == ["gpu"] * 3
    assert f"Insufficient {GPU}" in notes(runs[2])
    assert max(sum(map(bool, map(holds_a_gpu, pods))) for pods in seen) == 2
    assert left == []


def test_run_queues_once_and_lends_its_gpu_to_fresh_containers(queue):
    runs, seen, _ = queue
    run_id = runs[2].report["run_id"]
    pods = {
        pod["metadata"]["name"]: pod
        for pods in seen
        for pod in pods
        if pod["metadata"]["labels"]["harness.run"] == run_id
    }
    (pod,) = pods.values()
    assert {container["resources"]["limits"][GPU] for container in pod["spec"]["initContainers"]} == {"1"}
    assert set(runs[2].statuses.values()) == {"passed"}


def test_report_names_the_node_the_gpu_and_the_driver(queue, cluster):
    runner = queue[0][0].report["runner"]
    assert (runner["node"], runner["accelerator"], runner["passthrough"]) == (cluster.node, "cuda", GPU)
    assert runner["driver"] == "570.86.15"
    assert runner["gpus"][0]["architecture"] == "sm_90"


def on_autopilot(harness, cluster, image):
    label = "cloud.google.com/gke-accelerator"
    checks = f"- {KERNEL}}}\n{AFTER}"
    cluster.api("PATCH", f"/api/v1/nodes/{cluster.node}", {"metadata": {"labels": {label: "nvidia-l4"}}})
    try:
        with like_autopilot(cluster) as namespace:
            options = ("--gpu", "require", "--node-selector", f"{label}=nvidia-l4")
            return qualify(harness, namespace, image, checks, *options, top=TOP), namespace.pods()
    finally:
        cluster.api("PATCH", f"/api/v1/nodes/{cluster.node}", {"metadata": {"labels": {label: None}}})


@pytest.fixture(scope="module")
def modes(gpu_harness, module_namespace, two_gpus, tmp_path_factory):
    def run(checks, *args, harness=gpu_harness, **options):
        return qualify(harness, module_namespace, two_gpus, checks, "--gpu", "auto", *args, **options)

    checks = f"- {{id: lock, kind: file, path: {PROJECT}/uv.lock}}\n- {KERNEL}}}"
    tangled = f"""
        - {{id: sync, kind: uv-sync, project: {PROJECT}}}
        - {{id: between, kind: command, run: 'false', needs: sync, severity: warning}}
        - {{id: after, kind: command, run: 'true', venv_from: sync, needs: between}}
    """
    bare = Harness(tmp_path_factory.mktemp("bare"))
    return Together(
        {
            "autopilot": partial(on_autopilot, gpu_harness, module_namespace.cluster, two_gpus),
            "off": partial(run, checks, "--gpu", "off", top=TOP),
            "other-vendor": partial(run, checks, "--gpu", "require", "--accelerator", "rocm", top=TOP),
            "too-many": partial(run, f"- {KERNEL}, count: 8}}", top=TOP),
            "hungry": partial(run, f"{HUNGRY}\n{AFTER}", top="container: {memory: 128MiB}"),
            "tangled": partial(run, tangled),
            "requires": partial(run, AFTER, top="container: {env: {NVIDIA_REQUIRE_CUDA: 'cuda>=13.0'}}"),
            "no-device": partial(run, checks, harness=bare, env={"HARNESS_HOST_ROOT": ""}),
        }
    )


def test_run_does_without_what_autopilot_refuses(modes):
    run, left = modes["autopilot"]
    assert (run.expect(0).report["scope"], run.statuses, left) == ("gpu", {"device": "passed", "after": "passed"}, [])
    for refused in ("a preference for nodes by name", "pods without a GPU on GPU nodes", "GPUs in init containers"):
        assert notes(run).count(f"the cluster refuses {refused}") == 1
    assert "gke-accelerator" in run["after"]["rerun"]


def test_requirement_that_the_node_does_not_enforce_rejects_nothing(modes):
    assert modes["requires"].expect(0).report["runner"]["driver"] == "570.86.15"


def test_gpu_off_claims_none(modes):
    run = modes["off"].expect(0)
    assert (run.report["scope"], run.statuses["device"], run.report["runner"]["gpus"]) == ("cpu-only", "skipped", [])


def test_required_gpu_that_no_node_has_is_incomplete(modes):
    assert "has no rocm GPU" in modes["other-vendor"].expect(3).report["reason"]


def test_more_gpus_than_any_node_has_is_refused_and_not_queued_for(modes):
    run = modes["too-many"].expect(2)
    assert f"has 2 allocatable {GPU}, and the pod needs 8" in run.report["reason"]
    assert run.report["runner"]["gpus"] == []


def test_failure_in_a_container_that_had_to_go_without_the_gpu_is_no_verdict(modes):
    run = modes["tangled"].expect(2)
    assert "the run's GPUs were in another of its containers" in run["between"]["summary"]


def test_container_that_ran_out_of_memory_does_not_strand_the_next(modes):
    assert modes["hungry"].expect(2).statuses == {"hungry": "error", "after": "passed"}


def test_granted_gpu_that_does_not_reach_the_container_is_an_error(modes):
    run = modes["no-device"].expect(2)
    assert "the container has no GPU device" in run.report["reason"]
    assert "runtime_class" in run.report["error"]["fix"]
