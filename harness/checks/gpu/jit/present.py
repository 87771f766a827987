"""Finds the run-time compilers of an environment. Nothing is imported."""

import glob
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal

from harness.checks.code import Runtime
from harness.checks.gpu.compute.exercise import Vendor
from harness.checks.gpu.stack import builds
from harness.checks.gpu.stack.queries import Libraries, Metadata, Wheels
from harness.targets.protocol import Session
from harness.targets.queries import Which

Name = Literal["triton", "nvrtc", "hiprtc", "torch-extension"]

VENDORS: dict[Name, Vendor] = {"nvrtc": "cuda", "hiprtc": "rocm"}  # the others may compile for either
_PACKAGES: dict[Name, str] = {
    "triton": r"(pytorch-)?triton(-rocm)?",
    "nvrtc": r"nvidia-cuda-nvrtc(-cu\d+)?",
    "hiprtc": r"rocm-sdk-core",
}
# An old torch carries NVRTC with a hash in its name.
_LIBRARIES: dict[Name, tuple[str, ...]] = {
    "nvrtc": ("libnvrtc.so.*", "libnvrtc-[0-9a-f][0-9a-f]*.so.*"),
    "hiprtc": ("libhiprtc.so*",),
}
IN_WHEELS = ("nvidia/*/lib", "torch/lib", "_rocm_sdk_core/lib")
_HOMES = ("CUDA_HOME", "CUDA_PATH", "ROCM_PATH", "ROCM_HOME")
_USUAL_HOMES = ("/usr/local/cuda", "/opt/rocm", "/usr")
_MOST = 4  # releases of one library


@dataclass(frozen=True)
class Compiler:
    name: Name
    library: str | None = None
    built_for: str | None = None  # a vendor, or the CPU; None if it is for either vendor
    has_its_tools: bool = True  # torch alone is no sign that anyone builds extensions


@dataclass(frozen=True)
class Present:
    compilers: tuple[Compiler, ...]
    metadata: Metadata
    prefix: str


def by_packages(names: Iterable[str]) -> set[Name]:
    return {compiler for name in names for compiler, pattern in _PACKAGES.items() if re.fullmatch(pattern, name)}


def find(runtime: Runtime) -> Present:
    session, layout, env = runtime.session, runtime.layout(), runtime.environment
    metadata = session.ask(Wheels(layout.sites, tuple(builds.VERSION_FILES.values()), layout.prefix, False))
    own = [f"{glob.escape(site)}/{folder}" for site in layout.sites for folder in IN_WHEELS]
    found = [Compiler("triton")] if "triton" in by_packages(metadata.versions) else []
    found += libraries(session, env, [*own, f"{glob.escape(layout.prefix)}/lib"])
    for torch in (package for package in builds.packages(metadata) if package.name == "torch"):
        tool = "hipcc" if torch.build == "rocm" else "nvcc"
        has_tool = session.ask(Which((tool, *(f"{home}/bin/{tool}" for home in _homes(env))), runtime.env))
        found.append(Compiler("torch-extension", None, torch.build, bool(has_tool) and torch.build != "cpu"))
    return Present(tuple(found), metadata, layout.prefix)


def libraries(session: Session, env: Mapping[str, str], first: Iterable[str] = ()) -> Iterator[Compiler]:
    """Of each major release, the copy that a job would take: the environment's own before the system's."""
    on_the_path = [glob.escape(folder) for folder in env.get("LD_LIBRARY_PATH", "").split(":") if folder]
    installed = [f"{glob.escape(home)}/{lib}" for home in _homes(env) for lib in ("lib64", "lib", "lib/*-linux-gnu")]
    for name, patterns in _LIBRARIES.items():
        by_major: dict[str, str] = {}
        for library in session.ask(Libraries((*first, *on_the_path, *installed), patterns)):
            if "/stubs/" not in library.real:
                by_major.setdefault(library.real.rpartition(".so")[2].lstrip(".").partition(".")[0], library.path)
        yield from (Compiler(name, path, VENDORS[name]) for path in list(by_major.values())[:_MOST])


def _homes(env: Mapping[str, str]) -> list[str]:
    return [*(env[name] for name in _HOMES if env.get(name)), *_USUAL_HOMES]
