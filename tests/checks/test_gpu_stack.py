"""One image holds an environment for each fault of the wheels; a few more hold the faults of an image itself."""

import json
import platform
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support.wheels import compile_c, library, wheel

SYSTEM = f"/usr/lib/{platform.machine()}-linux-gnu"
STUBS, COMPAT = "/usr/local/cuda/lib64/stubs", "/usr/local/cuda/compat"
# As NVIDIA's CUDA 12.4 base has it, less some brands.
REQUIRE = "cuda>=12.4 brand=tesla,driver>=470,driver<471 brand=tesla,driver>=535,driver<536"
NOTE = '{"CUDA version":"13.2","driver":[535,570,580,590,595]}'


def torch(cuda=None, hip=None):
    return wheel(
        "torch", {"torch/version.py": f"cuda: Optional[str] = {cuda!r}\nhip: Optional[str] = {hip!r}\n"}, "2.9.1"
    )


def named(name, version="1.0", **files):
    return wheel(name, {f"{path}/lib.so": content for path, content in files.items()}, version)


CPU_ORT, GPU_ORT = named("onnxruntime", onnxruntime="cpu"), named("onnxruntime-gpu", onnxruntime="gpu")
RUNTIME_12 = named("nvidia-cuda-runtime-cu12", "12.8.90")
ENVIRONMENTS = {  # installed in this order
    "cuda": [
        torch(cuda="12.8"),
        RUNTIME_12,
        named("nixl-cu12"),
        named("nixl-cu13"),
        named("jaxlib"),
        named("jax-cuda12-plugin"),
    ],
    "cuda13": [torch(cuda="13.0"), named("nvidia-cuda-runtime", "13.0.96")],
    "rocm": [torch(hip="6.4.43482"), named("nvidia-ml-py")],
    "cpu": [torch()],
    "cpu-jax": [named("jaxlib")],
    "sideline": [torch(cuda="12.8"), CPU_ORT],
    "cpu-twin-last": [GPU_ORT, CPU_ORT],
    "gpu-twin-last": [CPU_ORT, GPU_ORT],
    "mixed": [torch(cuda="12.8"), RUNTIME_12, named("cupy-cuda11x")],
    "bare-cupy": [named("cupy-cuda11x")],
    "triton": [torch(cuda="12.8"), named("triton")],
}

# id: environment, further keys, status, words
CASES = {
    "working-cuda": ("cuda", {"driver": "570.86.15"}, "passed", "CUDA 12.8 (torch 2.9.1) needs driver 525.60.13"),
    "working-rocm": ("rocm", {"accelerator": "rocm"}, "passed", "1 package for ROCm"),
    "no-driver-named": ("cuda", {}, "passed", "not checked: the fleet's driver"),
    "cpu-wheel": ("cpu", {}, "failed", "torch 2.9.1 is built for the CPU, but the image is for CUDA"),
    "cpu-jax": ("cpu-jax", {}, "failed", "jaxlib 1.0 is built for the CPU"),
    "cpu-wheel-meant": ("cpu", {"ignore": "torch"}, "passed", "ignored: torch"),
    "cpu-wheel-suspected": ("cpu", {"suspicious": "warning"}, "warned", "built for the CPU"),
    "cpu-sideline": ("sideline", {}, "warned", "onnxruntime 1.0 is built for the CPU"),
    "cuda-in-rocm": ("cuda", {"accelerator": "rocm"}, "failed", "torch 2.9.1 is built for CUDA, but the image is for ROCm"),
    "rocm-in-cuda": ("rocm", {}, "failed", "torch 2.9.1 is built for ROCm"),
    "overwritten": ("cpu-twin-last", {"suspicious": "warning"}, "failed", "onnxruntime 1.0 overwrote onnxruntime-gpu 1.0"),
    "lucky-twin": ("gpu-twin-last", {"suspicious": "warning"}, "warned", "can overwrite onnxruntime-gpu"),
    "mixed": ("mixed", {}, "failed", "CUDA 11: cupy-cuda11x"),
    "other-toolkit": ("bare-cupy", {"env": {"CUDA_VERSION": "12.4.1"}}, "failed", "the image's toolkit is 12"),
    "old-driver": ("cuda13", {"driver": "550.54.14", "suspicious": "warning"}, "failed", "needs driver 580.65.06 or later, but the fleet has 550.54.14"),
    "forward-compatible": ("cuda13", {"driver": "570.86.15"}, "warned", "only by forward compatibility"),
    "minor-compatible": ("cuda", {"driver": "525"}, "warned", "runs on driver 525 with limits"),
    "stub-first": ("cuda", {"env": {"LD_LIBRARY_PATH": STUBS}, "suspicious": "warning"}, "failed", f"a stub of the driver is on the loader's path: {STUBS}/libcuda.so.1"),
    "compat-first": ("cuda", {"env": {"LD_LIBRARY_PATH": COMPAT}}, "failed", "forward-compatibility driver is on the loader's path"),
    "host-driver": ("cuda", {"env": {"LD_LIBRARY_PATH": "/usr/local/nvidia/lib64"}}, "passed", "packages for CUDA"),
    "hidden": ("cuda", {"env": {"CUDA_VISIBLE_DEVICES": ""}}, "failed", "CUDA_VISIBLE_DEVICES= hides every GPU"),
    "hidden-rocm": ("rocm", {"accelerator": "rocm", "env": {"ROCR_VISIBLE_DEVICES": ""}}, "failed", "hides every GPU"),
    "builder-only-env": ("cuda", {"nvidia_runtime": True}, "failed", "ENV does not carry over from a builder"),
    "no-compiler": ("triton", {}, "failed", "triton compiles at run time, but there is no C compiler"),
    "no-headers": ("triton", {"suspicious": "warning"}, "warned", "/usr/include/python3.11/Python.h"),
}  # fmt: skip


