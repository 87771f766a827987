"""Compiles the kernel with NVRTC or hiprtc."""

from __future__ import annotations

import ctypes
import glob
import os

from .events import tell
from .hip import COMPILER_SYMBOLS, SOURCE
from .library import Library

# A compiler opens these by name, and its users see to it that those in its own folder are found.
_COMPANIONS = ("libnvrtc-builtins*.so*", "libhiprtc-builtins.so*", "libamd_comgr.so*")


def build(path: str, arch: str) -> bytes:
    is_cuda = arch.startswith("sm_")
    for pattern in _COMPANIONS[:1] if is_cuda else _COMPANIONS[1:]:
        for companion in glob.glob(os.path.join(glob.escape(os.path.dirname(path)), pattern)):
            try:  # noqa: SIM105
                ctypes.CDLL(companion)
            except OSError:
                pass
    symbols = {**COMPILER_SYMBOLS, "version": "hiprtcVersion"}
    call = Library(os.path.basename(path), [path], symbols)
    if is_cuda:
        form = "CUBIN" if hasattr(call.handle, "nvrtcGetCUBIN") else "PTX"  # before CUDA 11.1
        symbols.update({role: name.replace("hip", "nv").replace("Code", form) for role, name in symbols.items()})
        option = f"--gpu-architecture={arch if form == 'CUBIN' else arch.replace('sm', 'compute')}"
    else:
        option = f"--offload-arch={arch}"
    call.require_symbols()
    if is_cuda:  # hiprtc's number is not ROCm's
        minor = ctypes.c_int()
        tell(version=f"{call.get('version', ctypes.c_int, ctypes.byref(minor)).value}.{minor.value}")
    tell(stage="kernel")
    return call.compile(SOURCE, option)
