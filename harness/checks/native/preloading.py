"""Weighs whether a library that the loader would not find is already in the process when it is needed."""

import re
from collections.abc import Iterable
from enum import IntEnum
from functools import cached_property

from harness.checks.native import libraries
from harness.checks.native.environment import Environment, Library
from harness.checks.native.queries import Habits, HabitsOf, Package
from harness.checks.native.resolution import Resolved, resolve

_ROCM_SDK = "_rocm_sdk_"  # how the folders of its wheels start


class Preloaded(IntEnum):
    NO = 0
    PERHAPS = 1
    YES = 2


def _stem(soname: str) -> str:
    """As code would write it: cublas for libcublas.so.12. One that is too short would be found anywhere."""
    stem = re.sub(r"^lib|\.so.*", "", soname)
    return stem if len(stem) > 3 else soname.partition(".")[0]


class Preloading:
    def __init__(self, found: Environment, names: Iterable[str]) -> None:
        """`names` are all that will be asked about, so that a package's code is read at most once."""
        self._found = found
        self._words = tuple(sorted(set(map(_stem, names))))
        self._habits: dict[str, Habits] = {}
        self._by_rocm_sdk: dict[str, set[str]] = {}

    def weigh(self, root: Resolved, name: str, provider: Library) -> Preloaded:
        package = root.library.package
        if libraries.is_imported_first(name):
            return Preloaded.YES
        hosts = [
            host for host in self._extensions if host.library is not root.library and provider.binary.real in host.files
        ]
        unaided = [host for host in hosts if all(loan.name != name for loan in host.loans)]
        siblings = [host for host in unaided if host.library.package is package]
        # A plugin is opened by its package's other libraries, and a library by whatever links it.
        is_its_own = siblings or (unaided and provider.package is package)
        if not root.library.is_extension and (is_its_own or any(root.library.binary.real in h.files for h in unaided)):
            return Preloaded.YES
        linked = [self._found.library(loan.other) for loan in root.loans if loan.other]
        first = {library.owner for library in linked if libraries.is_imported_first(library.binary.name)}
        if any(host.library.owner in first - {root.library.owner} for host in hosts):
            return Preloaded.YES
        if package is None or libraries.preloads_on_request(package.name):
            return Preloaded.NO
        habits = self._habits_of(package)
        imported = [p for p in (provider.package, *(host.library.package for host in hosts)) if p and p is not package]
        imported = [other for other in imported if habits.imports & {top.removesuffix(".py") for top in other.tops}]
        if provider.shown.startswith(_ROCM_SDK) and any(
            provider.binary.real in self._loaded_by_rocm_sdk(each) for each in self._with_imported(package)
        ):
            return Preloaded.YES
        is_in_reach = provider.package is package or provider.owner not in self._with_extensions
        if (is_in_reach and _stem(name) in habits.names) or any(host.library.package in imported for host in hosts):
            return Preloaded.YES
        if provider.package in imported and provider.package and self._habits_of(provider.package).opens_libraries:
            return Preloaded.YES
        # Code that opens libraries without naming this one may open a whole folder of them.
        return Preloaded.PERHAPS if siblings or (habits.opens_libraries and is_in_reach) else Preloaded.NO

    def is_named(self, root: Resolved, name: str) -> bool:
        """Whether the package's own code speaks of this library where it opens libraries."""
        package = root.library.package
        if package is None or libraries.preloads_on_request(package.name):
            return False
        return _stem(name) in self._habits_of(package).names

    def _with_imported(self, package: Package) -> list[Package]:
        imports = self._habits_of(package).imports
        return [package, *(other for other in self._found.packages if other.files and imports & set(other.tops))]

    def _loaded_by_rocm_sdk(self, package: Package) -> set[str]:
        """TheRock's wheels are off the loader's path. A package asks rocm_sdk for them by short names, like miopen."""
        if package.name not in self._by_rocm_sdk:
            if asked := self._habits_of(package).of_rocm_sdk:
                added = self._found.process.interpreter.env.get("ROCM_SDK_PRELOAD_LIBRARIES", "")
                asked |= {name.strip() for name in re.split("[,;]", added)}
            own = (library for library in self._found.libraries if library.shown.startswith(_ROCM_SDK))
            named = (library for library in own if _stem(library.binary.name).lower() in asked)
            self._by_rocm_sdk[package.name] = {file for each in named for file in resolve(self._found, each).files}
        return self._by_rocm_sdk[package.name]

    @cached_property
    def _extensions(self) -> list[Resolved]:
        return [resolve(self._found, library) for library in self._found.libraries if library.is_extension]

    @cached_property
    def _with_extensions(self) -> set[str]:
        return {host.library.owner for host in self._extensions}

    def _habits_of(self, package: Package) -> Habits:
        if package.name not in self._habits:
            files = self._found.process.files
            query = HabitsOf(package.site, package.tops, self._words, timeout=files.time_left)
            self._habits[package.name] = files.session.ask(query)
        return self._habits[package.name]
