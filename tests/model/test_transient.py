"""An engine's pull, a pod's start and a prewarm take the same errors to be transient."""

import docker.errors
import pytest
import requests

from harness.cluster.connection import ClusterError
from harness.image.engine import is_transient
from harness.prewarm.pod import judge
from harness.targets.kubernetes import reasons

TRANSIENT = [
    "dial tcp 192.0.2.1:443: i/o timeout",
    'Get "https://registry.example/v2/": net/http: TLS handshake timeout',
    'Get "https://registry.example/v2/": EOF',
    "failed to copy: read tcp 192.0.2.1:443: connection reset by peer",
    "context deadline exceeded",
    "context canceled",
    "pull QPS exceeded",
    "toomanyrequests: You have reached your pull rate limit",
    "lookup registry.example: Temporary failure in name resolution",
    "received unexpected HTTP status: 500 Internal Server Error",
    "unexpected status from HEAD request to https://registry.example/v2/a/manifests/1: 503 Service Unavailable",
    "unexpected status code https://registry.example/v2/a/blobs/1: 504 Gateway Time-out",
    "invalid status code: 522",
]
LASTING = [
    "manifest unknown",
    "unexpected status: 401 Unauthorized",
    "received unexpected HTTP status: 501 Not Implemented",
    "x509: certificate signed by unknown authority",
    "no space left on device",
    "manifest for app:503 not found",
    'failed to resolve reference "timeout:1": not found',
    "pull access denied for registry.example/temporary/app",
]


def from_the_engine(status, message):
    response = requests.Response()
    response.status_code = status
    return docker.errors.APIError("", response, message)


@pytest.mark.parametrize("message", [*TRANSIENT, *LASTING])
def test_every_pull_judges_an_error_alike(message):
    waiting = {"name": "pull", "state": {"waiting": {"reason": "ErrImagePull", "message": message}}}
    pod = {"status": {"containerStatuses": [waiting]}}
    answers = {
        "the engine's answer": is_transient(from_the_engine(500, message)),
        "the engine's stream": is_transient(docker.errors.DockerException(message)),
        "a pod": bool(reasons.transient_error(pod, "pull")),
        "a prewarm": judge(pod).is_transient,
    }
    assert answers == dict.fromkeys(answers, message in TRANSIENT)


@pytest.mark.parametrize(("status", "expected"), [(408, True), (429, True), (503, True), (404, False), (501, False)])
def test_engine_and_cluster_judge_a_status_alike(status, expected):
    assert (
        is_transient(from_the_engine(status, "no")) is ClusterError("no", None, status, "no").is_transient is expected
    )
