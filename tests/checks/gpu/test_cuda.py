"""The probe's own code in a real container, against NVIDIA's real libraries and a stand-in for a GPU."""

import json
import subprocess

import pytest

from harness.probe.gpu.cuda import PTX
from tests.support.drivers import standin_driver, vendor_folder
from tests.support.hardware import nvidia_host, nvidia_uuid
from tests.support.toolkit import with_toolkit

HOSTS, IMAGES = {"LD_LIBRARY_PATH": "/host-driver"}, {"LD_LIBRARY_PATH": "/opt/baked"}


def fault(what, driver=HOSTS, **env):
    return {"env": {**driver, "STANDIN_FAULT": what, **env}}


# By id: the check's keys, its status, and what it must say.
CASES = {
    "working": ({"env": HOSTS, "count": 2, "min_memory": "80GiB", "name": "^Stand-in"}, "passed", "right numbers on 2 GPUs"),
    "by-architecture": ({"env": HOSTS, "name": "sm_90"}, "passed", "sm_90"),
    "no-driver": ({}, "error", "no driver library (libcuda.so.1)"),
    "utility-only": ({"env": {"NVIDIA_DRIVER_CAPABILITIES": "utility"}}, "failed", "leaves out `compute`"),
    "real-stub": ({"env": {"LD_LIBRARY_PATH": "/opt/stubs"}}, "failed", "CUDA_ERROR_STUB_LIBRARY"),
    "real-driver": ({"env": {"LD_LIBRARY_PATH": "/real-driver"}}, "error", "cuInit gave CUDA_ERROR_NO_DEVICE"),
    "empty-driver": ({"env": {"LD_LIBRARY_PATH": "/opt/committed"}}, "failed", "file too short"),
    "wrong": (fault("kernel=wrong", STANDIN_ON="1"), "error", "GPU 1 (Stand-in 1) computed wrong numbers"),
    "idle": (fault("kernel=idle"), "error", "reported success, and ran nothing"),
    "hang": ({**fault("cuCtxSynchronize=hang", STANDIN_ON="1"), "timeout": "4s"}, "error", "cuCtxSynchronize on GPU 1 (Stand-in 1) hangs"),
    "crash": (fault("cuInit=crash"), "error", "cuInit crashed with SIGSEGV"),
    "baked-crash": (fault("cuInit=crash", IMAGES), "failed", "comes from the image"),
    "2": (fault("cuMemAlloc_v2=2"), "error", "its memory is taken"),
    "3": (fault("cuDeviceGetCount=3"), "error", "CUDA_ERROR_NOT_INITIALIZED"),
    "46": (fault("cuDevicePrimaryCtxRetain=46", STANDIN_ON="0"), "error", "exclusive mode"),
    "100": (fault("cuInit=100"), "error", "the driver sees no GPU"),
    "209": (fault("cuModuleLoadData=209"), "error", "no code for this GPU"),
    "214": (fault("cuMemcpyDtoH_v2=214"), "error", "uncorrectable"),
    "218": (fault("cuModuleLoadData=218"), "error", "CUDA_ERROR_INVALID_PTX"),
    "221": (fault("cuModuleLoadData=221"), "error", "libnvidia-ptxjitcompiler"),
    "baked-221": (fault("cuModuleLoadData=221", IMAGES), "failed", "/opt/baked/libcuda.so.1 comes from the image"),
    "222": (fault("cuModuleLoadData=222"), "error", "too old"),
    "802": (fault("cuInit=802"), "error", "nvidia-fabricmanager"),
    "803": (fault("cuInit=803"), "error", "reboot the runner"),
    "baked-803": (fault("cuInit=803", IMAGES), "failed", "take the driver's libraries out of the image"),
    "804": (fault("cuInit=804", IMAGES), "failed", "remove cuda-compat"),
    "999": (fault("cuInit=999"), "error", "nvidia-uvm"),
    "unheard-of": (fault("cuLaunchKernel=12345"), "error", "cuLaunchKernel gave error 12345"),
    "hidden": ({"env": {**HOSTS, "CUDA_VISIBLE_DEVICES": ""}}, "failed", "no GPU is visible with CUDA_VISIBLE_DEVICES=''"),
    "half-hidden": ({"env": {**HOSTS, "CUDA_VISIBLE_DEVICES": "0"}, "count": 2}, "failed", "hides any others"),
    "too-few": ({"env": HOSTS, "count": 8}, "error", "lists 2 GPUs, and the check needs 8"),
    "too-small": ({"env": HOSTS, "min_memory": "141GB"}, "error", "has 85.9 GB of memory"),
    "another-model": ({"env": HOSTS, "name": "B200"}, "error", "is not /B200/"),
    "no-ctypes": ({"env": {**HOSTS, "PYTHONPATH": "/opt/minimal"}}, "error", "needs a Python with ctypes"),
    "in-the-venv": ({"env": HOSTS, "venv_from": "sync"}, "passed", "right numbers"),
}  # fmt: skip


