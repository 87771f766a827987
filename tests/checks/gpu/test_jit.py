"""Real Triton, NVRTC, hiprtc and gcc in real containers. The large wheels are mounted, and a fault hides one file."""

import json

import pytest

from tests.support.compilers import c_toolchain, site_with
from tests.support.drivers import standin_driver, vendor_folder
from tests.support.hardware import amd_host, nvidia_host
from tests.support.toolkit import with_toolkit

SITE = "/opt/venv/lib/python3.11/site-packages"
PYTHON_H = "/usr/include/python3.11/Python.h"
NO_GCC = "rm /usr/bin/gcc /usr/bin/gcc-12"


def using(site, **env):
    return {"env": {"PYTHONPATH": f"/sites/{site}:/sites/common", **env}}


def rocm(folder="/rocm", **keys):
    return {"env": {"ROCM_PATH": folder}, **keys}


# By id: the check's keys, its status, its findings' codes, and what it must say.
CASES = {
    "triton-2": (using("triton2"), "passed", [], "triton 2.1.0 compiled a kernel and its launcher for sm_80"),
    "triton-3": ({**using("triton3", ROCM_PATH="/rocm", TRITON_LIBHIP_PATH="/rocm/lib/libamdhip64.so"), "compilers": "triton", "arch": ["sm_90a", "gfx942:xnack-"]}, "passed", [], "launcher for sm_90a; triton 3.5.1 compiled a kernel and its launcher for gfx942"),
    "too-old": ({**using("triton2"), "arch": "sm_120"}, "failed", ["jit.unsupported-arch"], "does not know sm_120, though it compiles for sm_80"),
    "wrong-cc": (using("triton3", CC="/no/cc"), "failed", ["jit.no-compiler"], "/no/cc"),
    "failing-cc": (using("triton2", CC="/bin/false"), "failed", ["jit.broken"], "'/bin/false'"),
    "no-ptxas": (using("no-ptxas"), "failed", ["jit.missing-part"], "it finds no ptxas"),
    "no-ldconfig": (using("triton2", PATH="/usr/bin"), "failed", ["jit.missing-part"], "it cannot use ldconfig"),
    "no-setuptools": ({"env": {"PYTHONPATH": "/sites/triton2"}}, "failed", ["jit.missing-part"], "it needs the module"),
    "no-hip": ({**using("triton3"), "arch": "gfx942"}, "failed", ["jit.missing-part"], "it finds no libamdhip64.so"),
    "cache": (using("triton2", TRITON_CACHE_DIR="/var/cache/triton"), "failed", ["jit.unwritable-cache"], "/var/cache/triton, which sky cannot"),
    "another-api": (using("future"), "error", ["jit.not-checked"], "could not tell whether triton 9.0 compiles"),
    "another-api-unasked": ({**using("future"), "suspicious": "warning"}, "warned", ["jit.not-checked"], "could not tell"),
    "another-api-beside-nvrtc": ({**using("future:/sites/nvrtc"), "suspicious": "warning"}, "passed", [], "for sm_80; could not tell whether triton 9.0"),
    "hang": ({**using("triton2", CC="/sites/hang"), "timeout": "3s"}, "error", ["jit.not-checked"], "raise the check's `timeout`"),
    "nvrtc": ({**using("nvrtc"), "arch": ["sm_75", "sm_90"]}, "passed", [], "nvrtc 12.1 compiled a kernel for sm_75, sm_90"),
    "toolkit": ({"env": {"CUDA_HOME": "/sites/nvrtc/nvidia/cuda_nvrtc"}}, "passed", [], "nvrtc 12.1"),
    "nvrtc-too-old": ({**using("nvrtc"), "arch": ["sm_100", "sm_90"]}, "failed", ["jit.unsupported-arch"], "does not know sm_100"),
    "no-builtins": (using("no-builtins"), "failed", ["jit.missing-part"], "libnvrtc-builtins.so.12.1 is missing"),
    "cut-short": (using("cut-short"), "failed", ["jit.broken"], "file too short"),
    "hiprtc": (rocm(arch="gfx942"), "passed", [], "hiprtc compiled a kernel for gfx942"),
    "hiprtc-crashes": (rocm(arch="gfx950"), "failed", ["jit.unsupported-arch"], "does not know gfx950"),
    "hiprtc-alone": (rocm("/sites/alone"), "failed", ["jit.missing-part"], "cannot open shared object"),
    "absent": ({**using("nvrtc"), "compilers": ["nvrtc", "triton", "torch-extension"]}, "failed", ["jit.absent"] * 2, "there is no triton"),
    "none": ({}, "skipped", [], "there is no run-time compiler"),
    "none-for-the-arch": ({**using("nvrtc"), "arch": ["sm_90", "gfx942"]}, "skipped", [], "no run-time compiler for gfx942"),
    "no-assembler": (using("triton2", PATH="/opt/venv/bin:/sbin", CC="/usr/bin/gcc"), "failed", ["jit.missing-part"], "cannot find as"),
    "vllm-needs-it": ({**using("triton2:/sites/vllm", CC="/sites/bare-cc"), "suspicious": "warning"}, "failed", ["jit.no-headers"], "vllm compiles at run time"),
    "vllm-has-a-warm-cache": ({**using("triton2:/sites/vllm", CC="/sites/bare-cc", TRITON_CACHE_DIR="/sites/warm"), "suspicious": "warning"}, "warned", ["jit.no-headers"], "missing"),
    "gcc-off-the-path": ({**using("triton2:/sites/vllm", PATH="/opt/venv/bin:/sbin"), "suspicious": "warning"}, "warned", ["jit.no-compiler"], "/usr/bin/gcc: name it"),
    "cupy-needs-it": ({**using("no-builtins:/sites/cupy"), "suspicious": "warning"}, "failed", ["jit.missing-part"], "cupy-cuda12x compiles at run time"),
    "cupy-is-an-extra": ({**using("no-builtins:/sites/cupy:/sites/ray"), "suspicious": "warning"}, "warned", ["jit.missing-part"], "builtins"),
}  # fmt: skip
LAYOUT = """
    ADD gcc.tar /
    RUN useradd --create-home sky && python3 -m venv --without-pip /opt/venv && ldconfig
    ENV PATH=/opt/venv/bin:$PATH
    USER sky
"""


