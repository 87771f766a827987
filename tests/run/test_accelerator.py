import pytest

from harness.run.accelerator import of_image
from tests.support.hardware import nvidia_host
from tests.support.published import unpacked_wheel
from tests.support.toolkit import with_toolkit


@pytest.mark.parametrize(
    ("variables", "packages", "accelerator"),
    [
        (["CUDA_VERSION", "PYTORCH_ROCM_ARCH"], [], "cuda"),
        (["CUDA_VERSION", "ROCM_PATH"], [], "cuda"),
        (["ROCM_PATH"], ["nvidia-cublas-cu12"], "rocm"),
        ([], ["amdsmi", "cupy-cuda12x"], "cuda"),
        (["CUDA_VERSION"], ["torch", "zeus", "amdsmi", "nvidia-ml-py"], "cuda"),
        (["NVIDIA_VISIBLE_DEVICES"], ["amd-quark", "pyrsmi", "rocm-smi-exporter", "rocm-bootstrap"], "cuda"),
        (["HSA_XNACK"], ["torch", "nvidia-ml-py", "nvidia-ml-py3", "pynvml", "nvidia-smi"], "rocm"),
        ([], ["zeus", "amdsmi", "nvidia-ml-py"], None),
        ([], ["pytorch", "cudnn", "amdsmi"], "cuda"),
        ([], ["hip-runtime-amd", "nvidia-ml-py"], "rocm"),
        ([], ["amd"], "rocm"),
        (["NVIDIA_VISIBLE_DEVICES"], ["numpy"], "cuda"),
        (["PATH"], ["numpy"], None),
    ],
)
def test_image_has_one_accelerator_with_a_scenario_or_without(variables, packages, accelerator):
    assert of_image(variables, packages) == accelerator


def test_cuda_image_with_both_vendors_management_libraries_gets_the_gpu(harness, images):
    sites = [unpacked_wheel(pin) for pin in ("amdsmi==7.0.2", "nvidia-ml-py==13.615.71")]
    files = {f"site/{path.relative_to(site)}": path.read_bytes() for site in sites for path in site.rglob("*") if path.is_file()}  # fmt: skip
    lines = "COPY site /usr/local/lib/python3.11/dist-packages\nENV CUDA_VERSION=12.4.1"
    nvidia_host(harness)
    with_toolkit(harness)
    run = harness.qualify(images.derive(lines, files, parent=images.base), None, "--only", "gpu-stack-usr")
    facts = run["gpu-stack-usr"]["facts"]
    assert "amdsmi" in facts["installed"]
    assert (run.report["runner"]["accelerator"], facts["accelerator"]) == ("cuda", "cuda")
