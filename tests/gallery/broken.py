"""Broken images, by the number of their fault in docs/reference/faults.md. Each breaks in exactly one way."""

from dataclasses import dataclass

from tests.gallery import parts, working
from tests.gallery.parts import GITHUB_TOKEN, HF_TOKEN, OPAQUE, PASSWORD, SCRIPT, VENV, holding
from tests.support import native_image
from tests.support.images import CACHE, COPY_METADATA, PROJECT, PYPROJECT, WARM
from tests.support.native import for_another_machine, module, shared_object
from tests.support.native_image import fatbin, package
from tests.support.wheels import extension, source_tree, wheel

CACHED, SERVED, TORCH = "a warm cache", "a venv on PATH", "torch for CUDA"
FOR_CUDA = "ENV NVIDIA_VISIBLE_DEVICES=all"
SYNC = f"uv-sync, project: {PROJECT}, extras: cuda"
COPY_VENV = f"COPY --from=builder --chown=sky:sky {PROJECT}/.venv {PROJECT}/.venv"


@dataclass(frozen=True)
class Broken:
    fault: int
    name: str
    build: object
    twin: str
    cause: str  # words that the finding must have
    fix: str
    check: str | None = None  # a scenario's one check, which must fail on this image and not on its twin
    twin_top: str = ""  # where the deployment fixes it, and no image can
    is_discovered: bool = True


def having(*makers, files=None, lines=""):
    """Packages are made only when their image is, since most need the compiler."""
    return lambda images: holding(images, *(make() for make in makers), files=files, lines=lines)


def derived(lines, parent="working"):
    return lambda images: images.derive(lines, parent=getattr(images, parent))


def cuda_torch():
    return parts.torch(cuda="12.8")


def started_by(script, lines=""):
    return lambda images: holding(images, files={"/start": script() if callable(script) else script}, lines=f'{lines}\nENTRYPOINT ["/start"]')  # fmt: skip


def _overwritten(images):
    gpu, cpu = (wheel(name, {"onnxruntime/__init__.py": "", "onnxruntime/libonnxruntime.so": shared_object(soname=name)}) for name in ("onnxruntime-gpu", "onnxruntime"))  # fmt: skip
    return holding(images, gpu, cpu, lines=FOR_CUDA)


def _path_source(images):
    pyproject = PYPROJECT.replace('"plain"', '"plain", "helper"') + '[tool.uv.sources]\nhelper = { path = "helper" }\n'
    return images.warmed(pyproject, files={f"helper/{path}": text for path, text in source_tree("helper").items()})


def _no_python(images):
    return images.build(f"FROM scratch\nCOPY --from={parts.served(images)} {VENV} {VENV}\nLABEL {images.label}")


def stack():
    return package("jit", module(["libjit.so"], runpath="$ORIGIN"), {"libjit.so": shared_object(executable_stack=True)})


def _stack_under_new_glibc(images):
    return native_image.with_newer_glibc(images, holding(images, stack()))


def _numpy_warning():
    said = "A module that was compiled using NumPy 1.x cannot be run in\\nNumPy 2.3.1 as it may crash."
    return package("bridge", module(), before=f"import sys\nprint('{said}', file=sys.stderr)")


