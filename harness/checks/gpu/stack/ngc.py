"""NGC images keep their forward-compatibility driver off the loader's path, and switch it on as they start."""

import posixpath
from collections.abc import Mapping
from dataclasses import replace

from harness.checks.base import Context
from harness.checks.code import Runtime
from harness.checks.gpu.stack.queries import Libraries, Library
from harness.model.image import ImageConfig
from harness.targets.queries import Run

_ROOT, _STATUS = "_CUDA_COMPAT_PATH", "_CUDA_COMPAT_STATUS"
_TRY = "import ctypes, sys; sys.exit(bool(ctypes.CDLL('libcuda.so.1').cuInit(0)))"


def folder(env: Mapping[str, str]) -> str | None:
    return posixpath.join(env[_ROOT], "lib.real") if env.get(_ROOT, "").startswith("/") else None


def was_switched_on(library: Library, env: Mapping[str, str]) -> bool:
    """In a container with a GPU. The image's script links lib to lib.real, or puts that on the path and says so."""
    if not folder(env) or not posixpath.dirname(library.real).endswith("/lib.real"):
        return False
    return posixpath.dirname(library.path).endswith("/lib") or env.get(_STATUS) == "CUDA Driver OK"


def as_the_image_starts(context: Context, runtime: Runtime, timeout: float) -> tuple[Runtime, str | None]:
    """With that driver first on the path, and its file, if it works with this GPU and kernel module."""
    env, session = runtime.environment, runtime.session
    has_cuda = context.has_gpu and context.accelerator == "cuda"
    if not (has_cuda and (own := folder(env)) and context.config and _runs_the_script(context.config, env)):
        return runtime, None
    if not (found := session.ask(Libraries((own,), ("libcuda.so.1",), timeout=timeout))):
        return runtime, None
    path = ":".join(filter(None, [own, env.get("LD_LIBRARY_PATH")]))
    changed = replace(runtime, variables={**runtime.variables, "LD_LIBRARY_PATH": path})
    ran = session.ask(Run((runtime.interpreter(), "-I", "-S", "-c", _TRY), changed.env, timeout=timeout))
    return (changed, found[0].real) if ran.succeeded else (runtime, None)


def _runs_the_script(config: ImageConfig, env: Mapping[str, str]) -> bool:
    """NVIDIA's ENTRYPOINT does, and so does any bash, through BASH_ENV. An ENTRYPOINT of `python` does not."""
    names = [posixpath.basename(word) for word in config.command()]
    has_bash = any(name == "bash" or name.endswith(".sh") for name in names)
    return "nvidia_entrypoint.sh" in names or (has_bash and bool(env.get("BASH_ENV")))
