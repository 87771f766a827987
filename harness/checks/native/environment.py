"""The native libraries of a Python environment, and what each is to its package."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

from harness.binaries.loader import Binary
from harness.checks.native import libraries
from harness.checks.native.files import module_of
from harness.checks.native.process import Process
from harness.checks.native.queries import Inventory, Package

_TAGGED = re.compile(r"\.(cpython|pypy)[^.]*\.so$")


@dataclass(frozen=True, eq=False)
class Library:
    binary: Binary
    shown: str  # relative to its site, or absolute if it is in none
    package: Package | None = None
    is_extension: bool = False
    for_another_python: bool = False
    family: str | None = None  # if the package ships other builds of it
    is_tagged: bool = False  # named like an extension module of this Python, as torch's operator libraries are

    @property
    def owner(self) -> str:
        return self.package.name if self.package else posixpath.dirname(self.shown)


@dataclass(frozen=True)
class Environment:
    process: Process
    packages: tuple[Package, ...]
    libraries: tuple[Library, ...]
    absent: Mapping[str, Package]  # in a RECORD, but not there
    unreadable: tuple[str, ...]

    @cached_property
    def _by_binary(self) -> dict[Binary, Library]:
        return {library.binary: library for library in self.libraries}

    @cached_property
    def _by_name(self) -> dict[str, list[Library]]:
        found: dict[str, list[Library]] = {}
        for library in self.libraries:
            elf = library.binary.elf
            if elf and elf.is_library and elf.machine == self.process.loader.machine:
                for name in {library.binary.name, elf.soname or library.binary.name}:
                    found.setdefault(name, []).append(library)
        return found

    def library(self, binary: Binary) -> Library:
        return self._by_binary.get(binary) or Library(binary, binary.path)

    def providers(self, name: str, near: Library) -> list[Library]:
        """The libraries that would serve for this name if they were loaded first, the likeliest first."""

        def distance(other: Library) -> tuple[bool, int]:
            return other.package is not near.package, -len(posixpath.commonprefix([other.shown, near.shown]))

        return [] if libraries.is_host_driver(name) else sorted(self._by_name.get(name, ()), key=distance)


def survey(process: Process) -> Environment:
    files = process.files
    found = files.session.ask(Inventory(process.interpreter.sites, timeout=files.time_left))
    paths = [(posixpath.normpath(f"{p.site}/{file}"), file, p) for p in found.packages for file in p.files]
    process.warm(files.fetch(path for path, _, _ in paths))
    present: dict[Binary, Library] = {}
    absent = {}
    for path, file, package in paths:
        if (binary := files.look(path)) is None:
            absent[file] = package
        elif binary not in present:
            present[binary] = _classified(binary, path if file.startswith("..") else file, package, process)
    kept = list(_worth_judging(list(present.values())))
    return Environment(process, found.packages, tuple(_in_families(kept)), absent, found.unreadable)


def _classified(binary: Binary, shown: str, package: Package, process: Process) -> Library:
    can_be_imported = all(part.isidentifier() for part in [*shown.split("/")[:-1], module_of(shown)])
    is_bare = binary.name == f"{module_of(shown)}.so"
    is_named = is_bare or binary.name.endswith(tuple(s for s in process.interpreter.suffixes if s != ".so"))
    is_module = is_named and (binary.elf.has_symbol if binary.elf else not (is_bare and binary.name.startswith("lib")))
    if can_be_imported and not is_named and _TAGGED.search(binary.name):
        is_foreign = binary.elf is not None and binary.elf.machine != process.loader.machine
        return Library(binary, shown, package, is_extension=is_foreign, for_another_python=True)
    is_extension = (can_be_imported and is_module) or libraries.is_essential(shown)
    return Library(binary, shown, package, is_extension, is_tagged=can_be_imported and is_named and not is_bare)


def _worth_judging(found: Sequence[Library]) -> Iterator[Library]:
    def module(library: Library) -> tuple[str, str]:
        return posixpath.dirname(library.binary.path), module_of(library.shown)

    usable = {module(library) for library in found if library.is_extension and not library.for_another_python}
    for library in found:
        binary = library.binary
        is_linker_script = binary.opens and not binary.elf and not library.is_extension and 0 < binary.size < 1024
        is_spare = library.for_another_python and module(library) in usable
        if not (is_linker_script or is_spare or (binary.elf and binary.elf.machine.is_gpu)):
            yield library


def _in_families(found: Sequence[Library]) -> Iterator[Library]:
    families = [(library.owner, libraries.family_of(library.shown)) for library in found]
    sizes = Counter(families)
    for library, family in zip(found, families, strict=True):
        yield replace(library, family=family[1]) if sizes[family] > 1 else library
