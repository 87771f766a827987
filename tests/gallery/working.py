"""Working images: the twins of the broken ones, and those that only look broken."""

from dataclasses import dataclass

from tests.gallery import parts
from tests.gallery.parts import SCRIPT, VENV, holding, served
from tests.support.images import WARM
from tests.support.native import module, shared_object
from tests.support.native_image import CUDA_LIB, fatbin, package
from tests.support.wheels import wheel

STUBS = "/usr/local/cuda/lib64/stubs"


@dataclass(frozen=True)
class Working:
    build: object


def cublas():
    return wheel("nvidia-cublas", {f"{CUDA_LIB}/libcublas.so.12": shared_object(soname="libcublas.so.12")})


def with_cuda_files(images):
    driver = shared_object(soname="libcuda.so.1")
    return holding(images, files={f"{STUBS}/libcuda.so.1": driver, "/usr/local/cuda/compat/libcuda.so.1": driver})


def _preloading(images):
    before = f"import ctypes\nctypes.CDLL(__path__[0] + '/../{CUDA_LIB}/libcublas.so.12')"
    return holding(images, cublas(), package("preloads", module(["libcublas.so.12"]), before=before))


def _one_build_each(images):
    needs = {"cuda118": ["libcudart.so.11.0"], "cuda126": [], "rocm64": ["libhipblas.so.2"]}
    return holding(images, package("variants", module(), {f"libkernels_{n}.so": shared_object(v) for n, v in needs.items()}))  # fmt: skip


def _wrapped(images):
    lines = 'ENTRYPOINT ["/usr/bin/env", "MODE=serve", "/start.sh"]\nCMD ["python", "-c", "import fastmath"]'
    return holding(images, files={"/start.sh": SCRIPT}, lines=lines)


def _looks_secret(images):
    files = {"/root/.netrc": "machine example.com login ci password ${CI_TOKEN}\n", "/etc/pip.conf": "[global]\nindex-url = https://pypi.example.com/simple\n"}  # fmt: skip
    return holding(images, files=files, lines=f"ARG HF_TOKEN\nENV {parts.LOOKS_SECRET}")


WORKING = {
    "a warm cache": Working(lambda images: images.working),
    "a venv on PATH": Working(served),
    "a cache of symlinks": Working(lambda images: images.derive("ENV UV_LINK_MODE=symlink", parent=images.bulky)),
    "a cache that is copied on purpose": Working(lambda images: images.derive("ENV UV_LINK_MODE=copy", parent=images.bulky)),
    "a cache for ROCm, and a user in video": Working(lambda images: images.derive("RUN usermod -aG video sky", parent=for_rocm(images))),
    "a numeric USER": Working(lambda images: holding(images, lines="USER 1000:1000")),
    "a uid with no entry, but HOME and USER": Working(lambda images: holding(images, parts.asks_its_name(), parts.writes_at_home(), lines="ENV HOME=/tmp USER=app\nUSER 4321")),
    "an ENTRYPOINT of its own": Working(_wrapped),
    "a venv that only its CMD names": Working(lambda images: holding(images, lines=f"ENV PATH=/usr/bin:/bin\nCMD cd /tmp && exec {VENV}/bin/python -c 'import fastmath'")),
    "variables that only look secret": Working(_looks_secret),
    "libcuda under compat and stubs": Working(with_cuda_files),
    "a library that needs the host's driver": Working(lambda images: holding(images, package("driver", module(["libcuda.so.1"])), lines="ENV NVIDIA_VISIBLE_DEVICES=all")),
    "a library that its package preloads": Working(_preloading),
    "code for two GPU generations": Working(lambda images: holding(images, cublas(), package("kernels", module(device=fatbin(80, 90))))),
    "one build for each CUDA and ROCm": Working(_one_build_each),
    "torch for CUDA": Working(lambda images: holding(images, parts.torch(cuda="12.8"), lines="ENV NVIDIA_VISIBLE_DEVICES=all")),
}  # fmt: skip


def for_rocm(images):
    return images.warmed(warm=f"{WARM} --extra rocm")
