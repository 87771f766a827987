"""The CUDA toolkit that an image has outside its Python environments."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass

from harness.binaries import elf
from harness.checks.gpu.stack import ngc, versions
from harness.checks.gpu.stack.queries import Libraries
from harness.checks.gpu.stack.versions import Version
from harness.checks.native.files import NativeFiles

_HOME = "/usr/local/cuda"
_NOTE = ".note.cuda.fwd_compatibility"


@dataclass(frozen=True)
class Compat:
    """A newer driver library, which runs on some older kernel modules."""

    path: str
    driver: Version
    branches: tuple[int, ...]  # of the host's driver; empty if it does not say

    def serves(self, host: Version, floor: str) -> bool:
        is_new_enough = not self.driver or not versions.is_older(self.driver, floor)
        return is_new_enough and (not self.branches or host[0] in self.branches)


def version(files: NativeFiles, env: Mapping[str, str]) -> Version:
    runtimes = files.session.ask(Libraries((f"{_HOME}/lib64",), ("libcudart.so.*",), timeout=files.time_left))
    by_file = [versions.parse(library.real.rpartition(".so.")[2]) for library in runtimes]
    return (versions.parse(env.get("CUDA_VERSION", "")) or max(by_file, default=()))[:2]


def compat(files: NativeFiles, env: Mapping[str, str]) -> Compat | None:
    folders = (*filter(None, [ngc.folder(env)]), f"{_HOME}/compat", f"{_HOME}/compat/lib.real", f"{_HOME}-*/compat")
    found = files.session.ask(Libraries(folders, ("libcuda.so.*",), timeout=files.time_left))
    if not found:
        return None
    library = found[0]
    number = versions.parse(library.real.rpartition(".so.")[2])
    branches = files.parse({library.real: library.size}, _branches)[library.real]
    return Compat(library.real, number if len(number) > 1 else (), branches)


def _branches(path: str, read: elf.Read, size: int) -> tuple[int, ...]:
    try:
        offset, length = elf.sections(read, size).get(_NOTE, (0, 0))
        listed = re.search(rb'"driver"\s*:\s*(\[[\d,\s]*\])', read(offset, min(length, 4096)), re.IGNORECASE)
        return tuple(json.loads(listed[1])) if listed else ()
    except ValueError:
        return ()
