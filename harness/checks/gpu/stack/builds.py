"""Tells from names, versions and torch's version file what each package was built for."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from harness.checks.gpu.stack import versions
from harness.checks.gpu.stack.queries import Metadata
from harness.checks.gpu.stack.tables import BuiltFor, PackageRow, tables
from harness.checks.gpu.stack.versions import Version

# PyPI forbids local versions, so there only these files tell a CUDA build from a CPU one.
VERSION_FILES = {"torch": "torch/version.py"}


@dataclass(frozen=True)
class Package:
    name: str
    version: str
    build: BuiltFor | None = None
    framework: str | None = None
    cuda: Version = ()  # the major, and the minor too where the package brings that toolkit's code
    says_nothing_alone: bool = False

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


def _row(name: str) -> tuple[PackageRow, re.Match[str]] | None:
    return next(((row, match) for row in tables().packages if (match := re.fullmatch(row.name, name))), None)


def has_a_framework(names: Iterable[str]) -> bool:
    return any(found[0].framework for found in map(_row, names) if found)


def is_for_any_machine(name: str) -> bool:
    """Whichever vendor its name speaks of."""
    return bool((found := _row(name)) and not found[0].build and not found[0].framework)


def is_a_gpu_build(name: str) -> bool:
    """Its name says that it is there to compute on a GPU, unlike a library that another package brought."""
    row = found[0] if (found := _row(name)) else None
    return bool(row and row.framework and row.build in ("cuda", "rocm")) or bool(re.search(r"-(gpu|cuda|rocm)$", name))


def by_names(names: Iterable[str]) -> list[Package]:
    return [_package(name, "", "") for name in sorted(names)]


def rivals(names: Iterable[str], others: Iterable[str]) -> bool:
    """Whether two sets of packages hold different builds of one framework."""
    ours, theirs = by_names(names), by_names(others)
    return any(
        a.framework and a.framework == b.framework and (a.build, a.cuda) != (b.build, b.cuda)
        for a in ours
        for b in theirs
    )


def packages(metadata: Metadata) -> list[Package]:
    """Those that are known to be built for something."""
    found = {
        name: _package(name, version, metadata.texts.get(VERSION_FILES.get(name, ""), ""))
        for name, version in sorted(metadata.versions.items())
    }
    for package in of_conda(metadata.conda):
        wheel = found.get(package.name)
        # Conda gives every build of a framework the same name, which on PyPI is the CPU's.
        found[package.name] = replace(wheel, build=package.build, cuda=wheel.cuda or package.cuda) if wheel else package
    return [package for package in found.values() if package.build]


def of_conda(installed: Mapping[str, tuple[str, str]]) -> list[Package]:
    """Conda's packages for a GPU, by their names or their build strings."""
    found = []
    for name, (version, build) in sorted(installed.items()):
        row = next((row for row in tables().conda if re.fullmatch(row.name, name)), None)
        if row:
            cuda = versions.parse(version)[:2] if row.versioned else ()
            found.append(Package(name, version, row.build, row.framework, cuda, row.says_nothing_alone))
        elif marked := re.search(r"(?<![a-z])(?:cuda_?(1\d)?|(rocm))", build):
            found.append(Package(name, version, "rocm" if marked[2] else "cuda", cuda=versions.parse(marked[1] or "")))
    return found


def _package(name: str, version: str, version_file: str) -> Package:
    package = Package(name, version)
    if found := _row(name):
        row, match = found
        cuda = versions.parse(match.groupdict().get("major") or "")
        own = versions.parse(version)
        if row.versioned and own >= (11,) and cuda in ((), own[:1]):
            cuda = own[: 2 if row.versioned == "toolkit" else 1]
        package = Package(name, version, row.build, row.framework, cuda, row.says_nothing_alone)
    return _by_version_file(package, version_file) or _by_local_version(package) or package


def _by_version_file(package: Package, text: str) -> Package | None:
    said = dict(re.findall(r"^(cuda|hip)\b[^=\n]{0,40}= *['\"]?([\w.]+)", text, re.MULTILINE))
    if versions.parse(said.get("hip", "")):
        return replace(package, build="rocm")
    if cuda := versions.parse(said.get("cuda", "")):
        return replace(package, build="cuda", cuda=cuda[:2])
    return replace(package, build="cpu") if said.get("cuda") == "None" else None


def _by_local_version(package: Package) -> Package | None:
    local = package.version.partition("+")[2]
    if match := re.search(r"(?<![a-z])cu(?:da)?(1\d)(\d?)", local):
        return replace(package, build="cuda", cuda=tuple(int(part) for part in match.groups() if part))
    if "rocm" in local:
        return replace(package, build="rocm", cuda=())
    return replace(package, build="cpu", cuda=()) if local.startswith("cpu") else None
