"""Each clean of the engine names its runs with --run, since other work may share the engine."""

import json
import secrets
import socket
import subprocess
import sys
import time

import pytest

from harness.clean.record import Cleaned
from harness.clean.run import clean
from harness.cluster.objects import metadata
from harness.model.kubernetes import PodSettings
from harness.targets.docker import lease
from tests.support.cli import eventually
from tests.support.cluster_fleet import TAINT, Tiny, node, simulated

PAST, FUTURE = -600, 600
# No node takes it, so it costs nothing and goes at once when it is deleted.
WAITING = {"nodeSelector": {"pool": "none"}, "containers": [{"name": "c", "image": "localhost/none"}]}


def statuses(run):
    return {item.name: item.status for place in Cleaned.model_validate_json(run.stdout).places for item in place.items}


def add_pod(namespace, name, run, seconds, labels=None, **more):
    ours = metadata(name, run, seconds, PodSettings())
    described = {**ours, "namespace": namespace.name, "labels": {**ours["labels"], **(labels or {})}, **more}
    return namespace.cluster.apply({"apiVersion": "v1", "kind": "Pod", "metadata": described, "spec": WAITING})


def names(namespace):
    return {pod["metadata"]["name"] for pod in namespace.pods()}


def test_only_the_expired_pods_of_the_harness_are_removed(cluster, namespace, harness):
    stranger = namespace.create("Pod", "stranger", spec=WAITING)["metadata"]
    namespace.create("Pod", "harness-half-1", {"harness.run": "half", "harness.expires": "1"}, spec=WAITING)
    add_pod(namespace, "harness-dead-1", "dead", PAST)
    add_pod(namespace, "harness-live-1", "live", FUTURE)
    add_pod(namespace, "harness-long-1", "long", PAST)
    add_pod(namespace, "harness-long-2", "long", FUTURE)
    add_pod(namespace, "harness-odd-1", "odd", PAST, {"harness.expires": "never"})
    add_pod(namespace, "my-copy", "dead", PAST)
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "stranger", "uid": stranger["uid"], "controller": True}
    add_pod(namespace, "harness-dead-theirs", "dead", PAST, ownerReferences=[owner])
    before = names(namespace)

    planned = harness.run("clean", "--context", "test", "--dry-run", env=namespace.env).expect(0)
    assert f"k8s:test in {namespace.name}: would remove 1, kept 4" in planned.stdout
    assert "would remove pod harness-dead-1: its run expired " in planned.stdout
    assert names(namespace) == before

    run = harness.run("clean", "--context", "test", "--json", env=namespace.env).expect(0)
    assert [name for name, status in statuses(run).items() if status != "kept"] == ["harness-dead-1"]
    assert names(namespace) == before - {"harness-dead-1"}


def test_killed_runs_are_cleaned_once_they_have_expired_and_a_stranger_stays(cluster, namespace, harness):
    namespace.create("Pod", "stranger", spec=WAITING)
    with simulated(cluster, {"a": node()}) as pool, socket.socket() as closed:
        # Prewarm's pod goes to that node. Qualify's finds no label of an architecture there, and waits for another.
        pod = harness.write("pod.yaml", f"node_selector: {{pool: {pool}}}\ntolerations: [{TAINT}]\nautoscaled: true")
        both = ("--image", Tiny(cluster).pinned, "--pod", pod)
        scenario = harness.scenario("- {kind: file, path: /note.txt}")
        commands = (("prewarm", "--context", "test"), ("qualify", "--target", "k8s:test", "--scenario", scenario))
        processes = [harness.start(*command, *both, env=namespace.env) for command in commands]
        try:
            eventually(lambda: len(names(namespace)) == 3)
        finally:
            for process in processes:
                process.kill()
                harness.finish(process)
        ours = names(namespace) - {"stranger"}
        early = harness.run("clean", "--context", "test", "--json", env=namespace.env).expect(0)
        assert statuses(early) == dict.fromkeys(ours, "kept")

        for name in ours:
            cluster.api("PATCH", f"{namespace.path}/pods/{name}", {"metadata": {"labels": {"harness.expires": "1"}}})
        closed.bind(("127.0.0.1", 0))
        dead = (namespace, f"https://127.0.0.1:{closed.getsockname()[1]}")
        config = cluster.write_kubeconfig(harness.folder / "config", dead=dead, test=namespace)
        run = harness.run("clean", "--context", "dead", "--context", "test", env={"KUBECONFIG": str(config)}).expect(2)
    assert "k8s:dead: not cleaned" in run.stdout
    assert "the cluster 'dead' is unreachable" in run.stdout
    assert all(f"removed pod {name}" in run.stdout for name in ours)
    staying = [pod["metadata"]["name"] for pod in namespace.pods() if "deletionTimestamp" not in pod["metadata"]]
    assert staying == ["stranger"]