BROKEN = [
    Broken(1, "Triton with no compiler", having(cuda_torch, lambda: wheel("triton", {"triton.py": ""}), lines=FOR_CUDA), TORCH, "there is no C compiler", "apt-get install gcc", "gpu-stack"),
    Broken(2, "no libGL", having(lambda: package("gui", module(["libGL.so.1"]))), SERVED, "libGL.so.1", "apt-get install libgl1", "imports"),
    Broken(3, "a cache that root owns", derived(f"RUN chown -R root:root {CACHE}"), CACHED, "is not writable by sky", "--chown", SYNC),
    Broken(4, "a CPU torch in a CUDA image", having(parts.torch, lines=FOR_CUDA), TORCH, "built for the CPU, but the image is for CUDA", "lock", "gpu-stack"),
    Broken(4, "a CUDA torch in a ROCm image", having(cuda_torch, lines="ENV ROCM_PATH=/opt/rocm"), TORCH, "built for CUDA, but the image is for ROCm", "lock"),
    Broken(4, "a CPU wheel over its GPU twin", _overwritten, TORCH, "onnxruntime 1.0 overwrote onnxruntime-gpu", "out of the lock"),
    Broken(5, "Python under root's home", having(lines=f"RUN cp /usr/bin/python3.11 /root/ && ln -sf /root/python3.11 {VENV}/bin/python"), SERVED, "does not start as sky: permission denied", "outside /root", f"imports, python: {VENV}/bin/python"),
    Broken(5, "Python left in the builder", having(lines=f"RUN ln -sf /builder/python {VENV}/bin/python"), SERVED, "dangling link to /builder/python", "final stage"),
    Broken(5, "a venv and no Python at all", _no_python, SERVED, "the image has no other Python", "final stage"),
    Broken(6, "an undefined symbol of torch", having(lambda: package("attention", parts.for_another_torch())), SERVED, "undefined symbol", "rebuild the extension", "imports"),
    Broken(6, "the same, as only a warning", having(parts.only_warns), SERVED, "built for another torch", "--no-build-isolation", "imports, abi_warnings: error"),
    Broken(6, "a warning about NumPy 1", having(_numpy_warning), SERVED, "built for another NumPy", "built for this NumPy"),
    Broken(7, "a newer glibc in the builder", having(lambda: package("newglibc", native_image.for_newer_glibc())), SERVED, "needs GLIBC_2.38", "same base image", "elf"),
    Broken(8, "a provider whose cuBLAS is off the path", having(working.cublas, lambda: package("provider", module(), {"libprovider.so": shared_object(["libcublas.so.12"])})), "a library that its package preloads", "libcublas.so.12, which is in nvidia/cublas/lib but off", "library_path", "elf, paths: 'pr*/*.so'", is_discovered=False),
    Broken(9, "CRLF", started_by(SCRIPT.replace("\n", "\r\n")), "an ENTRYPOINT of its own", "/start, the ENTRYPOINT, has CRLF line ends", "LF line ends", "entrypoint"),
    Broken(9, "no run bit", started_by(SCRIPT, "RUN chmod 644 /start"), "an ENTRYPOINT of its own", "has no run bit", "--chmod=755"),
    Broken(9, "a missing interpreter", started_by("#!/bin/zsh\n"), "an ENTRYPOINT of its own", "/bin/zsh, the interpreter of /start, is missing", "final stage"),
    Broken(9, "a missing loader", started_by(lambda: parts.with_loader("/lib/ld-musl.so.1")), "an ENTRYPOINT of its own", "needs the loader /lib/ld-musl.so.1", "musl and glibc"),
    Broken(9, "CRLF in the CMD that the ENTRYPOINT starts", having(files={"/start.sh": SCRIPT, "/serve": SCRIPT.replace("\n", "\r\n")}, lines='ENTRYPOINT ["/start.sh"]\nCMD ["/serve"]'), "an ENTRYPOINT of its own", "/serve, which /start.sh starts, has CRLF", "LF line ends"),
    Broken(10, "an illegal instruction", having(lambda: package("tuned", extension("_core", body='__asm__(".long 0xffffffff")'))), SERVED, "crashed with SIGILL", "-march=native", "imports"),
    Broken(10, "a crash", having(lambda: package("crashes", extension("_core", body="*(volatile int *)8 = 1"))), SERVED, "crashed with SIGSEGV", "rebuild"),
    Broken(10, "a hang", having(lambda: package("hangs", module(), before="import time\ntime.sleep(3600)")), SERVED, "hangs: the import timed out", "where it waits", "imports, timeout: 10s", is_discovered=False),
    *[Broken(10, "a build for the builder's CPU", having(lambda: package("tuned", parts.built_on("znver4", "-mavx2", "-mavx512f"))), SERVED, "built with -march=native on znver4", "-march=x86-64-v3", "elf, cpu: x86-64-v3")] * parts.IS_X86,
    Broken(11, "an image for another platform", parts.for_another_platform, SERVED, "linux/a", "--platform", f"config, platform: linux/{'amd64' if parts.IS_X86 else 'arm64'}"),
    Broken(11, "an entrypoint for another machine", started_by(lambda: for_another_machine(module())), "an ENTRYPOINT of its own", "/start, the ENTRYPOINT, is built for", "TARGETARCH"),
    Broken(13, "a cache warmed with no GPU extra", lambda images: images.warmed(warm=WARM), CACHED, "cuda", "--extra cuda", SYNC),
    Broken(13, "a cache that lacks a package", derived("RUN uv cache clean nvidia-runtime"), CACHED, "missing 1 of 4 locked packages", "--extra cuda"),
    Broken(14, "a stale lock", derived(f"""RUN sed -i 's/"plain"/"plain>=2"/' {PROJECT}/pyproject.toml"""), CACHED, "stale", "uv lock", f"uv-lock, project: {PROJECT}"),
    Broken(14, "a path source", _path_source, CACHED, "helper (directory source helper)", "from an index"),
    Broken(15, "a driver in the image", lambda images: holding(images, files={"/usr/lib/libcuda.so.1": shared_object(soname="libcuda.so.1")}), "libcuda under compat and stubs", "baked into the image", "remove", "gpu-stack"),
    Broken(15, "the stub on the path", lambda images: images.derive(f"ENV LD_LIBRARY_PATH={working.STUBS}", parent=working.with_cuda_files(images)), "libcuda under compat and stubs", "a stub of the driver is on the loader's path", "LD_LIBRARY_PATH"),
    Broken(16, "no UV_CACHE_DIR", derived("ENV UV_CACHE_DIR=/home/sky/.cache/uv"), CACHED, "cache", f"ENV UV_CACHE_DIR={CACHE}", SYNC),
    Broken(16, "no PATH", having(lines='ENV PATH=/usr/bin:/bin\nCMD ["python3"]'), "a venv that only its CMD names", f"{VENV}/bin is not on PATH", f"ENV PATH={VENV}/bin"),
    Broken(16, "no NVIDIA_VISIBLE_DEVICES", having(cuda_torch), TORCH, "NVIDIA_VISIBLE_DEVICES is not set", "in the final stage", "gpu-stack, nvidia_runtime: true", is_discovered=False),
    Broken(17, "a HOME that root owns", having(lines="RUN chown root /home/sky && chmod 755 /home/sky"), "a numeric USER", "/home/sky, HOME, is not writable by sky", "ENV HOME", "user"),
    Broken(17, "a uid with no entry", having(lines="ENV HOME=/tmp\nUSER 4321"), "a uid with no entry, but HOME and USER", "uid 4321 has no entry in /etc/passwd", "useradd"),
    Broken(17, "an import that writes to HOME", having(parts.writes_at_home), "a uid with no entry, but HOME and USER", "on a read-only root, cacher raised OSError", "ENV HOME=/tmp", "restricted"),
    Broken(17, "an import that asks for the user's name", having(parts.asks_its_name), "a uid with no entry, but HOME and USER", "as uid 61234 on a read-only root, asker raised", "ENV USER"),
    Broken(17, "a venv that only its owner can read", having(lines=f"RUN chown sky {VENV} && chmod 700 {VENV}"), SERVED, "as uid 61234", "a+rX"),
    Broken(18, "torch with the default /dev/shm", working.WORKING[TORCH].build, SERVED, "/dev/shm is 64MiB", "--shm-size", "shm", twin_top="container: {shm_size: 1GiB}", is_discovered=False),
    Broken(19, "a token in ENV", having(lines=f"ENV HF_TOKEN={HF_TOKEN}"), "variables that only look secret", "ENV HF_TOKEN holds a Hugging Face token", "revoke it", "credentials"),
    Broken(19, "a token in a build argument", having(lines=f"ARG INDEX_TOKEN={OPAQUE}\nRUN true"), "variables that only look secret", "build history holds a secret for INDEX_TOKEN", "--mount=type=secret"),
    Broken(19, "a netrc", having(files={"/root/.netrc": f"machine example.com login ci password {PASSWORD}\n"}), "variables that only look secret", "/root/.netrc, line 1, holds a password", "revoke it"),
    Broken(19, "a netrc that a later step removed", lambda images: images.derive("COPY .netrc /root/.netrc\nRUN rm /root/.netrc", {".netrc": f"password {PASSWORD}"}, parts.served(images)), "variables that only look secret", "a copy of .netrc, which a later step only hides", "--mount=type=secret"),
    Broken(19, "git credentials", having(files={"/root/.git-credentials": f"https://ci:{GITHUB_TOKEN}@github.com\n"}), "variables that only look secret", ".git-credentials, line 1, holds a GitHub token", "revoke it"),
    Broken(19, "an index URL in the lock", derived(f"RUN sed -i 's,http://,http://ci:{PASSWORD}@,' {PROJECT}/uv.lock"), CACHED, f"{PROJECT}/uv.lock, line", "out of the URL"),
    Broken(20, "two CUDA majors", having(cuda_torch, lambda: wheel("cupy-cuda11x", {"cupy.py": ""}), lines=FOR_CUDA), TORCH, "CUDA 11: cupy-cuda11x", "lock", "gpu-stack"),
    Broken(20, "a toolkit newer than the driver", having(lambda: parts.torch(cuda="13.0"), lines=FOR_CUDA), TORCH, "needs driver 580.65.06 or later", "upgrade the fleet's driver", "gpu-stack, driver: 570.86.15", is_discovered=False),
    Broken(20, "a requirement that excludes the driver", having(cuda_torch, lines=f'{FOR_CUDA} NVIDIA_REQUIRE_CUDA="cuda>=13.0"'), TORCH, "NVIDIA_REQUIRE_CUDA excludes driver", "upgrade the driver", "gpu-stack, driver: 570.86.15", is_discovered=False),
    Broken(21, "no code for the fleet's GPU", having(working.cublas, lambda: package("kernels", module(device=fatbin(80)))), "code for two GPU generations", "has no code for sm_90", "TORCH_CUDA_ARCH_LIST", "gpu-arch, requires: sm_90", is_discovered=False),
    Broken(21, "no GPU that runs both packages", having(working.cublas, lambda: package("old", module(device=fatbin(70))), lambda: package("new", module(device=fatbin(90)))), "code for two GPU generations", "no NVIDIA GPU is seen to run all", "build them for the same GPUs"),
    Broken(22, "a user in no group", working.for_rocm, "a cache for ROCm, and a user in video", "sky is not in the group video", "--group-add", "device-groups, groups: video"),
    Broken(23, "an executable stack", having(stack), SERVED, "which glibc refuses from 2.41 on", "--clear-execstack"),
    Broken(23, "the same under the glibc that refuses it", _stack_under_new_glibc, SERVED, "which glibc 2.41 refuses", "--clear-execstack", "elf"),
    Broken(24, "links into a cache that was not shipped", lambda images: images.warmed(warm=f"{WARM} --link-mode symlink", final=f"{COPY_METADATA}\n{COPY_VENV}"), CACHED, "is a dangling link to /opt/uv-cache", "a venv of symlinks needs its cache"),
    Broken(24, "a damaged wheel in the cache", derived(f"RUN rm {CACHE}/archive-v0/*/fastmath/_core.abi3.so"), CACHED, "the cached wheel of fastmath is damaged", "uv cache clean", SYNC),
    Broken(25, "a cache in a lower layer", lambda images: images.bulky, "a cache of symlinks", "copied up", "UV_LINK_MODE=symlink", f"uv-sync, project: {PROJECT}, expect_link: symlink"),
    Broken(25, "a cache on another mount", derived(f"VOLUME {CACHE}", "bulky"), "a cache of symlinks", "no hardlink crosses mounts", "under one mount"),
]  # fmt: skip
