"""`elf` and `gpu-arch` on a vendor's real wheel, and on a runner with a GPU."""

import io
import subprocess
import sys
import zipfile
from contextlib import closing

import pytest

from harness.checks.base import Context
from harness.checks.gpu.arch.check import GpuArchCheck
from harness.checks.native.elf.check import ElfCheck
from harness.targets.local import LocalSession
from tests.support.native import module
from tests.support.native_image import fatbin
from tests.support.published import BITSANDBYTES, unpacked_wheel
from tests.support.wheels import wheel


@pytest.fixture
def venv(tmp_path):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    return tmp_path / "venv"


def test_wheel_with_a_build_for_each_toolkit_is_not_rejected_and_each_build_is_read(harness, venv):
    site = unpacked_wheel(BITSANDBYTES, "manylinux_2_24_x86_64")
    keys = f"python: {venv}, env: {{PYTHONPATH: {site}}}"
    run = harness.local(f"""
        - {{id: elf, kind: elf, {keys}}}
        - {{id: any, kind: gpu-arch, {keys}, packages: bitsandbytes, requires: [sm_120, gfx950]}}
        - {{id: cuda, kind: gpu-arch, {keys}, paths: '*/*_cuda126.so', requires: [sm_61, sm_89]}}
        - {{id: rocm, kind: gpu-arch, {keys}, paths: '*/*_rocm72.so', requires: gfx950}}
        - {{id: old-cuda, kind: gpu-arch, {keys}, paths: '*/*_cuda130.so', requires: sm_70}}
        - {{id: old-rocm, kind: gpu-arch, {keys}, paths: '*/*_rocm64.so', requires: gfx950}}
        - {{id: linker-input, kind: gpu-arch, {keys}, paths: '*/*_cuda126.so', requires: sm_100}}
        - {{id: jetson, kind: gpu-arch, {keys}, paths: '*/*_cuda126.so', requires: sm_87}}
    """).expect(1)
    assert " ".join(run.statuses.values()) == "passed warned passed passed failed failed error error"
    assert "a Jetson is sure to run a cubin for sm_80 only with CUDA 13.2" in run.says("jetson")
    (library,) = run["cuda"]["facts"]["libraries"]
    assert library["native"] == ["sm_60", "sm_70", "sm_75", "sm_80", "sm_86", "sm_89", "sm_90"]
    assert (library["ptx"], library["relocatable_ptx"], library["complete"]) == ([], ["sm_90"], True)
    assert "gfx950 in PYTORCH_ROCM_ARCH" in run.says("old-rocm")


def test_architecture_that_is_misspelt_is_bad_input(harness):
    run = harness.local("- {kind: gpu-arch, requires: '9.0'}").expect(2)
    assert "did you mean sm_90?" in run.stdout + run.stderr


def test_runner_with_a_gpu_holds_the_image_to_its_architecture_and_its_driver(venv):
    site = next(venv.glob("lib/*/site-packages"))
    (site / "_core.abi3.so").write_bytes(module(["libnvidia-absent.so.1"], device=fatbin(80)))
    tool = venv / "bin/nvidia-smi"
    tool.write_text("#!/bin/sh\necho 8.6; echo 9.0")
    tool.chmod(0o755)
    checks = GpuArchCheck(python=str(venv)), ElfCheck(python=str(venv), paths=("_core.abi3.so",))
    with closing(LocalSession({})) as session:
        assert [check.run(Context(session, accelerator="cuda")).status for check in checks] == ["passed", "passed"]
        arch, elf = (check.run(Context(session, accelerator="cuda", has_gpu=True)) for check in checks)
    assert (arch.status, arch.summary) == ("failed", "_core.abi3.so has no code for sm_90")
    assert (elf.status, "NVIDIA_DRIVER_CAPABILITIES" in elf.problems[0].fix) == ("failed", True)


def test_package_that_another_brought_is_not_held_to_the_runners_gpu(venv):
    site = next(venv.glob("lib/*/site-packages"))
    kernels = wheel("hopper", {"hopper/_core.abi3.so": module(["libnvidia-absent.so.1"], device=fatbin(90))})
    for _, content in (kernels, wheel("server", {"server.py": ""}, requires=["hopper"])):
        zipfile.ZipFile(io.BytesIO(content)).extractall(site)
    (tool := venv / "bin/nvidia-smi").write_text("#!/bin/sh\necho 8.0")
    tool.chmod(0o755)
    checks = (
        GpuArchCheck(python=str(venv)),
        ElfCheck(python=str(venv)),
        GpuArchCheck(python=str(venv), requires=("sm_80",)),
    )
    with closing(LocalSession({})) as session:
        arch, elf, asked = (check.run(Context(session, accelerator="cuda", has_gpu=True)) for check in checks)
    assert (arch.status, elf.status, asked.status) == ("passed", "passed", "failed")
    assert "none in some optional libraries of hopper" in arch.summary
