"""One image with several venvs of native packages, each of which is working, or breaks in exactly one way."""

import os
import platform
import shutil
import struct
import subprocess

import pytest

from tests.support.downloads import cached, output_of
from tests.support.native import for_another_machine, module, shared_object
from tests.support.wheels import compile_c, linked_extension, wheel

CUDA_LIB = "nvidia/cublas/lib"
_OPEN = "import ctypes, glob, os\nsite = os.path.dirname(__path__[0])\n"


def package(name, core=None, files=None, before=""):
    """`core` is its extension module, which it imports after it has run `before`."""
    own = {
        "__init__.py": before + ("\nfrom . import _core" if core else ""),
        **({"_core.abi3.so": core} if core else {}),
    }
    return wheel(name, {f"{name}/{path}": content for path, content in {**own, **(files or {})}.items()})


def fatbin(*cubins, ptx=(), flags=0):
    entries = [*((2, number) for number in cubins), *((1, number) for number in ptx)]
    body = b"".join(struct.pack("<HHIQ12xI8xQ16x", kind, 0x101, 64, 0, number, flags) for kind, number in entries)
    return ".nv_fatbin", struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(body)) + body


_SM_90A = fatbin(90, flags=0x100000)


def _versioned(soname, version):
    script = {"versions.map": f"{version} {{ global: call; }};"}
    return compile_c(
        "int call() { return 1; }", f"-Wl,-soname,{soname}", "-Wl,--version-script=versions.map", files=script
    )


def _calling(libraries, *flags, function="call"):
    return linked_extension(
        "_core", libraries, *flags, declare=f"extern int {function}();", body=f"{function}(0, 0, 0)"
    )


def for_newer_glibc():
    return _calling({}, "-target", f"{platform.machine()}-linux-gnu.2.38", "-fno-builtin", function="strlcpy")


def _working():
    cublas = shared_object(soname="libcublas.so.12")
    return [
        wheel("nvidia-cublas", {f"{CUDA_LIB}/libcublas.so.12": cublas}),
        package("origin", module(["libcublas.so.12"], runpath=f"$ORIGIN/../{CUDA_LIB}")),
        package("inherits", module(["liba.so"], rpath="$ORIGIN/libs"), {"libs/liba.so": shared_object(["libb.so"]), "libs/libb.so": shared_object()}),
        package("cached", module(["libcached.so.1"])),
        package("driver", module(["libcuda.so.1", "libnvidia-ml.so.1"])),
        package("preloads", module(["libcublas.so.12"]), before=f"{_OPEN}ctypes.CDLL(site + '/{CUDA_LIB}/libcublas.so.12')"),
        package("torch", module(["libc10.so"], runpath="$ORIGIN/lib"), {"lib/libc10.so": shared_object(["libcublas.so.12"], soname="libc10.so", runpath=f"$ORIGIN/../../{CUDA_LIB}")}),
        package("apex", module(["libcublas.so.12", "libc10.so"])),
        package("vision", module(["libcublas.so.12"]), before="import torch"),
        package("spares", module(), {"_core.cpython-38-riscv64-linux-gnu.so": for_another_machine(module()), "libscript.so": "INPUT(liba.so)"}),
    ]  # fmt: skip


def _doubtful():
    builds = {
        f"libkernels_{name}.so": shared_object(needs)
        for name, needs in {
            "cuda118": ["libcudart.so.11.0"],
            "cuda126": ["libcached.so.1"],
            "rocm64": ["libhipblas.so.2"],
        }.items()
    }
    return [
        wheel("nvidia-cublas", {f"{CUDA_LIB}/libcublas.so.12": shared_object(soname="libcublas.so.12")}),
        package("variants", module(), builds),
        package("provider", module(), {"libprovider.so": shared_object(["libcublas.so.12"]), "codec.so": shared_object(["libcudnn.so.9"])}),
        package("globs", module(["libcublas.so.12"]), before=f"{_OPEN}[ctypes.CDLL(p) for p in glob.glob(site + '/nvidia/*/lib/*')]"),
        package("cupy", module(), {"blas/_core.abi3.so": module(["libcutensor.so.2"])}),
        package("stack", module(["libjit.so"], runpath="$ORIGIN"), {"libjit.so": shared_object(executable_stack=True)}),
    ]  # fmt: skip


def _broken():
    arch = platform.machine()
    other = "aarch64" if arch == "x86_64" else "x86_64"
    foreign = linked_extension("_core", {}, "-target", f"{other}-linux-gnu.2.28")
    cxx = {"libstdc++.so.6": _versioned("libstdc++.so.6", "GLIBCXX_3.4.99")}
    return [
        wheel("nvidia-cublas", {f"{CUDA_LIB}/libcublas.so.12": shared_object(soname="libcublas.so.12")}),
        package("gui", module(["libwindow.so"], runpath="$ORIGIN"), {"libwindow.so": shared_object(["libGL.so.1", "libxcb.so.1"])}),
        package("lazy", None, {"gpu/_core.so": module(["libgomp.so.99"], rpath="/root/build")}),
        package("newglibc", for_newer_glibc()),
        package("newcxx", _calling(cxx)),
        package("offpath", module(["libcublas.so.12"])),
        package("toolkit", module(["libcufft.so.11"])),
        package("runpath", module(["liba.so"], runpath="$ORIGIN/libs"), {"libs/liba.so": shared_object(["libb.so"]), "libs/libb.so": shared_object()}),
        package("foreign", foreign),
        package("tagged", None, {f"_core.cpython-311-{other}-linux-gnu.so": foreign}, before="from . import _core"),
        package("mixed", module(["libarm.so"], runpath="$ORIGIN"), {"libarm.so": foreign}),
        package("opens", None, {"libbackend.so": shared_object(["libnuma.so.99"])}, before=f"{_OPEN}ctypes.CDLL(__path__[0] + '/libbackend.so')"),
        package("truncated", module()[:1500]),
        package("dangling", module(["libgone.so"], runpath="$ORIGIN"), {"libgone.so": shared_object()}),
        package("secret", module(soname="secret")),
        package("nobuild", None, {f"{name}/_core.abi3.so": module([f"libcudart.so.{name[2:4]}"]) for name in ("cu118", "cu126")}),
    ]  # fmt: skip


