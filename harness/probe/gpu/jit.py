"""The program that compiles one kernel with one compiler for one architecture, and runs it if given numbers."""

from __future__ import annotations

import os

from . import rtc, torch_extension, triton_kernel
from .cuda import Cuda
from .events import tell
from .hip import Hip
from .library import KERNEL, Failure


def main(
    compiler: str, path: str, accelerator: str, arch: str | None, launcher: bool, words: tuple[int, ...], factor: int
) -> None:
    """`path` is the compiler's library, or else a folder to build in. With no `arch`, it is for the first GPU."""
    try:
        device = None
        if arch is None:
            tell(stage="device")
            device = Cuda() if accelerator == "cuda" else Hip()
            device.count()
            arch = str(device.describe(0)["architecture"])
        tell(arch=arch, stage="load")
        if compiler == "torch-extension":
            torch_extension.build(_enter(path), arch, launcher, words, factor)
            return
        if compiler == "triton":
            code, name = triton_kernel.build(_enter(path), arch, launcher, has_driver=device is not None)
        else:
            code, name = rtc.build(path, arch), KERNEL
        tell(size=len(code))
        if device:
            tell(stage="run")
            tell(values=device.launch(0, code, words, factor, name))
    except Failure as failure:
        tell(failure=failure.facts)


def _enter(scratch: str) -> str:
    """A new folder, so that nothing that was compiled earlier can pass for the result."""
    folder = os.path.join(scratch, os.urandom(4).hex())
    os.mkdir(folder)
    return folder
