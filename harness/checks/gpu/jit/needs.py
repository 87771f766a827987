"""Whether the image cannot do its job without a compiler. Every CUDA torch brings two that most jobs never call."""

import glob
import re

from harness.checks.code import Runtime
from harness.checks.deployment import caches
from harness.checks.gpu.jit.present import Name, Present
from harness.checks.gpu.stack import versions
from harness.checks.python.installed import Installation
from harness.targets.queries import Access, Which

# Packages that compile before they give any answer on a GPU, and the first release that is known to.
_USERS: dict[Name, dict[str, versions.Version]] = {
    "triton": {"vllm": (0, 20), "sglang": (0, 5)},
    "nvrtc": {r"cupy(-cuda\d+x)?": (9,)},
}
# What no deployment puts right. Triton's other tools may be named by torch, when a job imports it.
FATAL: dict[Name, tuple[str, ...]] = {"triton": ("jit.no-compiler", "jit.no-headers"), "nvrtc": ("jit.missing-part",)}
_COMPILED = ("*/*.so", "*/*.cubin", "*.cubin")
# A C compiler that an entrypoint may put on PATH, or name with CC.
_OFF_THE_PATH = (
    "{prefix}/bin/*-cc",
    "/opt/rh/*/root/usr/bin/gcc",
    "/usr/bin/gcc",
    "/usr/bin/gcc-[0-9]*",
    "/usr/bin/clang",
    "/usr/bin/clang-[0-9]*",
)


def needed_by(runtime: Runtime, present: Present, name: Name, timeout: float) -> str | None:
    """One such package, unless the image has kernels that were compiled in advance."""
    if name == "triton" and "triton" in present.metadata.conda:  # it counts on what activation sets
        return None
    users = [
        package
        for package, version in present.metadata.versions.items()
        for pattern, since in _USERS.get(name, {}).items()
        if re.fullmatch(pattern, package) and versions.parse(version) >= since and "+cpu" not in version
    ]
    if users and name == "nvrtc":  # Ray and others bring CuPy for a feature that few use
        installation = Installation.of(runtime, timeout)
        users = [
            each.name for each in installation.every if each.name in users and not installation.may_be_an_extra(each)
        ]
    for cache in caches.of(["triton" if name == "triton" else "cupy"], runtime.environment) if users else ():
        if any(runtime.session.ask(Access(f"{glob.escape(cache.folder)}/{kept}")) for kept in _COMPILED):
            return None
    return users[0] if users else None


def idle_compiler(runtime: Runtime, present: Present) -> str | None:
    patterns = (pattern.format(prefix=glob.escape(present.prefix)) for pattern in _OFF_THE_PATH)
    return runtime.session.ask(Which(tuple(path for each in patterns for path in runtime.session.ask(Access(each)))))