def distribution(name, version, *requires):
    text = f"Name: {name}\nVersion: {version}\n" + "".join(f"Requires-Dist: {each}\n" for each in requires)
    folder = f"{name.replace('-', '_')}-{version}.dist-info"
    return {f"{folder}/METADATA": text, f"{folder}/RECORD": ""}


VLLM = distribution("vllm", "0.35.0", "triton")


def mounting(mounts):
    listed = [{"source": str(source), "target": target, "read_only": True} for target, source in mounts.items()]
    return f"container: {json.dumps({'mounts': listed})}"


def codes(run, check):
    return [problem["code"] for problem in run[check]["problems"]]


@pytest.fixture(scope="module")
def toolchain(images):
    """Triton imports more of the standard library than the tests' slim base has."""
    assert images.base
    return images.build(f"FROM harness-base:bookworm\nLABEL {images.label}\n{LAYOUT}", {"gcc.tar": c_toolchain()})


@pytest.fixture(scope="module")
def sites():
    return {
        "/sites/triton2": site_with("triton==2.1.0"),
        "/sites/triton3": site_with("triton==3.5.1"),
        "/sites/common": site_with("filelock==3.16.1", "setuptools==75.1.0"),
        "/sites/nvrtc": site_with("nvidia-cuda-nvrtc-cu12==12.1.105"),
        "/rocm": vendor_folder("amd"),
    }


@pytest.fixture(scope="module")
def run(module_harness, images, toolchain, sites):
    own = {
        "future": {**distribution("triton", "9.0"), "triton/__init__.py": "__version__ = '9.0'"},
        "vllm": VLLM,
        "warm": {"key/cuda_utils.so": ""},
        "cupy": distribution("cupy-cuda12x", "13.6.0"),
        "ray": distribution("ray", "2.50.0", "cupy-cuda12x; extra == 'cgraph'"),
        "cut-short": {"nvidia/cuda_nvrtc/lib/libnvrtc.so.12": ""},
    }
    files = {f"sites/{site}/{path}": text for site, held in own.items() for path, text in held.items()}
    files |= {"sites/hang": "#!/bin/sh\nexec sleep 600", "sites/bare-cc": '#!/bin/sh\nexec gcc -nostdinc "$@"'}
    image = images.derive("COPY --chown=sky sites /sites", files, toolchain)
    library = "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
    mounts = {
        **sites,
        "/sites/no-ptxas": sites["/sites/triton3"],
        "/sites/no-ptxas/triton/backends/nvidia/bin": module_harness.write("empty/.keep", "").parent,
        f"/sites/no-builtins/{library}": sites["/sites/nvrtc"] / library,
        "/sites/alone/lib/libhiprtc.so.6": (sites["/rocm"] / "lib/libhiprtc.so.6").resolve(),
    }
    checks = [{"id": name, "kind": "jit", **keys} for name, (keys, *_) in CASES.items()]
    return module_harness.qualify(image, json.dumps(checks), top=mounting(mounts)).expect(1)


@pytest.mark.parametrize("case", CASES)
def test_each_outcome_has_its_true_cause(run, case):
    _, status, expected, words = CASES[case]
    assert (run[case]["status"], codes(run, case), words in run.says(case)) == (status, expected, True), run.says(case)


