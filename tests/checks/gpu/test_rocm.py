"""The probe's own code in a real container with real device nodes. AMD's real hiprtc compiles its kernel."""

import json
import re

import pytest

from harness.model.gpu_names import model_of
from tests.support.downloads import conda_environment
from tests.support.drivers import standin_driver, vendor_folder
from tests.support.hardware import amd_host
from tests.support.toolkit import with_amdgpu

STANDIN = {"LD_LIBRARY_PATH": "/standin", "ROCM_PATH": "/rocm"}


def fault(what, **env):
    return {"env": {**STANDIN, "STANDIN_FAULT": what, **env}}


# By id: the check's keys, its status, and what it must say.
CASES = {
    "working": ({"env": STANDIN, "count": 2, "name": "gfx942"}, "passed", "right numbers on 2 GPUs"),
    "another-target": (fault("", STANDIN_GFX="gfx90a"), "passed", "gfx90a"),
    "in-a-wheel": ({"env": {"PYTHONPATH": "/site", "ROCM_PATH": "/rocm"}}, "passed", "right numbers"),
    "no-runtime": ({}, "failed", "there is no HIP runtime"),
    "no-compiler": ({"env": {"LD_LIBRARY_PATH": "/standin"}}, "error", "there is no libhiprtc.so"),
    "real-runtime": ({"env": {"ROCM_PATH": "/rocm"}}, "error", "hipInit gave hipErrorNoDevice"),
    "gpu-newer-than-rocm": (fault("", STANDIN_GFX="gfx950"), "failed", "ROCm release that supports this GPU"),
    "wrong": (fault("kernel=wrong", STANDIN_ON="1"), "error", "GPU 1 (Stand-in 1) computed wrong numbers"),
    "overridden": (fault("kernel=wrong", HSA_OVERRIDE_GFX_VERSION="9.4.2"), "failed", "unset HSA_OVERRIDE_GFX_VERSION"),
    "hang": ({**fault("hipInit=hang"), "timeout": "3s"}, "error", "hipInit hangs"),
    "crash": (fault("hipMalloc=crash"), "error", "hipMalloc on GPU 0 (Stand-in 0) crashed with SIGSEGV"),
    "hidden": (fault("", HIP_VISIBLE_DEVICES="-1"), "failed", "no GPU is visible with HIP_VISIBLE_DEVICES='-1'"),
    "2": (fault("hipMalloc=2"), "error", "its memory is taken"),
    "35": (fault("hipInit=35"), "error", "amdgpu driver is too old"),
    "101": (fault("hipSetDevice=101"), "error", "hipErrorInvalidDevice"),
    "209": (fault("hipModuleLoadData=209"), "failed", "no code for this GPU"),
    "303": (fault("hipModuleLoadData=303"), "failed", "from one ROCm release"),
    "999": (fault("hipInit=999"), "error", "reload amdgpu"),
}  # fmt: skip


@pytest.fixture(scope="module")
def container(module_harness):
    standin = module_harness.write("standin/libamdhip64.so.6", standin_driver("rocm")).parent
    mounts = {"/standin": standin, "/site/torch/lib": standin, "/rocm": vendor_folder("amd")}
    listed = [{"source": str(source), "target": target, "read_only": True} for target, source in mounts.items()]
    return f"container: {json.dumps({'user': 'sky', 'mounts': listed})}"


@pytest.fixture(scope="module")
def run(module_harness, images, container):
    amd_host(module_harness, gpus=2)
    checks = [{"id": name, "kind": "gpu", **keys} for name, (keys, _, _) in CASES.items()]
    return module_harness.qualify(images.runtime, json.dumps(checks), top=container).expect(1)


@pytest.mark.parametrize("case", CASES)
def test_each_outcome_has_its_cause_and_is_blamed_on_the_right_side(run, case):
    _, status, words = CASES[case]
    assert (run[case]["status"], words in run.says(case)) == (status, True), run.says(case)


def test_runner_has_what_the_runtime_and_the_kernel_each_know(run):
    wanted = {"name": "Stand-in 1", "architecture": "gfx942", "memory": 80 << 30, "node": "/dev/dri/renderD129"}
    assert run.report["runner"]["gpus"][1].items() >= wanted.items()


def test_a_wheels_own_runtime_is_preferred(run):
    assert run["in-a-wheel"]["facts"]["library"] == "/site/torch/lib/libamdhip64.so.6"


def test_nodes_that_no_group_opens_are_the_runners_fault(harness, images, container):
    amd_host(harness, gid=0)
    run = harness.qualify(images.runtime, json.dumps([{"id": "device", "kind": "gpu", "env": STANDIN}]), top=container)
    assert "sky may not open /dev/kfd, /dev/dri/renderD128" in run.expect(2).says("device")


def test_model_is_told_by_its_pci_id_whatever_hip_calls_it(harness, images, container):
    amd_host(harness, gpus=3)
    with_amdgpu(harness)
    env = {**STANDIN, "STANDIN_GFX": "gfx90a"}  # as under HSA_OVERRIDE_GFX_VERSION; and HIP lists two of the three
    checks = [{"id": name, "kind": "gpu", "env": env, "name": name} for name in ("MI300X", "MI325X")]
    run = harness.qualify(images.runtime, json.dumps(checks), top=f"{container}\naccelerator: rocm").expect(2)
    assert run.statuses == {"MI300X": "passed", "MI325X": "error"}
    assert [(gpu["architecture"], gpu["pci_id"]) for gpu in run.report["runner"]["gpus"]] == [
        ("gfx942", "1002:74a1")
    ] * 2


def test_models_are_named_as_libdrm_names_them():
    table = (conda_environment("--no-deps", "libdrm=2.4.129") / "share/libdrm/amdgpu.ids").read_text()
    named = dict(re.findall(r"^(\w{4}),\s+\w\w,\s+(AMD Instinct .*)$", table, re.MULTILINE))
    assert "74A1" in named
    assert {device: model_of(f"1002:{device.lower()}") for device in named} == named
