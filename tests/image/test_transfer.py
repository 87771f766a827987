import socket
import threading

import pytest

from tests.support.proxy import failing, proxy

CHECKS = "- {kind: config, labels: {pushed: 'yes'}}"


def connector(registry):
    host, port = registry.address.split(":")
    return lambda: socket.create_connection((host, int(port)))


@pytest.fixture(scope="module")
def digest(module_harness, images, registry):
    """Of an image that the harness built and pushed, and that the engine then forgot."""
    name = images.name("pushed:1", registry.address)
    module_harness.write("context/Dockerfile", f"FROM scratch\nCOPY Dockerfile /\nLABEL pushed=yes {images.label}\n")
    module_harness.write("docker/config.json", registry.docker_config())
    top = f"image: {name}\nbuild: {{context: context, push: true}}"
    run = module_harness.qualify(None, CHECKS, top=top, env={"DOCKER_CONFIG": str(module_harness.folder / "docker")})
    images.client.api.remove_image(name)
    return run.expect(0).report["subject"]["digest"]


@pytest.fixture
def signed_in(harness, registry):
    def sign_in(*addresses):
        harness.env["DOCKER_CONFIG"] = str(
            harness.write("docker/config.json", registry.docker_config(*addresses)).parent
        )

    return sign_in


def test_image_is_pulled_with_the_users_credentials_and_then_found_locally(
    harness, images, registry, digest, signed_in
):
    name = images.name("pushed:1", registry.address)
    harness.env["DOCKER_CONFIG"] = str(harness.write("docker/config.json", "{}").parent)
    assert f"docker login {registry.address}" in harness.qualify(name, CHECKS).expect(2).stderr
    signed_in()
    pulled = harness.qualify(name, CHECKS).expect(0).report
    assert pulled["steps"][0]["name"] == "pull"
    subject = pulled["subject"]
    assert (subject["repository"], subject["digest"], subject["manifest_digest"]) == (name[:-2], digest, digest)
    again = harness.qualify(f"{name[:-2]}@{digest}", CHECKS).expect(0).report
    assert (again["steps"][0]["name"], again["subject"]["digest"]) == ("pin", digest)
    images.client.api.tag(name, images.name("renamed"))
    assert harness.qualify(images.name("renamed"), CHECKS).expect(0).report["subject"]["repository"] is None


def test_no_such_image_is_an_error_with_a_report(harness, registry, signed_in):
    signed_in()
    run = harness.qualify(f"{registry.address}/nothing:1").expect(2)
    assert "no such image" in run.report["error"]["summary"]
    assert "no such image" in harness.qualify("sha256:" + "0" * 64).expect(2).stderr


@pytest.mark.usefixtures("digest")
def test_registry_that_is_briefly_unavailable_is_tried_again(harness, images, registry, signed_in):
    with proxy(connector(registry), outage := failing(b"/manifests/", 3)) as address:
        signed_in(address)
        harness.qualify(images.name("pushed:1", address), CHECKS).expect(0)
    assert outage.left == 0


def test_pull_that_makes_no_progress_is_given_up(harness, images, registry, signed_in):
    over = threading.Event()
    with proxy(connector(registry), lambda request: b"/manifests/" in request and over.wait(60) and None) as address:
        signed_in(address)
        run = harness.qualify(images.name("pushed:1", address), CHECKS, "--stall-timeout", "1s")
        over.set()
    assert "the pull made no progress for 1s" in run.expect(2).stderr
