"""The HIP runtime. AMD has no portable code like PTX, so the image's own hiprtc compiles the kernel."""

from __future__ import annotations

import ctypes
import glob
import os
import re
import sys
from ctypes import c_int

from .events import tell
from .library import Failure, Library

SOURCE = b"""\
extern "C" __global__ void scale(unsigned *data, unsigned factor) {
    unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    data[i] = data[i] * factor + i;
}
"""
_SYMBOLS = {
    "init": "hipInit",
    "version": "hipRuntimeGetVersion",
    "count": "hipGetDeviceCount",
    "name": "hipDeviceGetName",
    "memory": "hipDeviceTotalMem",
    "select": "hipSetDevice",
    "allocate": "hipMalloc",
    "free": "hipFree",
    "upload": "hipMemcpyHtoD",
    "download": "hipMemcpyDtoH",
    "load": "hipModuleLoadData",
    "unload": "hipModuleUnload",
    "function": "hipModuleGetFunction",
    "launch": "hipModuleLaunchKernel",
    "synchronize": "hipDeviceSynchronize",
}
COMPILER_SYMBOLS = {
    "create": "hiprtcCreateProgram",
    "compile": "hiprtcCompileProgram",
    "code size": "hiprtcGetCodeSize",
    "code": "hiprtcGetCode",
    "log size": "hiprtcGetProgramLogSize",
    "log": "hiprtcGetProgramLog",
}
_IN_WHEELS = ("_rocm_sdk_core/lib", "torch/lib")
_MAJORS = range(15, 4, -1)


class Hip:
    def __init__(self) -> None:
        # A wheel's own ROCm is the one that a job uses, whatever else the image has.
        wheels = [f"{glob.escape(site)}/{folder}" for site in sys.path if site for folder in _IN_WHEELS]
        symbols = dict(_SYMBOLS)
        self._call = Library("libamdhip64.so", _candidates("libamdhip64.so", wheels), symbols)
        tell(library=self._call.path)
        has_new_layout = hasattr(self._call.handle, "hipGetDevicePropertiesR0600")
        symbols["properties"] = "hipGetDevicePropertiesR0600" if has_new_layout else "hipGetDeviceProperties"
        self._call.require_symbols()
        self._code: dict[str, bytes] = {}

    def count(self) -> int:
        self._call("init", 0)
        version = self._call.get("version", c_int).value
        tell(version=f"{version // 10**7}.{version // 10**5 % 100}")
        return int(self._call.get("count", c_int).value)

    def describe(self, index: int) -> dict[str, object]:
        return {**self._call.describe(index), "architecture": self._target(index).partition(":")[0]}

    def compute(self, index: int, words: tuple[int, ...], factor: int) -> list[int]:
        self._call("select", index)
        target = self._target(index)
        if target not in self._code:
            self._code[target] = self._compile(target)
        return self._call.launch(self._code[target], words, factor)

    def launch(self, index: int, code: bytes, words: tuple[int, ...], factor: int, name: bytes) -> list[int]:
        self._call("select", index)
        return self._call.launch(code, words, factor, name)

    def _target(self, index: int) -> str:
        """Such as gfx942:sramecc+:xnack-. Its offset differs by release, but is always past the 256-byte name."""
        properties = self._call.get("properties", ctypes.c_char * 16384, index).raw
        found = re.search(rb"gfx[0-9a-f]{3,}[\w:+-]*", properties[256:])
        if not found:
            raise Failure("unknown target", "hipGetDeviceProperties")
        return found.group().decode()

    def _compile(self, target: str) -> bytes:
        beside = [glob.escape(os.path.dirname(self._call.path))] if self._call.path else []
        call = Library("libhiprtc.so", _candidates("libhiprtc.so", beside), COMPILER_SYMBOLS)
        call.require_symbols()
        return call.compile(SOURCE, f"--offload-arch={target}")


def _candidates(stem: str, first: list[str]) -> list[str]:
    def within(folders: list[str]) -> list[str]:
        return [path for folder in folders for path in sorted(glob.glob(f"{folder}/{stem}*"))]

    installed = [f"{glob.escape(os.environ.get('ROCM_PATH') or '/opt/rocm')}/lib", "/opt/rocm-*/lib"]
    return [*within(first), stem, *(f"{stem}.{major}" for major in _MAJORS), *within(installed)]
