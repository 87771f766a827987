"""The CUDA driver API. The driver compiles the kernel from PTX, so the image needs no toolkit."""

from __future__ import annotations

import glob
import os
from ctypes import byref, c_char, c_int, c_void_p

from .events import tell
from .library import KERNEL, Failure, Library

# An old version and an old target: every later driver compiles it for every later GPU.
PTX = b"""\
.version 6.0
.target sm_50
.address_size 64

.visible .entry scale(.param .u64 data, .param .u32 factor)
{
    .reg .u32 %block, %width, %thread, %i, %by, %word;
    .reg .u64 %base, %offset, %place;

    ld.param.u64 %base, [data];
    ld.param.u32 %by, [factor];
    cvta.to.global.u64 %base, %base;
    mov.u32 %block, %ctaid.x;
    mov.u32 %width, %ntid.x;
    mov.u32 %thread, %tid.x;
    mad.lo.u32 %i, %block, %width, %thread;
    mul.wide.u32 %offset, %i, 4;
    add.u64 %place, %base, %offset;
    ld.global.u32 %word, [%place];
    mad.lo.u32 %word, %word, %by, %i;
    st.global.u32 [%place], %word;
    ret;
}
"""
_SYMBOLS = {
    "init": "cuInit",
    "version": "cuDriverGetVersion",
    "count": "cuDeviceGetCount",
    "device": "cuDeviceGet",
    "name": "cuDeviceGetName",
    "memory": "cuDeviceTotalMem_v2",
    "attribute": "cuDeviceGetAttribute",
    "uuid": "cuDeviceGetUuid",
    "retain": "cuDevicePrimaryCtxRetain",
    "release": "cuDevicePrimaryCtxRelease_v2",
    "select": "cuCtxSetCurrent",
    "allocate": "cuMemAlloc_v2",
    "free": "cuMemFree_v2",
    "upload": "cuMemcpyHtoD_v2",
    "download": "cuMemcpyDtoH_v2",
    "load": "cuModuleLoadData",
    "unload": "cuModuleUnload",
    "function": "cuModuleGetFunction",
    "launch": "cuLaunchKernel",
    "synchronize": "cuCtxSynchronize",
}
_CAPABILITY = (75, 76)  # the attributes for its major and minor
# Where hosts put their driver. It is only looked for there: a job could not load it from off the path either.
_HOST_FOLDERS = ("/usr/local/nvidia/lib64", "/usr/lib64", "/usr/lib/*-linux-gnu", "/usr/lib/wsl/lib")


class Cuda:
    def __init__(self) -> None:
        os.environ["CUDA_CACHE_DISABLE"] = "1"  # leaves nothing in HOME, and proves the driver's compiler
        try:
            self._call = Library("libcuda.so", ["libcuda.so.1"], _SYMBOLS)
        except Failure:
            found = [path for folder in _HOST_FOLDERS for path in glob.glob(f"{folder}/libcuda.so.1")]
            tell(off_the_path=found[0] if found else None)
            raise
        tell(library=self._call.path, library_mount=_mount_of(self._call.path or "/"))
        self._call.require_symbols()

    def count(self) -> int:
        version = self._call.get("version", c_int).value
        tell(version=f"{version // 1000}.{version % 1000 // 10}")
        self._call("init", 0)
        return int(self._call.get("count", c_int).value)

    def describe(self, index: int) -> dict[str, object]:
        device = self._call.get("device", c_int, index).value
        major, minor = (self._call.get("attribute", c_int, part, device).value for part in _CAPABILITY)
        digits = self._call.get("uuid", c_char * 16, device).raw.hex()
        uuid = "-".join(["GPU", digits[:8], digits[8:12], digits[12:16], digits[16:20], digits[20:]])
        return {**self._call.describe(device), "architecture": f"sm_{major}{minor}", "uuid": uuid}

    def compute(self, index: int, words: tuple[int, ...], factor: int) -> list[int]:
        return self.launch(index, PTX, words, factor, KERNEL)

    def launch(self, index: int, code: bytes, words: tuple[int, ...], factor: int, name: bytes) -> list[int]:
        device, context = self._call.get("device", c_int, index), c_void_p()
        self._call("retain", byref(context), device)
        self._call("select", context)
        result = self._call.launch(code, words, factor, name)
        self._call("release", device)
        return result


def _mount_of(path: str) -> dict[str, str] | None:
    """A driver that the host put into a container is on a mount of its own."""
    try:
        with open("/proc/self/mountinfo", encoding="utf-8", errors="replace") as table:
            rows = [line.split() for line in table]
    except OSError:
        return None
    above = [row for row in rows if f"{path}/".startswith(row[4].replace("\\040", " ").rstrip("/") + "/")]
    if not above:
        return None
    row = max(reversed(above), key=lambda row: len(row[4]))
    return {"point": row[4], "source": row[3], "type": row[row.index("-") + 1]}
