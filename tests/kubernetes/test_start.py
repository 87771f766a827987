"""`start` in pods."""

from functools import partial

import pytest

from tests.checks.start.test_written import CASES, ECHO, HEALTH, URL, check
from tests.kubernetes.runs import Together, qualify
from tests.support.servers import native_server, starting

AS_ON_DOCKER = ("healthy", "other-port", "wrong-exit", "no-program", "stubborn", "status")


@pytest.fixture(scope="module")
def image(cluster, images):
    return cluster.push(starting(images, HEALTH, CMD=["server"]))


@pytest.fixture(scope="module")
def runs(module_harness, cluster, module_namespace, images, image):
    run = partial(qualify, module_harness, module_namespace)
    checks = {name: check(CASES[name][0]) for name in AS_ON_DOCKER}
    checks |= {"echo": ECHO, "restart": check(CASES["port"][0]), "discovered": None}
    checks["log"] = check("args: [server, never], ready: {log: ^loading shard$}")
    native = check(f"requests: [{{url: '{URL}', matches: ^native$}}]")
    return Together(
        {name: partial(run, image, each) for name, each in checks.items()}
        | {"native": partial(run, cluster.push(native_server(images)), native)},
        4,
    )


@pytest.mark.parametrize("name", AS_ON_DOCKER)
def test_result_is_the_same_as_on_docker(runs, name):
    _, code, words = CASES[name]
    run = runs[name].expect(1 if code else 0)
    assert [problem["code"] for problem in run["start"]["problems"]] == ([f"start.{code}"] if code else [])
    assert words in run.says("start")
    assert run["start"]["rerun"].startswith("kubectl --context test -n ")


@pytest.mark.parametrize("name", ["echo", "log", "native"])
def test_requests_and_logs_need_nothing_of_the_image(runs, name):
    assert runs[name].expect(0)["start"]["status"] == "passed"


def test_restart_is_skipped_and_discovery_starts_nothing(runs):
    assert "fresh filesystem" in runs["restart"].expect(3).says("start")
    assert "only Docker and Podman" in runs["discovered"].expect(3).report["not_checked"][0]["summary"]


def test_no_pod_is_left(runs, module_namespace):
    assert module_namespace.pods() == []


@pytest.mark.parametrize("resource", ["pods/log", "pods/portforward"])
def test_missing_permission_is_named(harness, cluster, namespace, image, resource):
    (role,) = (each for each in cluster.shipped("rbac.yaml", namespace.name) if each["kind"] == "Role")
    cluster.apply({**role, "rules": [rule for rule in role["rules"] if resource not in rule["resources"]]})
    run = qualify(harness, namespace, image, check("ready: {port: 8000}")).expect(2)
    assert resource in run.says("start")
    assert "deploy/rbac.yaml" in run.says("start")
    assert namespace.pods() == []
