"""Real frameworks: those of HARNESS_TEST_PYTHON, or else fresh from PyPI."""

import json
import os
import shutil
import subprocess
import sys
from functools import cache

import pytest

pytestmark = pytest.mark.gpu

# Each has an environment of its own, since they pin different CUDA libraries.
CUDA_FRAMEWORKS = {
    "torch": ["torch==2.16.0", "numpy==2.4.6"],
    "cupy": ["cupy-cuda12x==14.3.0", "nvidia-cuda-runtime-cu12==12.9.79", "nvidia-cuda-nvrtc-cu12==12.9.86"],
    "jax": ["jax[cuda12]==0.10.2"],
    "onnxruntime": ["onnxruntime-gpu[cuda,cudnn]==1.32.0"],
}
# Asked of the framework itself, so that the harness is not its own observer.
IS_A_GPU_BUILD = {
    "torch": "bool(module.version.cuda or module.version.hip)",
    "cupy": "True",
    "jax": "bool(find_spec('jax_plugins'))",
    "onnxruntime": "any(n in str(module.get_available_providers()) for n in ('CUDA', 'ROCM', 'MIGraphX'))",
}
# Short enough that one hang leaves time for the other tests.
TIMEOUT = 150


@cache
def build_of(framework, python):
    script = f"""
from importlib.util import find_spec
module = find_spec({framework!r}) and __import__({framework!r})
print('absent' if not module else 'gpu' if {IS_A_GPU_BUILD[framework]} else 'cpu')
"""
    done = subprocess.run([python, "-B", "-c", script], cwd="/", capture_output=True, text=True, timeout=TIMEOUT)
    assert done.returncode == 0, f"{python} cannot import {framework}\n{done.stderr}"
    return done.stdout.split()[-1]


def installed(framework, venv):
    from uv import find_uv_bin  # not in the kit, which always names a Python

    python = venv / "bin/python"
    if not python.exists():
        subprocess.run([find_uv_bin(), "venv", "-q", "--python", sys.executable, venv], check=True)
        subprocess.run(
            [find_uv_bin(), "pip", "install", "-q", "--python", python, *CUDA_FRAMEWORKS[framework]], check=True
        )
    return str(python)


@pytest.fixture
def keys_for(accelerator, tmp_path_factory):
    """The keys that point a check at that build of a framework."""

    def keys(framework, build="gpu"):
        if python := os.environ.get("HARNESS_TEST_PYTHON"):
            if not shutil.which(python):
                pytest.fail(f"HARNESS_TEST_PYTHON names {python}, which is not a program", pytrace=False)
        elif accelerator == "cuda":
            python = installed(framework, tmp_path_factory.getbasetemp() / f"venv-{framework}")
        else:
            pytest.skip("ROCm's frameworks are not on PyPI: set HARNESS_TEST_PYTHON to an interpreter that has them")
        if (found := build_of(framework, python)) != build:
            has = f"no {framework}" if found == "absent" else f"the {found.upper()} build of {framework}"
            pytest.skip(f"{python} has {has}; HARNESS_TEST_PYTHON names another interpreter")
        keys = {"python": python, "timeout": f"{TIMEOUT}s"}
        if (framework, build, accelerator) == ("onnxruntime", "gpu", "cuda") and has_nvidia_wheels(python):
            keys["library_path"] = "nvidia/*/lib"
        return keys

    return keys


def has_nvidia_wheels(python):
    script = "import glob, nvidia; assert any(glob.glob(folder + '/*/lib') for folder in nvidia.__path__)"
    return subprocess.run([python, "-B", "-c", script], capture_output=True, timeout=TIMEOUT).returncode == 0


def computing(framework, keys, **more):
    return {"id": "device", "kind": "gpu", "frameworks": [framework], **keys, **more}


@pytest.mark.parametrize("framework", CUDA_FRAMEWORKS)
def test_framework_computes_on_the_gpu(harness, keys_for, framework):
    run = harness.local(json.dumps([computing(framework, keys_for(framework))]), "--gpu", "require").expect(0)
    assert run["device"]["facts"]["frameworks"][framework]["verified"]


@pytest.mark.parametrize("framework", ["torch", "jax", "onnxruntime"])
def test_cpu_build_is_rejected(harness, keys_for, framework):
    run = harness.local(json.dumps([computing(framework, keys_for(framework, "cpu"))])).expect(1)
    assert "cpu" in run["device"]["summary"].lower()


def test_gpu_build_that_is_sent_to_the_cpu_is_rejected(harness, keys_for):
    run = harness.local(json.dumps([computing("jax", keys_for("jax"), env={"JAX_PLATFORMS": "cpu"})])).expect(1)
    assert "fell back to the CPU" in run.says("device")


def test_all_reduce_runs_across_the_gpus(harness, keys_for, gpus):
    if len(gpus) < 2:
        pytest.skip("a collective needs two GPUs")
    run = harness.local(json.dumps([computing("torch", keys_for("torch"), collective=True)])).expect(0)
    assert run["device"]["facts"]["collective"]["verified"]


@pytest.mark.parametrize("compiler", ["triton", "nvrtc", "hiprtc", "torch-extension"])
def test_kernel_that_is_compiled_at_run_time_gives_the_right_numbers(harness, keys_for, gpus, accelerator, compiler):
    if compiler == {"cuda": "hiprtc", "rocm": "nvrtc"}[accelerator]:
        pytest.skip(f"{compiler} is for the other vendor")
    if compiler == "torch-extension" and not shutil.which("nvcc" if accelerator == "cuda" else "hipcc"):
        pytest.skip("an extension needs nvcc or hipcc on PATH")
    check = {"id": "jit", "kind": "jit", "compilers": compiler, "python": keys_for("torch")["python"]}
    first = harness.local(json.dumps([check])).expect(0)["jit"]["facts"]["compilers"][0]
    assert (first["ran"], first["compiled_for"][0] in [gpu["architecture"] for gpu in gpus]) == (True, True)


def test_static_checks_raise_no_false_alarm_about_a_torch_that_works(harness, keys_for, gpus):
    keys = keys_for("torch")
    driver = {"driver": gpus[0]["driver"]} if gpus[0]["architecture"].startswith("sm_") else {}
    checks = [
        computing("torch", keys),
        {"id": "arch", "kind": "gpu-arch", "packages": "torch", **keys},
        {"id": "stack", "kind": "gpu-stack", "suspicious": "warning", **driver, **keys},
    ]
    run = harness.local(json.dumps(checks))
    assert run["device"]["status"] == "passed", run.says("device")
    assert {run["arch"]["status"], run["stack"]["status"]} <= {"passed", "warned"}, run.stdout
    assert any(gpus[0]["architecture"] in library["support"] for library in run["arch"]["facts"]["libraries"])


def test_run_with_no_scenario_finds_torch_and_computes_in_it(harness, keys_for):
    """Its other checks judge whatever else is installed, so their results are only kept, in its report."""
    prefix = subprocess.check_output([keys_for("torch")["python"], "-c", "import sys; print(sys.prefix)"], text=True)
    run = harness.local(None, "--gpu", "require", env={"VIRTUAL_ENV": prefix.strip()})
    assert "a bug in harness" not in run.stdout + run.stderr
    found = [check["facts"].get("frameworks", {}) for check in run.report["checks"] if check["kind"] == "gpu"]
    assert any(each["torch"]["verified"] for each in found if "torch" in each), run.stdout
    assert run.report["scope"] == "gpu"
