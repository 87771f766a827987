import hashlib
import json

import pytest

from harness.image.engine import Engine
from harness.model.errors import HarnessError
from tests.support.proxy import failing, proxy

CHECKS = "- {kind: file, path: /etc/passwd}\n- {kind: command, run: 'true'}"


def use_context(harness, name, host):
    meta = {"Name": name, "Metadata": {}, "Endpoints": {"docker": {"Host": host, "SkipTLSVerify": False}}}
    harness.write(f"docker/contexts/meta/{hashlib.sha256(name.encode()).hexdigest()}/meta.json", json.dumps(meta))
    harness.env["DOCKER_CONFIG"] = str(harness.write("docker/config.json", json.dumps({"currentContext": name})).parent)
    harness.env.pop("DOCKER_HOST", None)


@pytest.mark.parametrize("call", [b"/version", b"/containers/create", b"/start"], ids=bytes.decode)
def test_docker_host_is_honoured_and_a_transient_error_is_tried_again(harness, images, engine_socket, call):
    with proxy(engine_socket, outage := failing(call, 2)) as address:
        run = harness.qualify(images.working, CHECKS, env={"DOCKER_HOST": f"tcp://{address}"}).expect(0)
    assert outage.left == 0
    assert images.leftovers(run.report["run_id"]) == []


def test_current_context_is_honoured(harness, images, engine_socket):
    requests = []
    with proxy(engine_socket, requests.append) as address:
        use_context(harness, "gpu-box", f"tcp://{address}")
        harness.qualify(images.working, CHECKS).expect(0)
    assert any(b"/containers/create" in request for request in requests)


def test_unknown_context_is_not_silently_the_local_engine(harness):
    use_context(harness, "gpu-box", "unix:///nonexistent")
    assert "no Docker context named 'gpu-bx'" in harness.qualify("a", env={"DOCKER_CONTEXT": "gpu-bx"}).expect(2).stderr


def test_engine_that_need_not_be_there_is_not_waited_for(monkeypatch, tmp_path):
    monkeypatch.setenv("DOCKER_HOST", f"unix://{tmp_path}/absent.sock")
    monkeypatch.setattr("time.sleep", (pauses := []).append)
    for is_expected, waits in ((False, 0), (True, 3)):
        with pytest.raises(HarnessError, match="no Docker engine"):
            Engine(is_expected=is_expected)
        assert len(pauses) == waits
