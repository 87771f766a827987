"""Says why a module did not load, and what fixes it."""

import posixpath
import re
from collections.abc import Sequence

from harness.binaries.loader import Fault
from harness.checks.native import libraries
from harness.checks.native.explanation import LET_THE_DRIVER_IN
from harness.checks.python.imports import mismatch
from harness.model.errors import OutOfDisk, OutOfMemory, says_disk_is_full
from harness.model.report import Finding
from harness.model.units import format_duration, format_status, last_lines, listing, shortened
from harness.targets.answers import ImportResult

_REBUILD = "rebuild the extension against the locked versions of what it links to (torch, NumPy)"
_FOR_THE_OLDEST_CPU = "build it without -march=native, for the fleet's oldest CPU, such as -march=x86-64-v3"
_FIXES = (
    (r"CPU ISA level|optimizations.{0,200}machine doesn't support|AVX\S* instructions", _FOR_THE_OLDEST_CPU),
    (r"undefined symbol|ABI|binary incompatib|compiled using NumPy", _REBUILD),
    (r"version .(GLIBC|CXXABI)", "use the same base image in the builder and the final stage"),
    (r"getpwuid|No username set", "the uid has no passwd entry: add one with useradd, or set ENV USER=app"),
    (r"Permission denied: '/\.", "HOME is /: useradd --create-home, or set ENV HOME to a folder that can be written"),
    (r"executable stack", "clear the flag (patchelf --clear-execstack), or lock a newer wheel"),
    (
        r"PermissionError|Permission denied",
        "let the image's user read and write what the module needs: COPY --chown",
    ),
    (r"ModuleNotFoundError", "install the package that has it: lock it, or sync the extra that selects it"),
    (
        r"file too short|invalid ELF|wrong ELF",
        "the file is damaged, or for another machine: warm the cache anew",
    ),
)


def is_of_native_code(result: ImportResult) -> bool:
    """The loader or an ABI stopped it, and no check that the package's own Python makes."""
    is_mismatch = re.search(f"{mismatch.TELLING}|GLIBC|CXXABI", "\n".join(result.errors))
    return bool(result.missing_libraries or result.extension or is_mismatch) or result.outcome != "exception"


def lacks_only_the_driver(result: ImportResult) -> bool:
    return bool(result.missing_libraries) and all(map(libraries.is_host_driver, result.missing_libraries))


def blame_the_runner(result: ImportResult) -> None:
    who = f"the import of {result.name}"
    if result.out_of_memory or any(error.startswith("MemoryError") for error in result.errors):
        raise OutOfMemory(who)
    if any(map(says_disk_is_full, result.errors)):
        raise OutOfDisk(who, last_lines(result.traceback))


def problem(result: ImportResult, timeout: float, has_gpu: bool, causes: Sequence[tuple[Fault, Finding]]) -> Finding:
    """`causes` are the loader's faults that lie behind it, where they could be found."""
    says, fix = _cause(result, timeout, has_gpu)
    found = traceback_of(result)
    if causes:
        (first, cause), *_ = causes
        says = f"cannot load: {cause.summary}"
        if first.kind == "missing":
            names = [fault.name for fault, _ in causes if fault.chain[0] is first.chain[0] and fault.kind == "missing"]
            says = f"cannot find the shared library {listing(names)}, which {first.chain[0].name} needs"
        fix = "; ".join(dict.fromkeys(str(cause.fix) for _, cause in causes))
        found = "\n".join([*(cause.summary for _, cause in causes[:6]), found])
    if result.outcome == "namespace":
        found = f"{result.file} has no __init__.py; it holds {listing(result.inside) or 'nothing'}"
        if "__init__.py" in result.inside:
            found = f"{result.file}/__init__.py is a dangling link"
    code = (
        "imports.missing-library"
        if result.missing_libraries
        else "imports.missing-module"
        if result.absent
        else "imports.failed"
    )
    return Finding(
        code=code,
        subject=result.name,
        summary=f"{result.name} {says}",
        expected=f"{result.name} loads",
        found=found or says,
        fix=fix,
    )


def crash_at_exit(result: ImportResult) -> Finding:
    ending = format_status(result.status or 0)
    return Finding(
        code="imports.crash-at-exit",
        subject="the interpreter",
        summary=f"every import ended, but then the interpreter ended with {ending}",
        expected="exit 0",
        found=traceback_of(result) or ending,
        fix="import the modules one by one to find whose clean-up fails; a job would end the same way",
    )


def hang_at_exit(loaded: str) -> Finding:
    return Finding(
        code="imports.hang-at-exit",
        subject="the interpreter",
        severity="warning",
        summary=f"{loaded}, but the interpreter hangs as it exits",
        fix="a module has started a thread that is no daemon: a job would not end either",
    )


def traceback_of(result: ImportResult) -> str:
    """Without the frames of the import machinery and of our importer."""
    lines = result.traceback.partition("\nExtension modules:")[0].splitlines()
    return last_lines("\n".join(line for line in lines if not line.lstrip().startswith('File "<')), 8)


def _cause(result: ImportResult, timeout: float, has_gpu: bool) -> tuple[str, str]:
    if result.outcome == "namespace":
        fix = "name a module inside it; if it should have code, its files are gone: a venv of symlinks needs its cache"
        return "is an empty namespace package: importing it loads nothing", fix
    if result.outcome == "hang":
        fix = "see where it waits, above (there is no network by default); if it is only slow, raise `timeout`"
        return f"hangs: the import timed out after {format_duration(timeout)}", fix
    if result.outcome == "crash":
        signal = format_status(result.status or 0)
        if signal == "SIGILL":
            return "crashed with SIGILL", f"it uses instructions that this CPU lacks: {_FOR_THE_OLDEST_CPU}"
        return f"crashed with {signal}", _REBUILD
    if result.outcome == "exit":
        how = result.errors[0] if result.errors else format_status(result.status or 0)
        return (
            f"exits the process as it is imported ({how})",
            "put its program behind `if __name__ == '__main__'`",
        )
    if result.missing_libraries:
        return _missing_libraries(result, has_gpu)
    text = "\n".join(result.errors)
    if re.search(r"(?i)cuda_home|\bnvcc\b", f"{text}\n{last_lines(result.traceback, 4)}"):
        fix = "build the final stage on a CUDA devel image, or install cuda-nvcc and set ENV CUDA_HOME"
        return f"looks for the CUDA toolkit, and raised {headline(result)}", fix
    fix = next((fix for pattern, fix in _FIXES if re.search(pattern, text)), "fix what the traceback names")
    return f"raised {headline(result)}", fix


def headline(result: ImportResult) -> str:
    return (
        shortened(result.errors[0].partition("\n")[0].removesuffix(": "))
        if result.errors
        else format_status(result.status or 0)
    )


def _missing_libraries(result: ImportResult, has_gpu: bool) -> tuple[str, str]:
    needed = [name for name in result.missing_libraries if has_gpu or not libraries.is_host_driver(name)]

    def fix(name: str) -> str:
        if libraries.is_host_driver(name):
            return LET_THE_DRIVER_IN
        return libraries.provider_of(name) or f"install {name} in the final stage, or put its folder on `library_path`"

    by = f", which {posixpath.basename(result.extension)} needs" if result.extension else ""
    return f"cannot find the shared library {listing(needed)}{by}", "; ".join(dict.fromkeys(map(fix, needed)))