@pytest.fixture(scope="module")
def nvidia():
    return vendor_folder("nvidia")


@pytest.fixture(scope="module")
def driver(module_harness):
    return module_harness.write("driver/libcuda.so.1", standin_driver("cuda"))


@pytest.fixture(scope="module")
def run(module_harness, images, nvidia, driver):
    files = {
        "opt/baked/libcuda.so.1": driver.read_bytes(),
        "opt/stubs/libcuda.so.1": (nvidia / "targets/x86_64-linux/lib/stubs/libcuda.so").read_bytes(),
        "opt/committed/libcuda.so.1": "",  # what `docker commit` keeps of a mounted driver
        "opt/minimal/_ctypes.py": "raise ImportError('No module named _ctypes')",
    }
    nvidia_host(module_harness, gpus=2)
    with_toolkit(module_harness)
    mounts = {
        driver.parent: "/host-driver",
        (nvidia / "cuda-compat/libcuda.so.1").resolve(): "/real-driver/libcuda.so.1",
    }
    top = {
        "mounts": [{"source": str(source), "target": target, "read_only": True} for source, target in mounts.items()]
    }
    checks = [{"id": "sync", "kind": "uv-sync", "project": "/opt/app", "extras": ["cuda"]}]
    checks += [{"id": name, "kind": "gpu", **keys} for name, (keys, _, _) in CASES.items()]
    image = images.derive("COPY opt /opt", files)
    return module_harness.qualify(image, json.dumps(checks), top=f"container: {json.dumps(top)}").expect(1)


@pytest.mark.parametrize("case", CASES)
def test_each_outcome_has_its_cause_and_is_blamed_on_the_right_side(run, case):
    _, status, words = CASES[case]
    assert (run[case]["status"], words in run.says(case)) == (status, True), run.says(case)
    assert all(problem["expected"] and problem["found"] and problem["fix"] for problem in run[case]["problems"])


def test_devices_are_in_the_facts_and_in_the_runner(run):
    gpu = {"name": "Stand-in 1", "architecture": "sm_90", "memory": 80 << 30, "uuid": nvidia_uuid(1)}
    assert run["working"]["facts"]["devices"][1].items() >= {**gpu, "index": 1, "verified": True}.items()
    assert run["working"]["facts"]["api_version"] == "12.8"
    of_the_kernel = {"node": "/dev/nvidia1", "driver": "570.86.15", "pci_id": "10de:2330"}
    assert run.report["runner"]["gpus"][1] == {**gpu, **of_the_kernel}


@pytest.mark.parametrize(
    ("case", "verified"), [("wrong", [True, False]), ("hang", [True, False]), ("46", [False, True])]
)
def test_every_device_is_tried(run, case, verified):
    assert [device["verified"] for device in run[case]["facts"]["devices"]] == verified


def test_the_synced_venvs_interpreter_is_used(run):
    assert run["in-the-venv"]["facts"]["python"].endswith("/venv/bin/python")


def test_driver_that_the_host_mounted_off_the_loaders_path_is_the_images_fault(harness, images, driver):
    nvidia_host(harness)
    with_toolkit(harness)
    top = f"container: {{mounts: [{{source: {driver.parent}, target: /usr/local/nvidia/lib64}}]}}"
    run = harness.qualify(images.base, "- {id: device, kind: gpu}", top=top).expect(1)
    assert "add /usr/local/nvidia/lib64 to the image's LD_LIBRARY_PATH" in run.says("device")
    assert run.report["scope"] == "cpu-only"


@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_89", "sm_90", "sm_100", "sm_120"])
def test_the_ptx_assembles_with_nvidias_ptxas(nvidia, tmp_path, architecture):
    (tmp_path / "scale.ptx").write_bytes(PTX)
    argv = [nvidia / "bin/ptxas", "--warning-as-error", "-arch", architecture, "scale.ptx", "-o", "scale.cubin"]
    subprocess.run(argv, cwd=tmp_path, check=True, timeout=60)
    assert b".text.scale" in (tmp_path / "scale.cubin").read_bytes()