def checks(cases):
    return "\n".join(
        "- " + json.dumps({"id": name, "kind": "gpu-stack", "python": f"/venvs/{venv}", **keys})
        for name, (venv, keys, *_) in cases.items()
    )


@pytest.fixture(scope="module")
def image(images):
    """Working as an image: its stub and its compat driver are off the loader's path."""
    files, script = (
        {},
        ["set -e", f"ln -s libcuda.so {STUBS}/libcuda.so.1", f"ln -s libcuda.so.595.45.04 {COMPAT}/libcuda.so.1"],
    )
    for name, wheels in ENVIRONMENTS.items():
        script.append(f"uv venv -q --no-cache /venvs/{name}")
        for filename, content in wheels:
            files[f"root/wheels/{name}/{filename}"] = content
            script.append(f"uv pip install -q --no-cache --no-index -p /venvs/{name} /wheels/{name}/{filename}")
    note = f'__attribute__((used, retain, section(".note.cuda.fwd_compatibility"))) const char note[] = {json.dumps(NOTE)};'
    files[f"root{STUBS}/libcuda.so"] = library("libcuda.so.1")
    files[f"root{COMPAT}/libcuda.so.595.45.04"] = compile_c(note, "-Wl,-soname,libcuda.so.1")
    files["root/install"] = "\n".join(script)
    dockerfile = f"""
        FROM {images.runtime} AS builder
        ENV NVIDIA_VISIBLE_DEVICES=all
        FROM {images.runtime}
        COPY root /
        RUN sh /install
        USER 1000
    """
    return images.build(dockerfile, files)


@pytest.fixture(scope="module")
def run(module_harness, image):
    module_harness.write("driver/libcuda.so.1", library("libcuda.so.1"))
    top = "accelerator: cuda\ncontainer: {mounts: [{source: ./driver, target: /usr/local/nvidia/lib64}]}"
    return module_harness.qualify(image, checks(CASES), top=top).expect(1)


@pytest.mark.parametrize("name", CASES)
def test_each_environment_gets_its_status_and_its_cause(run, name):
    *_, status, words = CASES[name]
    assert run[name]["status"] == status, run.says(name)
    assert words in run.says(name)
    assert all(problem["expected"] and problem["found"] and problem["fix"] for problem in run[name]["problems"])


def test_facts_tell_the_builds_and_the_oldest_driver(run):
    facts = run["old-driver"]["facts"]
    assert (facts["cuda"], facts["min_driver"], facts["builds"]["torch"]) == ("13.0", "580.65.06", "cuda")
    assert facts["findings"] == [{"rule": "driver-version", "level": "certain", "subject": "toolkit", "ignored": False}]


