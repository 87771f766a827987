"""For an import that the loader stopped: the fault behind it, as the `elf` check would tell it."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from harness.binaries.loader import Fault
from harness.checks.code import Runtime
from harness.checks.native import explanation, libraries
from harness.checks.native.environment import Environment, Library
from harness.checks.native.selection import survey
from harness.model.errors import HarnessError
from harness.model.report import Finding
from harness.targets.answers import ImportResult
from harness.targets.channel import ChannelLost

# What the loader says for each kind of fault. It takes a file for another machine to be absent.
_SYMPTOMS = {
    "missing": "cannot open shared object file|wrong ELF class",
    "machine": "cannot open shared object file|wrong ELF class|ELF file|No module named|cannot import name",
    "version": r"version \S+ not found",
    "stack": "executable stack",
    "damaged": "file too short|invalid ELF|cannot read file data|cannot open shared object file",
}
_SECONDS = 60


def causes(
    runtime: Runtime, broken: Sequence[ImportResult], has_gpu: bool
) -> Mapping[str, Sequence[tuple[Fault, Finding]]]:
    """By module. This only adds to a failure, so what it cannot find out, it leaves out."""
    suspects = [result for result in broken if re.search("|".join(_SYMPTOMS.values()), "\n".join(result.errors))]
    try:
        if not suspects or not (found := survey(runtime, _SECONDS)).process.glibc:
            return {}
        return {
            result.name: [(fault, explanation.explain(found, fault)) for fault in _faults(found, result, has_gpu)]
            for result in suspects
        }
    except ChannelLost:
        raise
    except HarnessError:
        return {}


def _faults(found: Environment, result: ImportResult, has_gpu: bool) -> Iterator[Fault]:
    said = "\n".join(result.errors)
    for library in _opened(found, result, said):
        faults = {
            (fault.kind, fault.name or fault.chain[0].path): fault
            for fault in reversed(found.process.loader.load(library.binary).faults)
            if re.search(_SYMPTOMS[fault.kind], said)
            if fault.kind != "missing" or fault.name in result.missing_libraries or fault.name in said
            if has_gpu or not libraries.is_host_driver(fault.name)
        }
        for fault in reversed(faults.values()):
            if fault.kind == "missing" and not fault.other:
                near = next((provider.binary for provider in found.providers(fault.name, library)), None)
                fault = replace(fault, other=near or explanation.elsewhere(found, fault.name))
            yield fault
        if faults:
            return


def _opened(found: Environment, result: ImportResult, said: str) -> Iterator[Library]:
    """Python names the extension module that failed. What ctypes opened must be guessed within the package."""
    if result.extension and (binary := found.process.files.look(result.extension)):
        yield found.library(binary)
        return
    top = result.name.partition(".")[0]
    for library in found.libraries:
        if library.package and top in {name.removesuffix(".py") for name in library.package.tops} | {library.owner}:
            needed = library.binary.elf.needed if library.binary.elf else ()
            if library.for_another_python:
                if re.search(rf"['.]{re.escape(library.binary.name.partition('.')[0])}'", said):
                    yield library
            elif library.binary.name in said or any(name in result.missing_libraries for name in needed):
                yield library
