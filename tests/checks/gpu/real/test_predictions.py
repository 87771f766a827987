"""What `gpu-arch` and `gpu-stack` tell from files and tables, against what the GPU and its driver really do."""

import json
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.gpu

# Gives 0 if its kernel ran, and else CUDA's error.
LIBRARY = """
__global__ void mark(int *word) { *word = 42; }
extern "C" int launch() {
    int *word, result = 0, error = cudaMalloc(&word, sizeof result);
    if (error) return error;
    mark<<<1, 1>>>(word);
    if ((error = cudaGetLastError())) return error;
    if ((error = cudaMemcpy(&result, word, sizeof result, cudaMemcpyDeviceToHost))) return error;
    return result == 42 ? 0 : -1;
}
"""
NO_CODE_FOR_THIS_GPU, PTX_NEWER_THAN_THE_DRIVER, RUNTIME_NEWER_THAN_THE_DRIVER = 209, 222, 35


def output(*argv):
    done = subprocess.run(argv, capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_gpu_arch_takes_its_architectures_from_the_runner(harness, accelerator, gpus):
    if accelerator == "cuda" and not shutil.which("nvidia-smi"):
        pytest.skip("nvidia-smi is not on PATH")
    run = harness.local(json.dumps([{"id": "arch", "kind": "gpu-arch", "python": sys.executable}]))
    assert set(run["arch"]["facts"]["requires"]) >= {gpu["architecture"] for gpu in gpus}


@pytest.fixture(scope="module")
def nvcc(nvidia):
    found = shutil.which("nvcc") or shutil.which("/usr/local/cuda/bin/nvcc")
    return found or pytest.skip("nvcc is not on PATH")


@pytest.mark.parametrize(
    ("build", "status"),
    [("own", "passed"), ("older-major", "failed"), ("newer-major", "failed"), ("older-ptx", "warned"), ("newer-ptx", "failed")],
)  # fmt: skip
def test_gpu_arch_rejects_just_the_code_that_the_gpu_refuses(harness, nvcc, gpus, build, status):
    own = int(gpus[0]["architecture"].removeprefix("sm_"))
    known = sorted(int(word[3:]) for word in output(nvcc, "--list-gpu-code").split() if word[3:].isdigit())
    fitting = {
        "own": [number for number in known if number == own],
        "older": [number for number in known if number // 10 < own // 10],
        "newer": [number for number in known if number // 10 > own // 10],
    }[build.partition("-")[0]]
    if not fitting:
        pytest.skip(f"this nvcc has no such target beside sm_{own}")
    source, library = harness.write("mark.cu", LIBRARY), harness.folder / "libmark.so"
    code = f"arch=compute_{fitting[0]},code={'compute' if build.endswith('ptx') else 'sm'}_{fitting[0]}"
    output(nvcc, "-shared", "-Xcompiler", "-fPIC", "-gencode", code, source, "-o", library)

    check = {"id": "arch", "kind": "gpu-arch", "python": sys.executable, "paths": str(library), "requires": f"sm_{own}"}
    run = harness.local(json.dumps([check]))
    assert run["arch"]["status"] == status, run.says("arch")
    error = int(
        output(sys.executable, "-I", "-c", "import ctypes, sys; print(ctypes.CDLL(sys.argv[1]).launch())", library)
    )
    if error in (PTX_NEWER_THAN_THE_DRIVER, RUNTIME_NEWER_THAN_THE_DRIVER):
        pytest.skip(f"this nvcc is too new for the driver: CUDA error {error}")
    assert error == (NO_CODE_FOR_THIS_GPU if status == "failed" else 0)


def test_gpu_stack_admits_the_cuda_that_the_driver_says_it_runs_and_no_newer_one(harness, nvidia, kernel_run, gpus):
    facts, driver = kernel_run["device"]["facts"], gpus[0]["driver"]
    if not driver or "compat" in facts["library"]:
        pytest.skip("the driver's version is unknown, or forward compatibility is in use")
    major = int(facts["api_version"].partition(".")[0])
    common = {"kind": "gpu-stack", "python": sys.executable, "driver": driver}
    versions = {"same": facts["api_version"], "next-major": f"{major + 1}.0"}
    checks = [{"id": name, **common, "env": {"CUDA_VERSION": version}} for name, version in versions.items()]
    run = harness.local(json.dumps(checks))
    assert (run["same"]["status"], run["same"]["facts"]["cuda"]) == ("passed", facts["api_version"]), run.says("same")
    assert run["next-major"]["status"] in ("failed", "warned", "skipped"), run.says("next-major")
