"""Podman, through its Docker-compatible socket."""

import json

import pytest

from tests.support.cli import Harness, eventually
from tests.support.images import PROJECT
from tests.support.podman import running_podman
from tests.support.servers import native_server, starting

pytestmark = pytest.mark.podman


@pytest.fixture(scope="module")
def podman(images, tmp_path_factory):
    with running_podman(folder := tmp_path_factory.mktemp("podman")) as client:
        client.images.load(images.client.api.get_image(images.working))
        client.folder = folder
        yield client


@pytest.fixture
def harness(podman, tmp_path):
    """On a machine with no Docker: an empty /run hides its socket."""
    harness = Harness(tmp_path)
    hide = 'mount -t tmpfs none /run && exec "$@"'
    harness.command = ["unshare", "--mount", "sh", "-c", hide, "sh", *harness.command]
    harness.env = {name: value for name, value in harness.env.items() if not name.startswith("DOCKER_")}
    harness.env |= {"XDG_RUNTIME_DIR": str(podman.folder), "HOME": str(tmp_path)}
    yield harness
    assert podman.api.containers(all=True) == []
    assert not podman.api.volumes()["Volumes"]


def test_podman_is_found_and_an_image_is_qualified_by_discovery(harness, images):
    run = harness.qualify(images.working).expect(0)
    assert [run.statuses[name] for name in ("lock", "sync", "imports")] == ["passed"] * 3
    assert run.report["runner"]["engine"].startswith("Podman ")


def test_layers_are_listed_and_read(harness, images):
    facts = harness.qualify(images.working, "- {id: size, kind: size, max_wasted: 0}").expect(1)["size"]["facts"]
    assert facts["layer_count"] == len(images.client.api.inspect_image(images.working)["RootFS"]["Layers"])
    assert any("useradd" in each["hidden_by"] for each in facts["hidden"])
    assert any("useradd" in each["command"] for each in facts["layers"])


def test_faults_are_told_apart_and_volumes_are_removed(harness, podman, images):
    harness.write("suite/test_it.py", "def test_it(host):\n    assert host.user().name == 'sky'")
    checks = f"""
        - {{id: owner, kind: file, path: {PROJECT}/uv.lock, owner: root}}
        - {{id: suite, kind: pytest, path: suite}}
        - {{id: waits, kind: command, run: 'touch /work/started; sleep 600'}}
        - {{id: next, kind: command, run: id -un, stdout: sky}}
    """
    mounts = [{"volume": "scratch", "target": "/named"}, {"volume": True, "target": "/unnamed"}]
    mounts.append({"source": "work", "target": "/work"})
    harness.write("work/.keep", "").parent.chmod(0o777)
    scenario = harness.scenario(checks, f"container: {json.dumps({'mounts': mounts})}")
    process = harness.start("qualify", "--image", images.working, "--scenario", scenario)
    eventually(lambda: (harness.folder / "work/started").exists() or process.poll() is not None)
    for container in podman.api.containers():
        podman.api.kill(container["Id"])
    run = harness.finish(process).expect(1)
    assert [run.statuses[name] for name in ("owner", "suite", "waits", "next")] == [
        "failed",
        "passed",
        "error",
        "passed",
    ]
    assert run["waits"]["summary"] == "the container died with status 137"
    assert run["owner"]["rerun"].startswith("podman run ")


def test_image_built_without_python_shows_true_owners_and_links(harness, images):
    harness.write("image/Dockerfile", f"FROM {images.working}\nUSER root\nRUN rm /usr/bin/python3*\nUSER sky")
    checks = """
        - {id: owner, kind: file, path: /etc/passwd, owner: sky}
        - {id: link, kind: file, path: /bin/sh, type: symlink}
        - {id: content, kind: file, path: /etc/passwd, owner: root, contains: "sky:"}
        - {id: status, kind: command, run: echo said; exit 3, exit: 3, stdout: said}
        - {id: absent, kind: command, run: [no-such-program]}
    """
    run = harness.qualify(None, checks, top="build: {context: image}").expect(1)
    assert run.statuses == {"owner": "failed", "link": "passed", "content": "passed", "status": "passed", "absent": "failed"}  # fmt: skip


# What Podman answers until it has cleaned up after a container, which it mostly does too soon to be seen.
SLOW_TO_CLEAN_UP = """
import docker, requests, runpy
def refuse(method, turn, words):
    real, names = getattr(docker.APIClient, method), []
    def refusing(api, name, *more, **options):
        names.append(name)
        if turn(names, name):
            (response := requests.Response()).status_code = 500
            raise docker.errors.APIError("", response, words)
        return real(api, name, *more, **options)
    setattr(docker.APIClient, method, refusing)
refuse("attach_socket", lambda names, name: names.count(name) == 2, "can only attach: container state improper")
refuse("remove_container", lambda names, name: names.count(name) == 1, "it has dependent containers")
runpy.run_module("harness", run_name="__main__")
"""


def test_command_is_started_asked_and_restarted(harness, podman, images):
    harness.command[-2:] = ["-c", SLOW_TO_CLEAN_UP]
    python = starting(images, "HEALTHCHECK CMD true", CMD=["server"])
    for image in (python, native_server(images)):
        podman.images.load(images.client.api.get_image(image))
        facts = harness.qualify(image).expect(0)["start"]["facts"]
        assert (facts["ports"], facts["restarts"]) == ([8000], True)
    asks = "- {kind: start, requests: [{url: 'http://localhost:8000', matches: says}], stop_within: 30s}"
    harness.qualify(python, asks).expect(0)
