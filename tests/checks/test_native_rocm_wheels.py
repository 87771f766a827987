"""`elf` and `gpu-arch` on wheels laid out like TheRock's, which AMD publishes only on its own index."""

import io
import json
import subprocess
import sys
import zipfile

import pytest

from tests.support.kpack import archive, packed
from tests.support.native import module, shared_object
from tests.support.native_image import package
from tests.support.wheels import wheel

SDK = """
import ctypes, glob, os
def initialize_process(*, preload_shortnames):
    for name in [*preload_shortnames, *filter(None, os.getenv("ROCM_SDK_PRELOAD_LIBRARIES", "").split(","))]:
        paths = glob.glob(os.path.dirname(__path__[0]) + "/_rocm_sdk_*/lib/lib*.so.*")
        ctypes.CDLL(next(path for path in paths if f"/lib{name}.so" in path.lower()), ctypes.RTLD_GLOBAL)
"""
INIT = "import rocm_sdk\nrocm_sdk.initialize_process(preload_shortnames=['amdhip64', 'hipblas', 'miopen'])"


def wheels():
    def library(name, needs=(), **options):
        return {f"_rocm_sdk_libraries/lib/{name}": shared_object(needs, soname=name, rpath="$ORIGIN", **options)}

    blas = "../.kpack/blas_lib_@GFXARCH@.kpack"
    libraries = {
        **library("libhipblas.so.3", ["librocblas.so.5", "libhipsparselt.so.0"]),
        **library("librocblas.so.5", device=packed("lib/librocblas.so.5", blas)),
        **library("libhipsparselt.so.0", device=packed("lib/libhipsparselt.so.0", blas)),
        **library("libMIOpen.so.1", device=packed("lib/libMIOpen.so.1", "../.kpack/miopen_@GFXARCH@.kpack")),
        **library("librccl.so.1"),
    }
    hip = shared_object(
        ["libamdhip64.so.7", "librocblas.so.5", "libMIOpen.so.1"],
        device=packed("torch/lib/libtorch_hip.so", "../.kpack/torch_@GFXARCH@.kpack"),
    )
    device = {
        "torch/.kpack/torch_gfx942.kpack": archive("gfx942", "torch/lib/libtorch_hip.so"),
        "torch/.kpack/torch_gfx1100.kpack": archive("gfx1100", "torch/lib/libtorch_hip.so"),
        "torch/.kpack/torch_gfx950.kpack": archive("gfx950", "torch/lib/libother.so"),
        "_rocm_sdk_libraries/.kpack/blas_lib_gfx942.kpack": archive("gfx942", "lib/librocblas.so.5", "lib/libhipsparselt.so.0"),
        "_rocm_sdk_libraries/.kpack/miopen_gfx942.kpack": archive("gfx942", "lib/libMIOpen.so.1"),
        "_rocm_sdk_libraries/.kpack/blas_lib_gfx1100.kpack": archive("gfx1100", "lib/librocblas.so.5"),
    }  # fmt: skip
    return [
        wheel("rocm", {"rocm_sdk/__init__.py": SDK}),
        wheel("rocm-sdk-core", {"_rocm_sdk_core/lib/libamdhip64.so.7": shared_object(soname="libamdhip64.so.7")}),
        wheel("rocm-sdk-libraries", libraries),
        wheel("rocm-sdk-device", device),
        package("torch", module(["libtorch_hip.so"], runpath="$ORIGIN/lib"), {"lib/libtorch_hip.so": hip, "_rocm_init.py": INIT}, before="from . import _rocm_init"),
        package("vision", module(["libhipblas.so.3"]), before="import torch"),
        package("forgets", module(["librccl.so.1"]), before=INIT),
    ]  # fmt: skip


ARCH = {"kind": "gpu-arch"}
# By id: the check's keys, its status, and what it must say.
CASES = {
    "loads": ({"kind": "imports", "modules": ["torch", "vision"]}, "passed", ""),
    "resolves": ({"kind": "elf", "packages": ["torch", "vision"]}, "passed", ""),
    "does-not-load": ({"kind": "imports", "modules": ["forgets"]}, "failed", "librccl.so.1"),
    "does-not-resolve": ({"kind": "elf", "packages": ["forgets"]}, "failed", "librccl.so.1"),
    "asked-for": ({"kind": "elf", "packages": ["forgets"], "env": {"ROCM_SDK_PRELOAD_LIBRARIES": "hipblas,rccl"}}, "passed", ""),
    "discovered": (ARCH, "passed", "all run on gfx942, gfx1100"),
    "installed": ({**ARCH, "requires": "gfx942"}, "passed", "native code for gfx942 in 4 libraries"),
    "but-for-optional-ones": ({**ARCH, "requires": "gfx1100"}, "warned", "no code for gfx1100 (optional)"),
    "not-installed": ({**ARCH, "requires": "gfx90a"}, "failed", "torch/.kpack/torch_gfx90a.kpack, such as the extra device-gfx90a"),
    "of-another-library": ({**ARCH, "requires": "gfx950", "packages": "torch"}, "failed", "libtorch_hip.so has no code for gfx950"),
    "none-at-all": ({**ARCH, "env": {"ROCM_KPACK_PATH": "/no/such.kpack"}}, "warned", "the image has none for it"),
    "only-torchs": ({**ARCH, "env": {"ROCM_KPACK_PATH": "SITE/torch/.kpack/torch_gfx942.kpack"}}, "warned", "librocblas.so.5 keeps its device code"),
    "damaged": ({**ARCH, "requires": "gfx90a", "env": {"ROCM_KPACK_PATH_PREFIX": "/etc/passwd"}}, "error", "no .kpack header"),
}  # fmt: skip


@pytest.fixture(scope="module")
def run(module_harness):
    venv = module_harness.folder / "venv"
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (site,) = venv.glob("lib/*/site-packages")
    for _, content in wheels():
        zipfile.ZipFile(io.BytesIO(content)).extractall(site)
    checks = [{"id": name, "python": str(venv), **keys} for name, (keys, _, _) in CASES.items()]
    return module_harness.local(json.dumps(checks).replace("SITE", str(site))).expect(1)


@pytest.mark.parametrize("case", CASES)
def test_libraries_and_their_code_are_found_where_rocm_finds_them(run, case):
    _, status, words = CASES[case]
    assert (run[case]["status"], words in run.says(case)) == (status, True), run.says(case)


def test_a_missing_archive_is_told_once(run):
    assert [problem["code"] for problem in run["only-torchs"]["problems"]] == ["gpu-arch.no-code"]
