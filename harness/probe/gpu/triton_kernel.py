"""Compiles the kernel with Triton, and has Triton build the C modules that launch it."""

from __future__ import annotations

import glob
import os
import re
import sys
from importlib import import_module
from importlib.machinery import ExtensionFileLoader
from types import SimpleNamespace

from .events import tell
from .hip import Hip
from .library import KERNEL, Failure

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

_SOURCE = """\
import triton
import triton.language as tl


@triton.jit
def scale(data, factor):
    i = tl.program_id(0) * 256 + tl.arange(0, 256)
    tl.store(data + i, tl.load(data + i) * factor + i)
"""
_TYPES = {"data": "*i32", "factor": "i32"}


class _Built(BaseException):
    pass


def build(folder: str, arch: str, launcher: bool, has_driver: bool) -> tuple[bytes, bytes]:
    """The device code, and the kernel's name in it."""
    os.environ["TRITON_CACHE_DIR"] = folder
    triton = import_module("triton")
    tell(stage="kernel")
    tell(version=str(triton.__version__))
    with open(f"{folder}/harness_kernel.py", "w", encoding="utf-8") as file:  # Triton reads a kernel's source
        file.write(_SOURCE)
    sys.path.append(folder)
    kernel = import_module("harness_kernel").scale
    (_version_2 if triton.__version__.startswith("2.") else _version_3)(triton, kernel, arch, launcher, has_driver)
    if launcher and not _made("*.so"):
        raise LookupError("Triton's cache holds no launcher")
    code = _made("*.cubin") or _made("*.hsaco")
    if not code.startswith(b"\x7fELF"):
        raise LookupError("Triton's cache holds no device code")
    entry = re.search(rb"\.entry (\w+)", _made("*.ptx"))
    return code, entry.group(1) if entry else KERNEL


def _version_3(triton: Any, kernel: Any, arch: str, launcher: bool, has_driver: bool) -> None:
    is_cuda = arch.startswith("sm_")
    width = 64 if arch.startswith("gfx9") else 32
    target = ("cuda", _capability(arch)) if is_cuda else ("hip", arch.partition(":")[0])
    source = triton.compiler.ASTSource(kernel, dict(_TYPES))
    gpu = import_module("triton.backends.compiler").GPUTarget(*target, width)
    compiled = triton.compile(source, target=gpu, options={"num_warps": 256 // width})
    if not launcher:
        return
    tell(stage="launcher")
    driver = import_module(f"triton.backends.{'nvidia' if is_cuda else 'amd'}.driver")
    if is_cuda and not has_driver:
        _link_without_the_driver(driver)
    elif not is_cuda:
        try:  # noqa: SIM105
            Hip()  # as torch would have: Triton takes the runtime that is loaded
        except Failure:
            pass
    _up_to_the_driver(driver.CudaUtils if is_cuda else driver.HIPUtils, has_driver)
    if hasattr(driver, "make_launcher"):  # later releases launch every kernel through that one module
        own = driver.CudaLauncher if is_cuda else driver.HIPLauncher
        _up_to_the_driver(lambda: own(source, compiled.metadata), has_driver)


def _version_2(triton: Any, kernel: Any, arch: str, launcher: bool, has_driver: bool) -> None:
    """It builds the launcher with every kernel."""
    if not arch.startswith("sm_"):
        raise NotImplementedError("Triton 2 compiles for an AMD GPU only if it has one")
    # All that it asks of torch is whether this is ROCm, and importing that takes seconds.
    sys.modules.setdefault("torch", SimpleNamespace(version=SimpleNamespace(hip=None)))  # type: ignore[arg-type]
    if not has_driver:
        _link_without_the_driver(import_module("triton.common.build"))
    types, capability = ",".join(_TYPES.values()), _capability(arch)
    if hasattr(triton.compiler, "ASTSource"):
        source, keys = triton.compiler.ASTSource(kernel, types), {"options": {"num_warps": 8}}
        _up_to_the_driver(lambda: triton.compile(source, ("cuda", capability), **keys), has_driver)
    else:
        _up_to_the_driver(lambda: triton.compile(kernel, signature=types, cc=capability, num_warps=8), has_driver)


def _capability(arch: str) -> int:
    return int(arch[3:].rstrip("af"))


def _link_without_the_driver(module: Any) -> None:
    """Triton still searches in its own way. Last comes an empty linker script under each of the driver's names."""
    folder, search = os.environ["TRITON_CACHE_DIR"], module.libcuda_dirs
    for name in ("libcuda.so", "libcuda.so.1"):
        with open(f"{folder}/{name}", "w", encoding="utf-8") as script:
            script.write("/* The host brings the driver. */\n")

    def folders() -> list[str]:
        try:
            return [*search(), folder]
        except AssertionError:
            return [folder]

    module.libcuda_dirs = folders


def _up_to_the_driver(make: Callable[[], object], has_driver: bool) -> None:
    """Triton imports a module as soon as it has built it. With no GPU that fails, and on ROCm it may crash."""
    create = ExtensionFileLoader.create_module

    def stop(loader: ExtensionFileLoader, spec: Any) -> Any:
        if not has_driver and loader.path.startswith(os.environ["TRITON_CACHE_DIR"]):
            raise _Built
        return create(loader, spec)

    ExtensionFileLoader.create_module = stop  # type: ignore[assignment, method-assign]
    try:  # noqa: SIM105
        make()
    except _Built:
        pass


def _made(pattern: str) -> bytes:
    for path in glob.glob(f"{glob.escape(os.environ['TRITON_CACHE_DIR'])}/*/{pattern}"):
        with open(path, "rb") as file:
            return file.read()
    return b""