def _kernels():
    wide = fatbin(80, 90, ptx=[90])
    return [
        package("wide", module(["libwide.so"], runpath="$ORIGIN", device=wide), {"libwide.so": shared_object(device=wide), "libplugin.so": shared_object(device=fatbin(90))}),
        package("linker", module(["libnarrow.so", "libcufft.so.12"], runpath="$ORIGIN"), {"libnarrow.so": shared_object(device=fatbin(80, 90, 100)), "libcufft.so.12": shared_object(device=fatbin(75))}),
        package("variants", None, {"libk_cuda118.so": shared_object(device=fatbin(70, 80)), "libk_cuda126.so": shared_object(device=fatbin(90)), "libk_cuda130.so": shared_object(["libcudart.so.13"], device=fatbin(120))}),
        package("hostonly", module()),
    ]  # fmt: skip


def build(images):
    """Each venv is /opt/NAME, and is made of symlinks into the cache."""
    venvs = {
        "working": _working(),
        "doubtful": _doubtful(),
        "broken": _broken(),
        "kernels": _kernels(),
        "odd": [package("old", module(device=fatbin(70))), package("new", module(device=fatbin(90)))],
        "hopper": [
            package("engine", module(device=fatbin(80, 90)), {"hopper/_core.abi3.so": module(device=_SM_90A)}),
            package("alone", module(device=_SM_90A)),
        ],
        "garbled": [package("garbled", module(device=(".nv_fatbin", b"not a fatbin")))],
        "pure": [package("pure")],
    }
    files = {f"root/wheels/{venv}/{name}": content for venv, wheels in venvs.items() for name, content in wheels}
    for path in (
        "opt/lib/libcached.so.1",
        "usr/local/cuda/lib64/libcufft.so.11",
        "usr/local/cuda/compat/libcuda.so.1",
        "usr/local/cuda/lib64/stubs/libcuda.so.1",
    ):
        files[f"root/{path}"] = shared_object(soname=path.rpartition("/")[2])
    files["root/opt/loose/_core.abi3.so"] = module(["libloose.so.1"])
    dockerfile = f"""
        FROM {images.runtime}
        COPY root /
        RUN for v in {" ".join(venvs)}; do uv venv -q /opt/$v \\
            && uv pip install -q --offline --no-index --link-mode symlink --python /opt/$v /wheels/$v/*.whl || exit 1; done \\
         && echo /opt/lib > /etc/ld.so.conf.d/app.conf && ldconfig && cd /opt/broken/lib/*/site-packages && mv /opt/loose . \\
         && rm "$(readlink dangling/libgone.so)" && chmod 600 "$(readlink secret/_core.abi3.so)"
        USER 1000
        ENTRYPOINT ["false"]
    """
    return images.build(dockerfile, files)


def with_newer_glibc(images, parent):
    lines = "COPY libc6.deb /\nRUN dpkg -x /libc6.deb /new && cp -a --remove-destination /new/usr/lib/*-gnu /usr/lib/"
    (package,) = cached("debian", "libc6 2.41 of trixie", _fetch_newer_glibc).glob("*.deb")
    return images.derive(lines, {"libc6.deb": package.read_bytes()}, parent=parent)


def _fetch_newer_glibc(folder):
    """Debian 13's libc6, from the mirror that this host uses."""
    where = ["apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)", "Release: bookworm"]
    mirror = shutil.which("apt-get") and subprocess.run(where, capture_output=True, text=True).stdout.split()
    if not mirror:
        pytest.skip("fetching glibc 2.41 needs apt-get and a source of Debian bookworm's packages")
    (folder / "apt/lists/partial").mkdir(parents=True)
    keys = "/usr/share/keyrings/debian-archive-keyring.gpg"
    (folder / "apt/trixie.list").write_text(f"deb [signed-by={keys} target=Packages] {mirror[0]} trixie main\n")
    settings = {
        "Etc::SourceList": folder / "apt/trixie.list",
        "Etc::SourceParts": os.devnull,
        "State::Lists": folder / "apt/lists",
        "State::status": os.devnull,
        "Cache": folder / "apt",
    }
    apt = ["apt-get", "-q", *(f"-oDir::{key}={value}" for key, value in settings.items())]
    output_of(*apt, "update", cwd=folder)
    output_of(*apt, "download", "libc6", cwd=folder)
    shutil.rmtree(folder / "apt")