@pytest.fixture
def made(engine, images):
    """Makes a container, never started, and a volume for a run. Returns the run's id."""
    runs = []

    def make(labels, name="harness-{}-1", mounts=None):
        runs.append(run := secrets.token_hex(6))
        labels = {**labels, "harness.run": run}
        engine.volumes.create(f"volume-{run}", labels=labels)
        volumes = [f"volume-{mounts or run}:/data"]
        engine.containers.create(images.base, ["none"], name=name.format(run), labels=labels, volumes=volumes)
        return run

    yield make
    for run in runs:
        for container in engine.containers.list(all=True, filters={"label": f"harness.run={run}"}):
            container.remove(force=True)
    for run in runs:
        for volume in engine.volumes.list(filters={"label": f"harness.run={run}"}):
            volume.remove()


def expires(seconds):
    return {"harness.expires": str(int(time.time() + seconds))}


def test_the_engine_loses_only_what_dead_runs_left(made, images, harness):
    script = "import json; from harness.targets.docker.lease import labels; print(json.dumps(labels('x')))"
    of_an_ended_process = json.loads(subprocess.check_output([sys.executable, "-c", script]))
    elsewhere = {"harness.owner": "another-boot/1/1.1"}
    runs = {
        "killed": made(of_an_ended_process),
        "expired": made({**elsewhere, **expires(PAST)}),
        "unexpired": made({**elsewhere, **expires(FUTURE)}),
        "alive": made({**lease.labels("x"), **expires(PAST)}),
        "of an earlier release": made({}),
        "borrowed": made(expires(PAST)),
    }
    runs["copied"] = made(expires(PAST), name="theirs-{}", mounts=runs["borrowed"])
    run = harness.run("clean", "--json", *(word for one in runs.values() for word in ("--run", one))).expect(0)
    left = {
        word: sorted("volume" if "Name" in one else "container" for one in images.leftovers(one))
        for word, one in runs.items()
    }
    whole = ["container", "volume"]
    assert left == {
        "killed": [],
        "expired": [],
        "unexpired": whole,
        "alive": whole,
        "of an earlier release": whole,
        "borrowed": ["volume"],
        "copied": ["container"],
    }
    assert statuses(run)[f"volume-{runs['borrowed']}"] == "kept"


def test_a_real_run_carries_a_deadline_and_is_left_alone(engine, images, harness):
    mark = f"MARK={secrets.token_hex(6)}"
    scenario = harness.scenario("- {kind: command, run: [sleep, '600']}", f"container: {{env: [{mark}]}}")
    process = harness.start("qualify", "--image", images.runtime, "--scenario", scenario)
    try:
        running = {"filters": {"label": "harness.run", "ancestor": images.runtime}, "ignore_removed": True}
        container = eventually(
            lambda: next((one for one in engine.containers.list(**running) if mark in one.attrs["Config"]["Env"]), None)
        )
        assert int(container.labels["harness.expires"]) > time.time()
        run = harness.run("clean", "--run", container.labels["harness.run"]).expect(0)
        assert f"kept container {container.name}: its run is alive" in run.stdout
    finally:
        process.terminate()
        harness.finish(process)
    assert lease.is_alive(container.labels["harness.owner"]) is False


@pytest.mark.parametrize(
    "owner", ["", "x", "{place}/", "{place}/0.1", "{place}/-1.1", "{place}/99999999999999999999.1"]
)
def test_an_owner_that_cannot_be_read_is_not_taken_for_dead(owner):
    assert lease.is_alive(owner.format(place=lease.labels("x")["harness.owner"].rpartition("/")[0])) is None


def test_a_process_that_took_the_owners_number_is_not_the_owner():
    assert lease.is_alive(lease.labels("x")["harness.owner"] + "0") is False


def test_a_namespace_that_does_not_exist_is_not_called_clean(cluster, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(cluster.kubeconfig))
    record = clean(False, ["admin"], ["harnes"])
    assert record.exit_code == 2
    assert 'namespaces "harnes" not found' in record.places[0].error.summary


def test_there_is_no_default_context(harness):
    assert "--namespace needs --context" in harness.run("clean", "-n", "harness").expect(2).stderr