def test_baked_driver_and_hostile_variables_are_rejected(harness, images, image):
    lines = f"""
        RUN cp {STUBS}/libcuda.so {SYSTEM}/libcuda.so.535.104.05 && /sbin/ldconfig
        ENV NVIDIA_VISIBLE_DEVICES=void NVIDIA_DRIVER_CAPABILITIES=utility NVIDIA_REQUIRE_CUDA="{REQUIRE}"
    """
    cases = {driver: ("cuda", {"driver": driver}) for driver in ("525.105.17", "535.104.05", "570.86.15")}
    # The host's driver, as the container toolkit mounts it, must not hide the image's.
    harness.write("host.so", library("libcuda.so.1"))
    top = f"container: {{mounts: [{{source: ./host.so, target: {SYSTEM}/libcuda.so.570.86.15}}]}}"
    run = harness.qualify(images.derive(lines, parent=image), checks(cases), top=top).expect(1)
    said = run.says("525.105.17")
    assert "a driver library is baked into the image" in said
    assert "libcuda.so.535.104.05" in said
    assert "libcuda.so.570.86.15" not in said
    assert "NVIDIA_VISIBLE_DEVICES=void lets no GPU in" in said
    assert "NVIDIA_DRIVER_CAPABILITIES=utility lacks compute" in said
    assert "NVIDIA_REQUIRE_CUDA excludes driver 525.105.17" in said
    (doubt,) = (each for each in run["535.104.05"]["problems"] if each["subject"] == "NVIDIA_REQUIRE_CUDA")
    assert doubt["severity"] == "warning"
    assert "NVIDIA_REQUIRE_CUDA admits driver 535.104.05 only with one of: brand=tesla" in doubt["summary"]
    assert "NVIDIA_REQUIRE_CUDA" not in run.says("570.86.15")


def test_stub_in_the_loaders_cache_is_rejected(harness, images, image):
    broken = images.derive(f"RUN echo {STUBS} > /etc/ld.so.conf.d/cuda.conf && /sbin/ldconfig", parent=image)
    run = harness.qualify(broken, checks({"stack": ("cuda", {})})).expect(1)
    assert "error 34" in run.says("stack")


def test_compiler_is_really_tried_on_pythons_headers(harness):
    if not Path(sysconfig.get_path("include"), "Python.h").exists():
        pytest.skip("this Python has no headers")
    harness.write("site/triton-3.5.1.dist-info/RECORD", "")
    compiler = f"{sys.executable} -m ziglang cc"
    cases = {
        "works": compiler,
        "no-libc-headers": f"{compiler} -target {platform.machine()}-freestanding",
        "gone": "/no/such/cc",
    }
    common = {"kind": "gpu-stack", "python": sys.executable, "accelerator": "rocm"}
    lines = [
        "- " + json.dumps({"id": name, **common, "env": {"PYTHONPATH": str(harness.folder / "site"), "CC": cc}})
        for name, cc in cases.items()
    ]
    run = harness.local("\n".join(lines)).expect(1)
    assert run.statuses == {"works": "passed", "no-libc-headers": "failed", "gone": "failed"}
    assert "cannot compile Python.h" in run.says("no-libc-headers")
    assert "/no/such/cc" in run.says("gone")


def test_outside_an_image_a_driver_is_the_hosts_but_a_stub_is_still_a_fault(harness):
    folders = {name: harness.write(f"{name}/libcuda.so.1", library("libcuda.so.1")).parent for name in ("lib", "stubs")}
    lines = [
        "- "
        + json.dumps(
            {"id": name, "kind": "gpu-stack", "env": {"LD_LIBRARY_PATH": str(folder)}, "python": sys.executable}
        )
        for name, folder in folders.items()
    ]
    run = harness.local("\n".join(lines)).expect(1)
    assert run.statuses == {"lib": "passed", "stubs": "failed"}
    assert "driver-library" in run["lib"]["facts"]["not_checked"]


def test_cuda_version_given_as_the_driver_is_refused(harness):
    assert "not CUDA's" in harness.local("- {kind: gpu-stack, driver: 12.4}").expect(2).stderr