def test_facts_say_what_compiled_and_that_nothing_ran(run):
    (nvrtc,) = run["nvrtc-too-old"]["facts"]["compilers"]
    assert (nvrtc["version"], nvrtc["compiled_for"], nvrtc["ran"]) == ("12.1", ["sm_80", "sm_90"], False)


@pytest.fixture
def discovered(harness, images, toolchain, sites):
    """Discovery's `jit` on an image whose venv has Triton and NVRTC."""

    def qualify(script, *more):
        packages = {**distribution("triton", "2.1.0"), **{k: v for each in more for k, v in each.items()}}
        packages["mounted.pth"] = "/sites/triton2\n/sites/common\n/sites/nvrtc\n"
        lines = f"ENV NVIDIA_VISIBLE_DEVICES=all\nCOPY site {SITE}\nRUN {script}"
        image = images.derive(lines, {f"site/{path}": text for path, text in packages.items()}, toolchain)
        mounts = {target: source for target, source in sites.items() if target in packages["mounted.pth"]}
        chosen = [word for name in ("jit-venv", "gpu-stack-venv") for word in ("--only", name)]
        return harness.qualify(image, "[]", *chosen, top=f"discover: true\n{mounting(mounts)}")

    return qualify


# The fault, further packages, the status, the codes, and what it must say.
DISCOVERED = {
    "working": ("true", [VLLM], "passed", [], "nvrtc 12.1 compiled a kernel for sm_80"),
    "no-python-headers": (f"rm {PYTHON_H}", [], "warned", ["jit.no-headers"], "python3-dev"),
    "no-libc-headers": ("rm /usr/include/stdlib.h", [], "warned", ["jit.no-headers"], "libc6-dev"),
    "needed": (f"{NO_GCC} {PYTHON_H}", [VLLM], "failed", ["jit.no-compiler", "jit.no-headers"], "vllm compiles at run time"),
}  # fmt: skip


@pytest.mark.parametrize("case", DISCOVERED)
def test_discovery_rejects_only_for_a_compiler_that_the_image_needs(discovered, case):
    script, packages, status, expected, words = DISCOVERED[case]
    run = discovered(script, *packages)
    says = run.says("jit-venv")
    assert (run["jit-venv"]["status"], codes(run, "jit-venv"), words in says) == (status, expected, True), says
    assert run["gpu-stack-venv"]["status"] == "passed"  # it no longer guesses the same


def on_the_gpu(site, fault=""):
    return using(site, LD_LIBRARY_PATH="/driver", STANDIN_FAULT=fault, TRITON_LIBCUDA_PATH="/driver")


ON_A_GPU = {
    "nvrtc": ({**on_the_gpu("nvrtc"), "arch": ["sm_80", "sm_90"]}, "passed", [], "for sm_90, sm_80, and it gave the right numbers"),
    "triton": (on_the_gpu("triton3"), "passed", [], "launcher for sm_90, and it gave the right numbers"),
    "refused": (on_the_gpu("nvrtc", "cuModuleLoadData=200"), "failed", ["jit.refused"], "cuModuleLoadData gave error 200"),
    "wrong": (on_the_gpu("nvrtc", "kernel=wrong"), "error", ["jit.not-checked"], "the numbers were wrong"),
    "sick": (on_the_gpu("nvrtc", "cuInit=999"), "error", ["jit.not-checked"], "cuInit gave error 999"),
}  # fmt: skip


def test_with_a_gpu_the_kernel_runs_and_a_sick_one_is_not_the_images_fault(harness, toolchain, sites):
    """The stand-in checks that the code is for its GPU, and then computes on the CPU."""
    nvidia_host(harness)
    with_toolkit(harness)
    for name in ("libcuda.so.1", "libcuda.so"):
        driver = harness.write(f"driver/{name}", standin_driver("cuda", for_triton=True)).parent
    checks = [{"id": name, "kind": "jit", **keys} for name, (keys, *_) in ON_A_GPU.items()]
    run = harness.qualify(toolchain, json.dumps(checks), top=mounting({**sites, "/driver": driver})).expect(1)
    for name, (_, *expected, words) in ON_A_GPU.items():
        assert [run[name]["status"], codes(run, name), words in run.says(name)] == [*expected, True], run.says(name)


def test_hiprtcs_kernel_runs_on_an_amd_gpu(harness, toolchain, sites):
    amd_host(harness)
    standin = harness.write("standin/libamdhip64.so.6", standin_driver("rocm")).parent
    check = {"id": "jit", "kind": "jit", "env": {"LD_LIBRARY_PATH": "/standin", "ROCM_PATH": "/rocm"}}
    run = harness.qualify(toolchain, json.dumps([check]), top=mounting({"/rocm": sites["/rocm"], "/standin": standin}))
    assert "for gfx942, and it gave the right numbers" in run.expect(0).says("jit")
