"""An image laid out like NGC's, whose entrypoint switches a newer driver library on. The GPU is a stand-in."""

import json

import pytest

from tests.support.compilers import site_with
from tests.support.drivers import standin_driver, vendor_folder
from tests.support.hardware import nvidia_host
from tests.support.toolkit import with_toolkit

COMPAT = "/opt/cuda/compat"
NEEDS_A_NEW_DRIVER = """
import ctypes
driver = ctypes.CDLL("libcuda.so.1")
if "libcuda.so.595" not in open("/proc/self/maps").read():
    raise RuntimeError("The NVIDIA driver on your system is too old")

from types import SimpleNamespace as Thing
version, cuda, float32 = Thing(cuda="13.2"), Thing(init=int, device_count=lambda: 2), None
class tensor(list):
    device, tolist = Thing(type="cuda"), list.copy
    def __init__(self, rows, **_): super().__init__(rows)
    def __matmul__(self, m): return tensor([sum(a * b for a, b in zip(r, c)) for c in zip(*m)] for r in self)
    def __add__(self, m): return tensor([a + b for a, b in zip(*rows)] for rows in zip(self, m))
"""
TORCH = {"kind": "gpu", "frameworks": ["torch"]}
FIRST = {"LD_LIBRARY_PATH": f"{COMPAT}/lib.real"}

# By id, in the order that they run: the check's keys, its status, and what it must say.
CASES = {
    "switched-on": (TORCH, "passed", f"with {COMPAT}/lib.real/libcuda.so.595.45.04, which the image's entrypoint"),
    "turned-off": ({**TORCH, "env": {"_CUDA_COMPAT_PATH": None}}, "failed", "too old"),
    "refused-by-the-gpu": ({**TORCH, "env": {"_CUDA_COMPAT_PATH": "/real"}}, "failed", "too old"),
    "compiles": ({"kind": "jit", "env": {"PYTHONPATH": "/nvrtc", "LD_LIBRARY_PATH": None}}, "passed", "it gave the right numbers"),
    "old-fleet": ({"kind": "gpu-stack", "driver": "570.86.15"}, "warned", "only by forward compatibility"),
    "fleet-too-old": ({"kind": "gpu-stack", "driver": "550.54.14", "env": {"_CUDA_COMPAT_PATH": "/real"}}, "failed", "does not bridge the gap"),
    "always-first": ({"kind": "gpu-stack", "env": FIRST}, "failed", "driver is on the loader's path"),
    "put-first": ({"kind": "gpu-stack", "env": {**FIRST, "_CUDA_COMPAT_STATUS": "CUDA Driver OK"}}, "passed", "CUDA 13.2"),
    "link": ({"kind": "command", "run": f"ln -s lib.real {COMPAT}/lib"}, "passed", ""),
    "linked": ({"kind": "gpu-stack"}, "passed", "CUDA 13.2"),
}  # fmt: skip


@pytest.fixture(scope="module")
def image(images):
    files = {
        f"root{COMPAT}/lib.real/libcuda.so.595.45.04": standin_driver("cuda"),
        "root/site/torch.py": NEEDS_A_NEW_DRIVER,
    }
    lines = f"""
        COPY root /
        RUN ln -s libcuda.so.595.45.04 {COMPAT}/lib.real/libcuda.so.1
        ENV _CUDA_COMPAT_PATH={COMPAT} LD_LIBRARY_PATH={COMPAT}/lib:/usr/local/nvidia/lib64 BASH_ENV=/etc/bash.bashrc
        ENV CUDA_VERSION=13.2.0.046 NVIDIA_REQUIRE_CUDA=cuda>=9.0 PYTHONPATH=/site
        ENTRYPOINT ["/opt/nvidia/nvidia_entrypoint.sh"]
        USER root
    """
    return images.derive(lines, files)


def qualify(harness, image, cases):
    nvidia_host(harness, gpus=2)
    with_toolkit(harness)
    mounts = {
        "/usr/local/nvidia/lib64": harness.write("driver/libcuda.so.1", standin_driver("cuda")).parent,
        "/nvrtc": site_with("nvidia-cuda-nvrtc-cu12==12.1.105"),
        "/real/lib.real": vendor_folder("nvidia") / "cuda-compat",
    }
    listed = [{"source": str(source), "target": target, "read_only": True} for target, source in mounts.items()]
    checks = [{"id": name, **CASES[name][0]} for name in cases]
    return harness.qualify(image, json.dumps(checks), top=f"container: {json.dumps({'mounts': listed})}")


@pytest.fixture(scope="module")
def run(module_harness, image):
    return qualify(module_harness, image, CASES).expect(1)


@pytest.mark.parametrize("case", CASES)
def test_the_images_own_driver_counts_where_its_entrypoint_would_use_it(run, case):
    _, status, words = CASES[case]
    assert (run[case]["status"], words in run.says(case)) == (status, True), run.says(case)


def test_image_that_replaced_the_entrypoint_has_only_the_hosts_driver(harness, images, image):
    replaced = images.derive('ENTRYPOINT ["python3"]', parent=image)
    assert "too old" in qualify(harness, replaced, ["switched-on"]).expect(1).says("switched-on")
