"""Gathers all that `gpu-stack` judges. No package is imported."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from harness.checks.base import Context
from harness.checks.code import Runtime
from harness.checks.gpu.stack import builds, compilers, fleet, ngc, shadows, toolkit
from harness.checks.gpu.stack.queries import Library, Wheels
from harness.checks.gpu.stack.toolkit import Compat
from harness.checks.gpu.stack.versions import Version
from harness.checks.native import process
from harness.checks.native.files import NativeFiles
from harness.checks.python.packages.queries import Overlap


@dataclass(frozen=True)
class Stack:
    python: str
    installed: Mapping[str, str]
    packages: Sequence[builds.Package]
    overlaps: Sequence[Overlap]
    image_env: Mapping[str, str] | None  # None where the target is no image
    toolkit: Version
    compat: Compat | None
    driver_libraries: Sequence[Library]
    libcuda: str | None  # the file that the loader takes
    trials: Sequence[compilers.Trial]

    @property
    def need(self) -> fleet.Need | None:
        return fleet.need_of(self.packages, self.toolkit)


def gather(
    context: Context, runtime: Runtime, changes: Mapping[str, str | None], triton: bool, timeout: float
) -> Stack:
    """`changes` are the variables that the job sets over the image's."""
    session = context.session
    files = NativeFiles(session, timeout)
    python = process.describe(runtime, files)
    version_files = tuple(builds.VERSION_FILES.values())
    metadata = session.ask(
        Wheels(python.interpreter.sites, version_files, python.interpreter.prefix, timeout=files.time_left)
    )
    # Not the container's own variables, which passthrough rewrites.
    merged = {**(context.config.env if context.config else session.identity.env), **changes}
    env = {name: value for name, value in merged.items() if value is not None}
    libcuda = python.loader.resolve("libcuda.so.1")
    users = {name: v for name, v in metadata.versions.items() if triton or "triton" not in name}
    drivers = shadows.find(session, python.loader, context.has_gpu, files.time_left)
    return Stack(
        runtime.interpreter(),
        metadata.versions,
        builds.packages(metadata),
        metadata.overlaps,
        env if context.config else None,
        toolkit.version(files, env),
        toolkit.compat(files, env),
        [each for each in drivers if not (context.has_gpu and ngc.was_switched_on(each, runtime.environment))],
        libcuda.real if libcuda else None,
        compilers.try_out(runtime, users, files.time_left),
    )
