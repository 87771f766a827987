"""The real command and Modal's real client, against a stand-in for its service."""

import json
import signal
import socket
import sys

import pytest
from modal_proto import api_pb2 as api

from harness.model.errors import InputError
from harness.prewarm.modal_cache import ModalCache
from harness.prewarm.options import modal_of
from harness.prewarm.record import Prewarmed
from harness.prewarm.run import prewarm
from tests.support.cli import eventually
from tests.support.modal_service import IMAGE_ID, TOKEN_ID, TOKEN_SECRET, running_service
from tests.support.oci import Repo
from tests.support.registry import PASSWORD


@pytest.fixture(autouse=True)
def service(harness, registry, monkeypatch):
    """Every test has it, so that no client can turn to the real one."""
    harness.write("docker/config.json", registry.docker_config())
    with running_service(harness.folder) as running:
        harness.env |= {**running.env, "DOCKER_CONFIG": str(harness.folder / "docker")}
        for name in (*running.env, "DOCKER_CONFIG"):
            monkeypatch.setenv(name, harness.env[name])
        yield running


@pytest.fixture(scope="module")
def image(registry):
    return Repo(registry.address).image("latest")


@pytest.fixture
def command(image):
    return "prewarm", "--image", f"{image.repository}:latest", "--modal"


def test_the_pinned_digest_is_built_with_the_secret_and_then_found_in_the_cache(harness, service, image, command):
    run = harness.run(*command, "--modal-secret", "login", env={"MODAL_LOGLEVEL": "DEBUG"}).expect(0)
    [line] = [line.split() for line in run.stdout.splitlines() if line.startswith("✓")]
    assert (line[1], line[3:]) == ("modal/image-cache", [image.digest, "(as", f"{IMAGE_ID})"])
    assert "warm  Modal has the image" in run.stdout
    assert run.stderr == ""
    [asked] = service.requests("ImageGetOrCreate")
    assert list(asked.image.dockerfile_commands) == [f"FROM {image.repository}@{image.digest}"]
    login = api.ImageRegistryConfig(registry_auth_type=api.REGISTRY_AUTH_TYPE_STATIC_CREDS, secret_id="st-login")
    assert (asked.image.image_registry_config, asked.force_build) == (login, False)
    assert PASSWORD not in str(service.calls)

    record = Prewarmed.model_validate_json(harness.run(*command, "--modal-secret", "login", "--json").expect(0).stdout)
    [context] = record.contexts
    assert (context.kind, [(n.status, n.digest, n.image_id) for n in context.nodes]) == ("modal", [("warmed", image.digest, IMAGE_ID)])  # fmt: skip
    assert len(service.requests("ImageJoinStreaming")) == 1


def test_a_cluster_that_is_down_does_not_stop_modal(harness, service, command):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        config = {
            "clusters": [{"name": "c", "cluster": {"server": f"https://127.0.0.1:{closed.getsockname()[1]}"}}],
            "users": [{"name": "u", "user": {"token": "made-up"}}],
            "contexts": [{"name": "dead", "context": {"cluster": "c", "user": "u"}}],
        }
        env = {"KUBECONFIG": str(harness.write("kubeconfig", json.dumps(config)))}
        run = harness.run(*command, "--context", "dead", "--modal-secret", "aws", env=env).expect(2)
    assert "the cluster 'dead' is unreachable" in run.stdout
    assert "not all warm  no node was reached, and Modal has the image" in run.stdout
    [asked] = service.requests("ImageGetOrCreate")
    assert asked.image.image_registry_config.registry_auth_type == api.REGISTRY_AUTH_TYPE_AWS


def test_a_failed_build_says_why_and_shows_no_secret(harness, service, command):
    service.failure = f"unauthorized\x1b[2J: https://me:hunter2hunter2@host/v2 {TOKEN_ID} {TOKEN_SECRET} opensesame"
    run = harness.run(*command, env={"REGISTRY_PASSWORD": "opensesame"}).expect(1)
    for said in ("✗ modal/image-cache", "unauthorized", "with --modal-secret", "cold  Modal did not get the image"):
        assert said in run.stdout
    for hidden in ("hunter2", "opensesame", TOKEN_ID, TOKEN_SECRET, "\x1b"):
        assert hidden not in run.stdout + run.stderr


@pytest.mark.parametrize(
    ("token", "options", "said", "fix"),
    [
        ("as-revokedLongAgo", (), "Token not found: *** ***", "modal token new"),
        (TOKEN_SECRET, ("--modal-secret", "absent", "--dry-run"), "Secret 'absent' not found", "modal secret create"),
        ('"', (), "modal.toml", ""),
    ],
)
def test_what_keeps_modal_from_being_used_is_an_error(harness, service, command, token, options, said, fix):
    service.log_in(token)
    run = harness.run(*command, *options, "--json").expect(2)
    [context] = json.loads(run.stdout)["contexts"]
    assert said in context["error"]["summary"]
    assert fix in (context["error"]["fix"] or "")
    assert not service.requests("ImageGetOrCreate")


def test_the_time_limit_ends_a_build_that_never_does(harness, service, command):
    service.hangs_in = "ImageJoinStreaming"
    for limit in ("3s", "15s", "2m"):  # until the machine gets as far as the build
        run = harness.run(*command, "--timeout", limit)
        if service.requests(service.hangs_in):
            break
    assert "was not built within" in run.expect(1).stdout
    eventually(lambda: not service.hung)


def test_the_time_limit_ends_the_wait_for_a_first_answer(harness, service, command):
    service.hangs_in = "AppGetOrCreate"
    assert "Modal did not answer within" in harness.run(*command, "--timeout", "1s").expect(2).stdout


def test_no_client_outlives_an_interrupted_command(harness, service, command):
    service.hangs_in = "ImageJoinStreaming"
    process = harness.start(*command)
    eventually(lambda: service.hung)
    process.send_signal(signal.SIGINT)
    harness.finish(process).expect(130)
    eventually(lambda: not service.hung)


def test_a_dry_run_creates_nothing(harness, service, command):
    assert "Modal would build the image" in harness.run(*command, "--modal-secret", "login", "--dry-run").expect(0).stdout  # fmt: skip
    assert [name for name, _ in service.calls] == ["ClientHello", "SecretGetOrCreate"]
    assert not service.requests("SecretGetOrCreate")[0].object_creation_type


def test_an_image_for_another_platform_is_skipped(service, registry):
    image = Repo(registry.address).image("latest", "linux/arm64")
    record = prewarm(image.repository, [], modal=ModalCache(60))
    assert (record.exit_code, service.calls) == (3, [])
    assert "the image is for linux/arm64" in record.contexts[0].nodes[0].reason


def test_without_the_client_it_names_the_extra(image, monkeypatch):
    monkeypatch.setitem(sys.modules, "modal", None)
    record = prewarm(image.repository, [], modal=ModalCache(60))
    assert (record.exit_code, record.contexts[0].error.summary) == (2, "Modal's client is not installed")
    assert "[modal]" in record.contexts[0].error.fix


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ((False, "login", None, False), "no use without --modal"),
        ((True, None, None, True), "--pull-secret is for Kubernetes"),
        ((True, "me:hunter2", None, False), "a secret's name has only"),
        ((True, "", None, False), "a secret's name has only"),
        ((True, None, "soon", False), "--timeout: 'soon' is not a duration"),
    ],
)
def test_bad_options_are_refused(options, said):
    with pytest.raises(InputError, match=said) as refused:
        modal_of(*options)
    assert "hunter2" not in str(refused.value)
