"""Checks in a started pod."""

from tests.checks.start.test_inside import ELSEWHERE
from tests.kubernetes.runs import qualify
from tests.support.servers import starting


def test_results_are_as_on_docker_and_no_pod_is_left(harness, cluster, namespace, images):
    run = qualify(harness, namespace, cluster.push(starting(images, CMD=["server"])), ELSEWHERE).expect(1)
    assert run.statuses == {name: "failed" if name.startswith("no-") else "passed" for name in run.statuses}
    assert namespace.pods() == []
