"""The checks that apply to each environment that a job could run in, synced or shipped."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from harness.checks.base import Check
from harness.checks.code import Runtime
from harness.checks.gpu.arch.check import GpuArchCheck
from harness.checks.gpu.compute.check import GpuCheck
from harness.checks.gpu.compute.keys import Framework
from harness.checks.gpu.jit import present
from harness.checks.gpu.jit.attempt import COMMON
from harness.checks.gpu.jit.check import JitCheck
from harness.checks.gpu.stack.builds import has_a_framework
from harness.checks.gpu.stack.check import GpuStackCheck
from harness.checks.native.elf.check import ElfCheck
from harness.checks.native.plugins.check import PluginsCheck
from harness.checks.native.plugins.named import named
from harness.checks.python.imports.check import ImportsCheck
from harness.checks.python.packages.check import PackagesCheck
from harness.model.errors import ImageFault
from harness.model.report import Accelerator
from harness.run import accelerator
from harness.targets.protocol import Session

# The packages that show a framework's GPU build. torch has one name for all builds, so its company must tell.
_GPU_FRAMEWORKS: dict[Framework, tuple[str, ...]] = {
    "torch": ("torch", r"(pytorch-)?triton(-rocm)?|nvidia-cudnn(-cu\d+)?|pytorch-(cuda|gpu)|cudnn"),
    "cupy": (r"cupy(-(cuda|rocm).*)?|amd-cupy",),
    "jax": ("jax", r"jax-(cuda|rocm)\d*-plugin"),
    "onnxruntime": (r"onnxruntime-(gpu|rocm|migraphx)",),
}


@dataclass(frozen=True)
class Workload:
    suffix: str  # of its checks' ids
    where: Mapping[str, Any]  # `venv_from` or `python`
    packages: frozenset[str]
    env: Mapping[str, str] = field(default_factory=dict)  # what a wrapper ENTRYPOINT sets

    @property
    def accelerator(self) -> Accelerator | None:
        return accelerator.by_packages(self.packages)

    @property
    def frameworks(self) -> tuple[Framework, ...]:
        return tuple(
            framework
            for framework, signs in _GPU_FRAMEWORKS.items()
            if all(any(re.fullmatch(sign, name) for name in self.packages) for sign in signs)
        )


def accelerator_of(workloads: Sequence[Workload], env: Mapping[str, str]) -> Accelerator | None:
    return accelerator.of_image(env, (name for workload in workloads for name in workload.packages))


def of_the_code(workload: Workload) -> Iterator[Check]:
    yield PackagesCheck(id=f"packages{workload.suffix}", **workload.where)
    yield ImportsCheck(id=f"imports{workload.suffix}", modules=("all",), **workload.where)
    yield ElfCheck(id=f"elf{workload.suffix}", **workload.where)


def of_the_gpu(
    session: Session, workloads: Sequence[Workload], image: Accelerator | None, has_cuda_files: bool
) -> Iterator[Check]:
    """Where some environments show GPU packages, the others are taken to be for the CPU."""
    shown = [workload for workload in workloads if workload.accelerator or workload.frameworks]
    has_rivals = len({workload.accelerator for workload in shown} - {None}) > 1
    for workload in shown or workloads:
        own = workload.accelerator if has_rivals else None
        where, suffix = workload.where, workload.suffix
        compilers = _compilers(session, workload, own or image)
        # With no sign of a GPU, a framework may still be the wrong build for the run's --accelerator.
        if image or has_cuda_files or has_a_framework(workload.packages):
            yield GpuStackCheck(
                id=f"gpu-stack{suffix}",
                accelerator=own,
                triton="triton" not in compilers,
                suspicious="warning",
                **where,
            )
        if compilers:
            arch = (COMMON[own],) if own and own != "none" and own != image else ()  # else it is for the run's vendor
            yield JitCheck(id=f"jit{suffix}", compilers=compilers, arch=arch, suspicious="warning", **where)
        if (image or workload.frameworks) and own in (None, image):
            if workload.packages:
                yield GpuArchCheck(id=f"gpu-arch{suffix}", **where)
            yield GpuCheck(id=f"gpu{suffix}", frameworks=workload.frameworks, **where)


def of_the_variables(session: Session, workloads: Sequence[Workload], wrapped: Mapping[str, str]) -> Iterator[Check]:
    """A job goes on without a plugin that does not load, and its deployment may mount one, so this only warns."""
    where = next((each.where for each in workloads if each.accelerator), {})
    if any(named(session, {**session.identity.env, **({} if "venv_from" in where else wrapped)})):
        yield PluginsCheck(id="plugins", severity="warning", **where)


def _compilers(session: Session, workload: Workload, meant: Accelerator | None) -> tuple[present.Name, ...]:
    """The quick ones. A venv that is yet to be synced has only its packages' names to show."""
    if not meant:
        return ()
    if workload.where.get("venv_from"):
        installed = present.libraries(session, session.identity.env)
        names = present.by_packages(workload.packages) | {compiler.name for compiler in installed}
    else:
        try:
            names = {
                each.name
                for each in present.find(Runtime(session, workload.where.get("python"), workload.env)).compilers
            }
        except ImageFault:
            return ()  # it does not start, which its imports check will say
    return tuple(sorted(name for name in names - {"torch-extension"} if present.VENDORS.get(name, meant) == meant))
