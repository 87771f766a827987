"""What a host with GPUs shows in /proc, /sys and /dev, written under HARNESS_HOST_ROOT."""

import os
import stat

import pytest


def nvidia_uuid(number):
    """As the stand-in driver has it too."""
    return "GPU-" + "-".join(str(number) * size for size in (8, 4, 4, 4, 12))


def nvidia_host(harness, gpus=1):
    harness.write(
        "host/proc/driver/nvidia/version", "NVRM version: NVIDIA UNIX x86_64 Kernel Module  570.86.15  Thu Jan 23"
    )
    for number in range(gpus):
        lines = f"Model: \t\t NVIDIA H100 80GB HBM3\nGPU UUID: \t {nvidia_uuid(number)}\nDevice Minor: \t {number}\n"
        harness.write(f"host/proc/driver/nvidia/gpus/0000:0{number + 1}:00.0/information", lines)
        for name, value in {"vendor": "0x10de", "device": "0x2330"}.items():
            harness.write(f"host/sys/bus/pci/devices/0000:0{number + 1}:00.0/{name}", f"{value}\n")


def nvidia_job(harness, gpus, given):
    """What a pod or a Slurm job sees: all of the machine's GPUs, and nodes for those that it was given."""
    nvidia_host(harness, gpus)
    for name in ("ctl", *given):
        harness.write(f"host/dev/nvidia{name}", "")


def amd_host(harness, gid=4242, gpus=1):
    """Real character devices, which lead where /dev/null does."""
    if os.geteuid():
        pytest.skip("making device nodes needs root")
    nodes = "host/sys/class/kfd/kfd/topology/nodes"
    harness.write(f"{nodes}/0/properties", "simd_count 0\ngfx_target_version 0\ndrm_render_minor 0\n")
    for number in range(gpus):
        properties = f"gfx_target_version 90402\ndrm_render_minor {128 + number}\nunique_id {0xABC0 + number}\n"
        harness.write(
            f"{nodes}/{number + 1}/properties", f"simd_count 1216\nvendor_id 4098\ndevice_id 29857\n{properties}"
        )
    for name in ("kfd", *(f"dri/renderD{128 + number}" for number in range(gpus))):
        path = harness.folder / "host/dev" / name
        path.parent.mkdir(parents=True, exist_ok=True)
        os.mknod(path, stat.S_IFCHR, os.stat(os.devnull).st_rdev)
        os.chown(path, 0, gid)
        path.chmod(0o660)
