"""What deploy/ ships, applied to the real API server."""

import json
import sys
from pathlib import Path

import pytest

from tests.support.cli import eventually
from tests.support.cluster_fleet import Tiny
from tests.support.sharing import ROOT

POLICY = "pod-security.kubernetes.io/enforce"
RULES = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews"


def as_account(namespace, method, path, body=None):
    return namespace.cluster.request(method, path, body, token=namespace.token)


def rights(namespace, within):
    rules = as_account(namespace, "POST", RULES, {"spec": {"namespace": within}}).json()["status"]["resourceRules"]
    granted = {(kind, verb) for rule in rules for kind in rule["resources"] for verb in rule["verbs"]}
    return {f"{verb} {kind}" for kind, verb in granted if not kind.startswith("selfsubject")}  # everyone has those


def test_the_account_may_do_nothing_more_than_it_must(module_namespace):
    everywhere = {"get nodes", "list nodes", "list resourceslices"}
    pods = {f"{verb} pods" for verb in ("create", "get", "list", "watch", "delete")}
    more = {"get pods/exec", "create pods/exec", "list events", "list resourcequotas"}
    more |= {"get pods/log", "get pods/portforward", "create pods/portforward", "create resourceclaims"}
    assert rights(module_namespace, module_namespace.name) == everywhere | pods | more
    assert rights(module_namespace, "kube-system") == everywhere


def test_the_account_cannot_make_a_pod_that_mounts_the_node(module_namespace):
    container = {"name": "c", "image": "localhost/none"}
    pod = {
        "metadata": {"name": "p"},
        "spec": {"containers": [container], "volumes": [{"name": "v", "hostPath": {"path": "/tmp"}}]},
    }
    answer = as_account(module_namespace, "POST", f"{module_namespace.path}/pods?dryRun=All", pod)
    assert (answer.status_code, "violates PodSecurity" in answer.text) == (403, True)


def cron_jobs(cluster, namespace):
    applied = [cluster.apply(document) for document in cluster.shipped("cronjob.yaml", namespace.name)]
    return {one["metadata"]["name"]: one["spec"]["jobTemplate"]["spec"] for one in applied if one["kind"] == "CronJob"}


def test_the_cron_jobs_apply_and_their_pods_pass_the_strictest_policy(cluster):
    with cluster.namespace({POLICY: "restricted"}) as namespace:
        jobs = cron_jobs(cluster, namespace)
        assert list(jobs) == ["harness-nightly", "harness-clean"]
        for name, job in jobs.items():
            cluster.api(
                "POST",
                f"{namespace.path}/pods",
                {"metadata": {"name": name}, "spec": job["template"]["spec"]},
                dryRun="All",
            )


def with_this_checkout(job, image):
    """In place of an image of the harness, which takes minutes to build: an empty one with this Python mounted in."""
    pod = job["template"]["spec"]
    [container] = pod["containers"]
    places = {"/usr", "/lib", "/lib64", "/bin", sys.base_prefix, sys.prefix, str(ROOT)}
    for number, place in enumerate(sorted(place for place in places if Path(place).exists())):
        pod.setdefault("volumes", []).append({"name": f"host-{number}", "hostPath": {"path": place}})
        container.setdefault("volumeMounts", []).append(
            {"name": f"host-{number}", "mountPath": place, "readOnly": True}
        )
    container["image"] = image
    container.setdefault("env", []).append({"name": "PATH", "value": str(Path(sys.executable).parent)})
    pod["hostNetwork"] = True  # the registry is on the node's loopback
    for volume in pod["volumes"]:
        if volume.pop("persistentVolumeClaim", None):  # no storage is provisioned here
            volume["emptyDir"] = {}
    return job


@pytest.fixture(scope="module")
def logs(cluster, images):
    """Runs a Job of each CronJob, as `kubectl create job --from` does, and gives each one's status and output."""
    with cluster.namespace({POLICY: "privileged"}) as namespace:
        plan = {
            "version": 1,
            "name": "night",
            "gpu": "off",
            "images": [cluster.push(images.working)],
            "scenarios": ["s.yaml"],
            "targets": ["k8s:in-cluster"],
        }
        scenario = {
            "version": 1,
            "name": "small",
            "checks": [{"kind": "command", "run": ["id", "-un"], "stdout": "sky"}],
        }
        namespace.create(
            "ConfigMap", "harness-plan", data={"plan.yaml": json.dumps(plan), "s.yaml": json.dumps(scenario)}
        )
        old = {"app.kubernetes.io/managed-by": "harness", "harness.run": "old", "harness.expires": "1"}
        namespace.create(
            "Pod",
            "harness-old-1",
            old,
            spec={"nodeSelector": {"pool": "none"}, "containers": [{"name": "c", "image": "none"}]},
        )
        jobs, image = cron_jobs(cluster, namespace), Tiny(cluster).pinned
        for name, job in jobs.items():
            namespace.create("Job", name, version="batch/v1", spec=with_this_checkout(job, image))

        def ending(name):
            pods = cluster.api("GET", f"{namespace.path}/pods", labelSelector=f"job-name={name}")["items"]
            for pod in pods:
                if (phase := pod["status"]["phase"]) in ("Succeeded", "Failed"):
                    said = cluster.request("GET", f"{namespace.path}/pods/{pod['metadata']['name']}/log").text
                    return phase, said or str(pod["status"])
            return None

        return {name: eventually(lambda name=name: ending(name), 400) for name in jobs}


def test_the_nightly_job_qualifies_an_image_with_its_own_account(logs):
    phase, said = logs["harness-nightly"]
    assert phase == "Succeeded", said
    assert "1 qualified" in said


def test_the_hourly_job_removes_a_leftover(logs):
    phase, said = logs["harness-clean"]
    assert phase == "Succeeded", said
    assert "removed pod harness-old-1" in said
