"""Which GPUs a run takes, and how it asks the real engine for them."""

import shlex
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.model.errors import HarnessError, InputError
from harness.model.report import Gpu
from harness.run.selection import Selection, narrowed, parse
from harness.targets import devices
from harness.targets.protocol import Passthrough
from tests.support.drivers import standin_nvidia_smi
from tests.support.hardware import amd_host, nvidia_host, nvidia_uuid
from tests.support.toolkit import with_amdgpu, with_toolkit

FAILS = "- {id: device, kind: command, run: 'false', needs_gpu: true}"  # for the sake of its rerun command
EVERY_ROUTE = {"CDISpecDirs": ["/etc/cdi"], "Runtimes": {"nvidia": {}}}
FOUR = Passthrough("cuda", tuple(Gpu(name="H100", uuid=nvidia_uuid(n), node=f"/dev/nvidia{n}") for n in range(4)), None)


def flags(run):
    return " ".join(shlex.split(run["device"]["rerun"]))


@pytest.mark.parametrize(
    ("gpus", "count", "ids", "flag", "taken"),
    [
        ("all", -1, None, "--gpus all", [0, 1, 2, 3]),
        ("2", 2, None, "--gpus 2", [0, 1]),
        (f"device=3,{nvidia_uuid(1)}", 0, ["3", nvidia_uuid(1)], f'--gpus "device=3,{nvidia_uuid(1)}"', [3, 1]),
    ],
)
def test_the_engine_records_the_device_request(harness, images, gpus, count, ids, flag, taken):
    nvidia_host(harness, gpus=4)
    asked = with_toolkit(harness, info=EVERY_ROUTE)
    run = harness.qualify(images.base, FAILS, "--gpus", gpus).expect(1)
    request = {"Driver": "nvidia", "Count": count, "DeviceIDs": ids, "Capabilities": [["gpu"]], "Options": None}
    assert [container["DeviceRequests"] for container in asked()] == [[request], [request]]
    assert [gpu["uuid"] for gpu in run.report["runner"]["gpus"]] == [nvidia_uuid(number) for number in taken]
    assert flag in flags(run)


def test_routes_are_tried_in_turn_until_one_works(harness, images):
    nvidia_host(harness, gpus=4)
    asked = with_toolkit(harness, serves=["runtime"], info=EVERY_ROUTE)
    run = harness.qualify(images.base, FAILS, "--gpus", "1,2").expect(1)
    assert [container["route"] for container in asked()] == ["request", "cdi", "runtime", "runtime"]
    assert "NVIDIA_VISIBLE_DEVICES=1,2" in asked()[-1]["Env"]
    assert run.report["runner"]["passthrough"] == "runtime"
    assert "--runtime nvidia -e NVIDIA_VISIBLE_DEVICES=1,2" in flags(run)
    assert images.leftovers(run.report["run_id"]) == []


def test_the_engine_records_cdi_devices(harness, images):
    nvidia_host(harness, gpus=4)
    asked = with_toolkit(harness, serves=["request", "cdi"])
    run = harness.qualify(images.base, FAILS, "--gpus", "2", "--passthrough", "cdi").expect(1)
    wanted = {"Driver": "cdi", "Count": 0, "DeviceIDs": ["nvidia.com/gpu=0", "nvidia.com/gpu=1"]}
    assert asked()[0]["DeviceRequests"][0].items() >= wanted.items()
    assert "NVIDIA_VISIBLE_DEVICES=void" in asked()[0]["Env"]
    assert "--device nvidia.com/gpu=0 --device nvidia.com/gpu=1" in flags(run)


def test_request_that_is_silently_dropped_is_an_error(harness, images):
    nvidia_host(harness)
    with_toolkit(harness, gives_nodes=False)
    assert "the container has no GPU" in harness.qualify(images.base, FAILS).expect(2).stderr


def test_image_that_excludes_the_driver_is_rejected_though_cdi_would_start_it(harness, images):
    nvidia_host(harness)
    refusal = "nvidia-container-cli: requirement error: unsatisfied condition: cuda>=13.0, please update your driver"
    with_toolkit(harness, serves=["cdi"], info=EVERY_ROUTE, refusal=refusal)
    assert "cuda>=13.0, which driver 570.86.15" in harness.qualify(images.base, FAILS).expect(1).says("boot")


