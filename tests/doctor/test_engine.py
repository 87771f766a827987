"""The engine is real. The runner's GPUs are stood in for by the files that the kernel would show."""

import json
import re
import socket
from types import SimpleNamespace

import pytest

from harness.doctor import gpu
from harness.doctor.engine import check_disk
from harness.doctor.options import Options, Threshold
from tests.support.cli import eventually
from tests.support.hardware import amd_host, nvidia_host
from tests.support.proxy import proxy
from tests.support.runner import Diagnosis


@pytest.fixture
def doctor(harness):
    def run(*arguments, env=None):
        return Diagnosis.of(harness.run("doctor", "--json", "--min-free", "1MB", *arguments, env=env))

    return run


def refusing(call, message, after=0):
    """Answers in the engine's stead, once `after` such calls have gone through."""
    seen = []

    def intercept(request):
        if call not in request.partition(b"\r\n")[0]:
            return None
        seen.append(request)
        body = json.dumps({"message": message})
        answer = f"HTTP/1.1 500 Refused\r\nContent-Length: {len(body)}\r\nConnection: close\r\n\r\n{body}"
        return answer.encode() if len(seen) > after else None

    return intercept


def containers_of(engine, requests):
    (run_id,) = set(re.findall(rb"name=harness-(\w+)-", b"".join(requests)))
    return engine.api.containers(all=True, filters={"label": f"harness.run={run_id.decode()}"})


def on_bus(harness, number):
    for slot in range(1, number + 1):
        harness.write(f"host/sys/bus/pci/devices/0000:0{slot}:00.0/vendor", "0x10de\n")
        harness.write(f"host/sys/bus/pci/devices/0000:0{slot}:00.0/class", "0x030200\n")


def test_runner_with_no_gpu_is_fit_for_cpu_work_and_keeps_no_container(harness, engine, engine_socket):
    requests = []
    with proxy(engine_socket, requests.append) as address:
        run = harness.run("doctor", "--min-free", "1MB", env={"DOCKER_HOST": f"tcp://{address}"}).expect(0)
    assert re.search(r"✓ engine .* started a container", run.stdout)
    assert re.search(r"\nfit .*fit for CPU work only", run.stdout)
    assert containers_of(engine, requests) == []
    assert not any(b"/images" in request for request in requests)


@pytest.mark.parametrize("how", ["terminate", "kill"])
def test_doctor_that_is_stopped_keeps_no_container(harness, engine, engine_socket, how):
    requests = []

    def stop_at_the_start(request):
        requests.append(request)
        if b"/start " in request:
            getattr(process, how)()
            return b"\r\n"
        return None

    with proxy(engine_socket, stop_at_the_start) as address:
        process = harness.start("doctor", env={"DOCKER_HOST": f"tcp://{address}"})
        assert harness.finish(process).code in (143, -9)
        eventually(lambda: not containers_of(engine, requests), 30)


@pytest.mark.usefixtures("engine")
def test_required_gpu_room_and_builder_are_each_missed(harness, doctor):
    folders = ["--cache-dir", harness.write("cache/.lock", "").parent, "--work-dir", harness.folder]
    run = doctor(*folders, "--gpu", "require", "--min-free", "900TB", env={"PATH": "/nonexistent"}).expect(1)
    assert run.failed == ["gpu", "engine-disk", "disk"]
    assert (run["builder"]["status"], run["builder"]["facts"]["builder"]) == ("warned", "classic")


def test_no_engine_is_a_finding_and_the_driver_is_still_checked(harness, doctor):
    nvidia_host(harness)
    on_bus(harness, 2)
    run = doctor(env={"DOCKER_HOST": f"unix://{harness.folder}/none"}).expect(1)
    assert run.failed == ["engine"]
    assert "--target" not in run["engine"]["hint"]
    assert (run["gpu"]["status"], run["gpu"]["summary"]) == ("warned", "the driver serves 1 of 2 GPUs")
    assert run.statuses["gpu-runtime"] == "skipped"


@pytest.mark.parametrize(
    ("call", "message", "code", "status"),
    [
        (b"/start", "OCI runtime create failed: cgroup mountpoint does not exist", 1, "failed"),
        (b"/containers/create", "no such image: repository name must have at least one component", 0, "warned"),
    ],
    ids=["broken", "wants-an-image"],
)
def test_engine_that_answers_but_starts_nothing_never_passes(doctor, engine_socket, call, message, code, status):
    with proxy(engine_socket, refusing(call, message)) as address:
        run = doctor(env={"DOCKER_HOST": f"tcp://{address}"}).expect(code)
    assert run.statuses["engine"] == status
    assert message in run.says("engine")


def test_gpu_that_the_engine_cannot_pass_through_is_a_problem(harness, doctor, engine):
    if "nvidia" in engine.info()["Runtimes"]:
        pytest.skip("this engine can pass NVIDIA GPUs through")
    nvidia_host(harness)
    run = doctor().expect(1)
    assert run.failed == ["gpu-runtime"]
    assert run["gpu"]["facts"] == {"accelerator": "cuda", "driver": "570.86.15", "gpus": ["NVIDIA H100 80GB HBM3"]}
    assert 'could not select device driver "nvidia"' in run.says("gpu-runtime")
    assert "NVIDIA Container Toolkit" in run["gpu-runtime"]["hint"]


def test_engine_that_drops_the_request_for_gpus_is_caught(harness, doctor, engine_socket):
    class Forgetful(socket.socket):
        def sendall(self, data):
            super().sendall(data.replace(b"DeviceRequests", b"DroppedRequest").replace(b'"Runtime"', b'"Dropped"'))

    nvidia_host(harness)
    with proxy(lambda: Forgetful(fileno=engine_socket().detach())) as address:
        run = doctor(env={"DOCKER_HOST": f"tcp://{address}"}).expect(1)
    assert "the container has no /dev/nvidiactl" in run.says("gpu-runtime")


def test_driver_that_was_upgraded_under_its_module_asks_for_a_reboot(harness, doctor, engine_socket):
    nvidia_host(harness)
    message = "nvidia-container-cli: initialization error: nvml error: driver/library version mismatch"
    with proxy(engine_socket, refusing(b"/start", message, after=1)) as address:
        run = doctor(env={"DOCKER_HOST": f"tcp://{address}"}).expect(1)
    assert "reboot" in run["gpu-runtime"]["hint"]


@pytest.mark.usefixtures("engine")
def test_gpu_with_no_driver_is_a_problem_unless_gpu_is_off(harness, doctor):
    on_bus(harness, 1)
    assert "modprobe nvidia" in doctor().expect(1)["gpu"]["hint"]
    assert doctor("--gpu", "off").expect(0).report["scope"] == "cpu-only"


@pytest.mark.usefixtures("engine")
def test_rocm_is_fit_for_gpu_work_only_while_its_nodes_reach_a_container(harness, doctor):
    amd_host(harness)
    assert doctor("--gpu", "require").expect(0).report["scope"] == "gpu"
    (harness.folder / "host/dev/dri/renderD128").unlink()
    run = doctor().expect(1)
    assert (run.failed, run.report["scope"]) == (["gpu-runtime"], "cpu-only")


def test_engine_on_another_machine_is_not_judged_by_this_ones_disk_and_gpus():
    far = SimpleNamespace(address="ssh://gpu-box", info={"DockerRootDir": "/", "Name": socket.gethostname()})
    assert [check_disk(far, threshold).status for threshold in (Threshold(), Threshold(1))] == ["warned", "failed"]
    assert [gpu.check_elsewhere(far, Options(gpu=mode)).status for mode in ("auto", "require")] == ["warned", "failed"]
