import pytest

from harness.run.accelerator import of_image


@pytest.mark.parametrize(
    ("variables", "packages", "accelerator"),
    [
        (["CUDA_VERSION", "PYTORCH_ROCM_ARCH"], [], "cuda"),
        (["CUDA_VERSION", "ROCM_PATH"], [], "cuda"),
        (["ROCM_PATH"], ["nvidia-cublas-cu12"], "rocm"),
        ([], ["amdsmi", "cupy-cuda12x"], "cuda"),
        (["NVIDIA_VISIBLE_DEVICES"], ["numpy"], "cuda"),
        (["PATH"], ["numpy"], None),
    ],
)
def test_image_has_one_accelerator_with_a_scenario_or_without(variables, packages, accelerator):
    assert of_image(variables, packages) == accelerator