def test_requirement_is_enforced_where_the_engine_does_not(harness, images):
    """As under Docker 29.2, whose device request goes through CDI."""
    nvidia_host(harness)
    with_toolkit(harness)
    lines = """
        COPY nvidia-smi /usr/bin/
        RUN chmod +x /usr/bin/nvidia-smi
        ENV NVIDIA_REQUIRE_CUDA="cuda>=13.0 brand=tesla,driver>=535,driver<536"
    """
    image = images.derive(lines, {"nvidia-smi": standin_nvidia_smi(1)})

    def qualify(env):
        return harness.qualify(image, "- {kind: command, run: 'true'}", top=f"container: {{env: {{{env}}}}}")

    run = qualify("").expect(1)
    assert "asks for cuda>=13.0, which NVIDIA H100 80GB HBM3 with driver 570.86.15 does not meet" in run.says("boot")
    assert images.leftovers(run.report["run_id"]) == []
    run = qualify("NVIDIA_REQUIRE_CUDA: 'cuda>=12.8', NVIDIA_REQUIRE_ARCH: 'arch>=10.0'").expect(1)
    assert run["boot"]["problems"][0]["subject"] == "NVIDIA_REQUIRE_ARCH"
    run = qualify("NVIDIA_REQUIRE_CUDA: 'cuda>=13.0 brand=tesla,driver>=570,arch=9'").expect(0)
    assert any(note.endswith("NVIDIA_REQUIRE_CUDA, which needs one of: brand=tesla") for note in run.report["notes"])


def test_only_the_chosen_rocm_nodes_are_passed_and_only_their_group_opens_them(harness, images):
    amd_host(harness, gid=4242, gpus=3)
    script = "exec 3<>/dev/kfd 4<>/dev/dri/renderD130; echo opened /dev/dri/*"
    checks = f"- {{id: device, kind: command, run: '{script}', exit: 9}}"
    run = harness.qualify(images.runtime, checks, "--gpus", "GPU-000000000000abc2", top="container: {user: sky}")
    assert run.expect(1)["device"]["facts"]["stdout"] == "opened /dev/dri/renderD130"
    without = run["device"]["rerun"].replace("--group-add 4242 ", "")
    assert "/dev/kfd: Permission denied" in subprocess.run(shlex.split(without), capture_output=True, text=True).stderr


def test_amd_gpus_are_found_though_the_kernel_hides_them_from_a_container_without_their_nodes(harness, images):
    amd_host(harness, gpus=2)
    with_amdgpu(harness)
    checks = "- {kind: command, run: 'exec 3<>/dev/dri/renderD129', needs_gpu: true}"
    run = harness.qualify(images.runtime, checks, top="container: {user: sky}\naccelerator: rocm").expect(0)
    assert [gpu["node"] for gpu in run.report["runner"]["gpus"]] == ["/dev/dri/renderD128", "/dev/dri/renderD129"]


def test_named_gpus_on_a_runner_with_none_leave_the_run_incomplete(harness):
    run = harness.local("- {kind: command, run: 'true'}", "--gpus", "2").expect(3)
    assert run.report["reason"] == "--gpus asks for GPUs, but this runner has no GPU"


@pytest.mark.parametrize(
    ("text", "words"),
    [("0", "count of none"), ("", "does not name"), ("1,", "does not name"), ("5", "has 4"), ("device=4", "no GPU 4"), (f"1,{nvidia_uuid(1)}", "twice")],
)  # fmt: skip
def test_bad_choice_of_gpus_is_explained(text, words):
    with pytest.raises(HarnessError, match=words):
        narrowed(FOUR, parse(text))


def test_mig_slices_are_left_to_the_driver():
    assert narrowed(FOUR, parse("device=0:1,MIG-abc")).devices == ("0:1", "MIG-abc")


WORDS = st.lists(st.sampled_from(["device=", "all", ",", "0", "1", "9", "-", ":", " ", "²", "GPU-", "MIG-", '"'])).map(
    "".join
)


@given(WORDS | st.text())
def test_no_choice_but_all_takes_every_gpu_by_accident(text):
    try:
        chosen = parse(text)
    except InputError:
        return
    assert (chosen == Selection()) == (text.strip().strip('"') == "all")


@given(WORDS, st.integers(1, 4))
def test_a_job_is_never_given_more_than_its_scheduler_allowed(allowed, count):
    env, nodes = {"CUDA_VISIBLE_DEVICES": allowed}, {gpu.node: devices.Node(state="usable", gid=0) for gpu in FOUR.gpus}
    ours = devices.given("cuda", FOUR.gpus, nodes, env)
    if count <= len(ours):
        narrowing = devices.narrowing(narrowed(Passthrough("cuda", ours, None), Selection(count)), env)
        assert narrowing["CUDA_VISIBLE_DEVICES"].split(",") == [item.strip() for item in allowed.split(",")][:count]


def test_hips_variable_counts_among_what_rocrs_left():
    gpus = tuple(Gpu(name=str(number)) for number in range(4))
    env = {"ROCR_VISIBLE_DEVICES": "1,2,3", "CUDA_VISIBLE_DEVICES": "2,0"}
    ours = devices.given("rocm", gpus, {}, env)
    assert [gpu.name for gpu in ours] == ["3", "1"]
    assert (
        devices.narrowing(narrowed(Passthrough("rocm", ours, None), parse("device=1")), env)["HIP_VISIBLE_DEVICES"]
        == "0"
    )
