"""Puts a fault of the loader in the user's terms: which library needs what, and what provides it."""

import posixpath
import re
from contextlib import suppress

from harness.binaries.loader import Binary, Fault
from harness.checks.native import libraries
from harness.checks.native.environment import Environment
from harness.model.report import Finding
from harness.model.units import listing
from harness.targets.channel import Unanswered
from harness.targets.queries import Locate

_TOOLCHAIN = ("GLIBC_", "GLIBCXX_", "CXXABI_", "GCC_", "GOMP_", "OMP_", "GFORTRAN_")
_CODES = {
    "missing": "elf.missing-library",
    "version": "elf.symbol-version",
    "stack": "elf.executable-stack",
    "machine": "elf.wrong-machine",
    "damaged": "elf.damaged",
}
LET_THE_DRIVER_IN = "let the driver in: NVIDIA_DRIVER_CAPABILITIES must have `compute` (or `video`, for codecs)"


def elsewhere(found: Environment, name: str) -> Binary | None:
    """A library of this name outside the environment and off the search path. The search is short, and may miss."""
    with suppress(Unanswered):
        files = found.process.files
        for binary in files.fetch(files.session.ask(Locate(name))):
            if binary.elf and binary.elf.machine == found.process.loader.machine and "/stubs/" not in binary.path:
                return binary
    return None


def route(found: Environment, fault: Fault) -> str:
    """From the file that was opened to what is wrong."""
    root, *rest = reversed(fault.chain)
    return " → ".join([found.library(root).shown, *(binary.name for binary in rest), *filter(None, [fault.name])])


def explain(found: Environment, fault: Fault) -> Finding:
    shown, binary = found.library(fault.chain[0]).shown, fault.chain[0]
    how = route(found, fault) if len(fault.chain) > 1 else ""
    machine = found.process.loader.machine
    if fault.kind == "missing":
        state, fix = _whereabouts(found, fault)
        says, expected = f"needs {fault.name}, which {state}", f"{fault.name} where the loader looks"
        how = f"{route(found, fault)}\nlooked in {_searched(found, fault)}"
    elif fault.kind == "version":
        says, expected, fix = _too_old(found, fault)
    elif fault.kind == "stack":
        version = ".".join(map(str, found.process.glibc))
        when = f"glibc {version} refuses" if found.process.refuses_executable_stack else "glibc refuses from 2.41 on"
        says, expected = f"asks for an executable stack, which {when}", "a library with no executable stack"
        fix = "lock a newer wheel, link it with -z noexecstack, or run patchelf --clear-execstack on it"
    elif fault.kind == "machine" and binary.elf:
        says, expected = f"is built for {binary.elf.machine}, but Python here is {machine}", f"a library for {machine}"
        fix = "build or install it for the image's platform: look for a --platform or --python-platform that differs"
    else:
        says, expected, fix = binary.damage or "is not a shared library", "a whole library", _fix(binary)
    return Finding(
        code=_CODES[fault.kind],
        subject=found.library(fault.chain[-1]).owner,
        summary=f"{shown} {says}",
        expected=expected,
        found=how or f"{binary.path} {says}",
        fix=fix,
    )


def _fix(binary: Binary) -> str:
    if binary.opens:
        return "the file is damaged: warm the cache anew, or copy the file again"
    if binary.real != binary.path and "dangling" in str(binary.damage):
        return "ship what it links to; a venv of symlinks needs its cache at the same path"
    return "let the image's user read it: COPY --chown, or chmod a+rX"


def _whereabouts(found: Environment, fault: Fault) -> tuple[str, str]:
    name, other, machine = fault.name, fault.other, found.process.loader.machine
    if libraries.is_host_driver(name):
        return "the host's driver did not put in the container", LET_THE_DRIVER_IN
    provider = libraries.provider_of(name)
    if other is None:
        return "is missing", provider or f"install {name} in the final stage, or put its folder on `library_path`"
    library = found.library(other)
    if other.elf is None:
        return f"is missing: {library.shown} {other.damage}", _fix(other)
    if other.elf.machine != machine:
        return f"is missing: {library.shown} is for {other.elf.machine}", provider or f"install it for {machine}"
    folder = posixpath.dirname(library.shown)
    if library.package and libraries.is_imported_first(name):
        fix = f"import {library.owner} first: `preload: [{library.shown.partition('/')[0]}]`"
    elif library.package:
        fix = f"add its folder to the job's LD_LIBRARY_PATH (here `library_path: {folder or '.'}`), or load it first"
        fix += f"; or, as {library.owner} is not meant to share it, {provider}" if "apt-get" in str(provider) else ""
    else:
        fix = f"list {folder} in /etc/ld.so.conf.d and run ldconfig, or add it to ENV LD_LIBRARY_PATH"
    return f"is in {folder or 'site-packages'} but off the loader's path", fix


def _searched(found: Environment, fault: Fault) -> str:
    site = package.site if (package := found.library(fault.chain[-1]).package) else ""
    folders = [posixpath.normpath(folder) for folder in found.process.loader.folders(fault.chain)]
    short = dict.fromkeys(folder.removeprefix(f"{site}/") if site else folder for folder in folders)
    paths = found.process.loader.candidates(fault.name, fault.chain)
    closed = [binary for binary in found.process.files.fetch(paths) if not binary.seen]
    unknown = f"; it may be at {closed[0].path}, which {closed[0].damage}" if closed else ""
    return ", ".join(filter(None, [listing(short, 4), "ld.so.cache and the system's folders"])) + unknown


def _too_old(found: Environment, fault: Fault) -> tuple[str, str, str]:
    def age(version: str) -> list[int]:
        return [int(number[:9]) for number in re.findall(r"[0-9]+", version)]

    wanted = max(fault.versions, key=age)
    series = wanted.rpartition("_")[0]
    defined = fault.other.elf.versions_defined if fault.other and fault.other.elf else frozenset()
    newest = max((version for version in defined if version.rpartition("_")[0] == series), key=age, default=None)
    place = found.library(fault.other).shown if fault.other else fault.name
    has = f"goes up to {newest}" if newest and age(newest) < age(wanted) else "does not have it"
    if wanted.startswith(_TOOLCHAIN):
        fix = "it was built on a newer system: use the same base image in the builder and the final stage"
    else:
        fix = f"ship the {fault.name} that it was built against, ahead of any other on the loader's path"
    return f"needs {wanted}, but {place} {has}", f"{fault.name} with {listing(fault.versions)}", fix
