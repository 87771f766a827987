"""Driver libraries: stand-ins compiled from C, and the vendors' real ones from conda-forge."""

import platform
from pathlib import Path

import pytest

from harness.probe.gpu.hip import SOURCE
from tests.support.downloads import conda_environment
from tests.support.hardware import nvidia_uuid
from tests.support.wheels import compile_c

_PACKAGES = {
    "nvidia": [
        "--no-deps",
        "cuda-driver-dev_linux-64=13.2.75",
        "cuda-compat-impl=595.45.04",
        "cuda-nvcc-tools=13.2.51",
    ],
    "amd": ["hip-runtime-amd=6.3.3"],
}
# Every digit of a stand-in's UUID is its index, so one UUID in the variable is read as that digit.
_BY_UUID = """
__attribute__((constructor)) static void by_uuid(void) {
    const char *visible = setting("CUDA_VISIBLE_DEVICES", "");
    if (strlen(visible) == 40 && !strncmp(visible, "GPU-", 4)) setenv("CUDA_VISIBLE_DEVICES", visible + 39, 1);
}
"""
# What Triton's C modules link. Nothing calls them.
_OF_TRITON = """cuCtxGetCurrent cuCtxGetLimit cuCtxSetLimit cuFuncGetAttribute cuFuncSetAttribute cuFuncSetCacheConfig
cuGetErrorString cuPointerGetAttribute"""


def standin_driver(accelerator, for_triton=False):
    kernel = SOURCE.decode().replace('extern "C" __global__', "static")
    source = f"static struct {{ unsigned x; }} blockIdx, blockDim, threadIdx;\n{kernel}"
    source += Path(__file__).with_name("standin_gpu.c").read_text() + _BY_UUID
    source += "".join(f"int {name}(void) {{ return 801; }}\n" for name in _OF_TRITON.split() if for_triton)
    flags = ["-Wl,-soname,libcuda.so.1"] if accelerator == "cuda" else ["-DHIP", "-Wl,-soname,libamdhip64.so.6"]
    return compile_c(source, *flags)


def vendor_folder(vendor):
    if platform.machine() != "x86_64":
        pytest.skip("conda-forge has the vendors' libraries only for x86-64")
    return conda_environment(*_PACKAGES[vendor])


def standin_nvidia_smi(gpus):
    """Answers --query-gpu for the stand-in driver's devices."""
    same = {"compute_cap": "9.0", "driver_version": "570.86.15", "memory.total": "81920"}
    devices = [{"uuid": nvidia_uuid(number), "name": f"Stand-in {number}", **same} for number in range(gpus)]
    return f"""#!/usr/bin/env python3
import sys
asked = [word.partition("=")[2] for word in sys.argv if word.startswith("--query-gpu=")]
for device in {devices!r}:
    print(*(device[field] for field in (asked[0].split(",") if asked else device)), sep=", ")
"""
