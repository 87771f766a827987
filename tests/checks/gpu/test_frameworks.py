"""The real CPU build of onnxruntime for the fall-back, and a stand-in for what torch does on a GPU."""

import json
import sys

import pytest

from tests.support.drivers import standin_driver
from tests.support.hardware import nvidia_job
from tests.support.published import unpacked_wheel
from tests.support.sharing import ROOT

ONNXRUNTIME, NUMPY = "onnxruntime==1.32.0", "numpy==2.4.6"


def torch(fault, **keys):
    return {"frameworks": ["torch"], "env": {"STANDIN_TORCH": fault}, **keys}


# By id: the check's keys, its status, and what it must say.
CASES = {
    "onnxruntime": ({"frameworks": ["onnxruntime"]}, "failed", "onnxruntime 1.32.0 fell back to the CPU"),
    "absent": ({"frameworks": ["jax"]}, "failed", "lock it, and name its environment"),
    "working": (torch("", collective=True), "passed", "torch 2.0+standin too; and so did an all-reduce"),
    "cpu-build": (torch("cpu-build", collective=True), "failed", "is a cpu build, on a cuda GPU"),
    "rocm-build": (torch("rocm-build"), "failed", "is a rocm build, on a cuda GPU"),
    "fall-back": (torch("fall-back"), "failed", "fell back to the CPU"),
    "busy": (torch("fall-back: CUDA failure 2: out of memory"), "error", "fell back to the CPU: the GPU or its memory is taken"),
    "blind": (torch("blind"), "failed", "sees no GPU, though the driver has 2"),
    "wrong": (torch("wrong"), "failed", "gave wrong numbers on GPU 1"),
    "no-code": (torch("raise CUDA error: no kernel image is available for execution on the device"), "failed", "gpu-arch"),
    "no-library": (torch("raise libcublas.so.12: cannot open shared object file"), "failed", "lock nvidia-cublas"),
    "no-nvrtc": (torch('raise Failure finding "libnvrtc.so.13 or libnvrtc.so.12": No such file'), "failed", "lock nvidia-cuda-nvrtc"),
    "taken": (torch("raise CUDA error: out of memory"), "error", "pick a free GPU"),
    "no-reduce": (torch("no-reduce", collective=True), "error", "the all-reduce gave wrong numbers on GPU 0"),
    "bus-error": (torch("bus-error", collective=True), "error", "on GPU 1 crashed with SIGBUS: /dev/shm is too small"),
    "alone": ({"collective": True, "env": {"STANDIN_GPUS": "1"}}, "error", "at least 2 GPUs, for a collective"),
}  # fmt: skip


@pytest.fixture(scope="module")
def run(module_harness):
    nvidia_job(module_harness, 2, given=range(2))
    driver = module_harness.write("driver/libcuda.so.1", standin_driver("cuda"))
    site = module_harness.write("site/torch.py", (ROOT / "tests/support/standin_torch.py").read_bytes()).parent
    path = [site, *(unpacked_wheel(wheel) for wheel in (ONNXRUNTIME, NUMPY))]
    env = {"LD_LIBRARY_PATH": str(driver.parent), "PYTHONPATH": ":".join(map(str, path))}
    checks = [{"id": name, "kind": "gpu", "python": sys.executable, **keys} for name, (keys, _, _) in CASES.items()]
    return module_harness.local(json.dumps(checks), env=env).expect(1)


@pytest.mark.parametrize("case", CASES)
def test_each_outcome_has_its_cause_and_is_blamed_on_the_right_side(run, case):
    _, status, words = CASES[case]
    assert (run[case]["status"], words in run.says(case)) == (status, True), run.says(case)


def test_the_interpreter_the_version_and_the_place_are_recorded(run):
    facts = run["onnxruntime"]["facts"]
    assert facts["python"] == sys.executable
    assert (
        facts["frameworks"]["onnxruntime"].items()
        >= {"version": "1.32.0", "places": ["cpu"], "verified": False}.items()
    )
    assert run["working"]["facts"]["collective"] == {"ranks": 2, "verified": True}


def test_the_model_that_is_written_by_hand_computes_what_is_expected(run):
    assert "the right numbers, made on: cpu" in run.says("onnxruntime")
