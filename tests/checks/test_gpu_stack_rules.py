import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.checks.gpu.stack import builds, fleet, variables, versions, wheels
from harness.checks.gpu.stack.queries import Metadata
from harness.checks.gpu.stack.tables import tables


def levels(findings):
    return [finding.level for finding in findings]


def packages(*pins):
    return builds.packages(Metadata(versions=dict(pin.split("==") for pin in pins)))


@pytest.mark.parametrize(
    ("pin", "build", "cuda"),
    [
        ("torch==2.5.1+cpu", "cpu", ()),
        ("torch==2.5.1+cu124", "cuda", (12, 4)),
        ("torchvision==0.20.1+rocm6.2", "rocm", ()),
        ("flash-attn==2.8.3+cu12torch2.8cxx11abitrue", "cuda", (12,)),
        ("jaxlib==0.4.23+cuda12.cudnn89", "cuda", (12,)),
        ("nvidia-cuda-runtime-cu11==11.8.89", "cuda", (11, 8)),
        ("nvidia-cublas==13.1.0.3", "cuda", (13,)),
        ("nvidia-cufft==12.0.0.61", "cuda", ()),  # CUDA 13's, whatever its own number says
        ("nvidia-cudnn-cu12==9.10.2.21", "cuda", (12,)),
        ("cuda-core==1.3.1", "cuda", ()),
        ("cupy-cuda117==10.6.0", "cuda", (11,)),
        ("hip-python==10.0.0", "rocm", ()),
    ],
)
def test_build_is_read_from_real_names_and_versions(pin, build, cuda):
    assert [(package.build, package.cuda) for package in packages(pin)] == [(build, cuda)]


def test_wheels_that_cpu_images_have_too_do_not_make_a_gpu_image():
    found = packages(
        "xgboost==3.0", "nvidia-nccl-cu12==2.27.5", "nvidia-ml-py==13.0", "tensorflow==2.20", "bitsandbytes==0.50"
    )
    assert wheels.accelerator_of(found) == "none"
    assert not list(wheels.mismatched(found, "rocm"))


def test_other_vendors_libraries_alone_are_suspicious():
    assert levels(wheels.mismatched(packages("nvidia-cublas-cu12==12.8"), "rocm")) == ["suspicious"]
    assert levels(wheels.mismatched(packages("nvidia-cublas-cu12==12.8", "hip-python==10.0"), "rocm")) == []


@pytest.mark.parametrize(
    ("cuda", "driver", "expected"),
    [
        ((12, 0), "525.60.13", []),
        ((12, 0), "525.60.12", ["certain"]),
        ((12, 0), "525", []),
        ((12, 8), "535.104.05", ["advice"]),
        ((12, 8), "570.100", []),  # 100 is after 26
        ((11, 8), "580", []),
        ((13, 9), "580.65.06", []),
        ((14, 0), "570", ["certain"]),
    ],
)
def test_toolkit_against_the_driver(cuda, driver, expected):
    assert levels(fleet.toolkit_fit(fleet.Need(cuda, "x"), driver, None)) == expected


def test_driver_with_nothing_to_compare_is_not_passed():
    assert fleet.cannot_compare(None)
    assert fleet.cannot_compare(fleet.Need((14, 0), "x"))
    assert not fleet.cannot_compare(fleet.Need((13, 9), "x"))


@pytest.mark.parametrize(
    ("env", "driver", "expected"),
    [
        ({"NVIDIA_REQUIRE_CUDA": "cuda>=12.4"}, "550.54.14", []),
        ({"NVIDIA_REQUIRE_CUDA": "cuda>=12.10"}, "575", ["certain"]),
        ({"NVIDIA_REQUIRE_CUDA": "cuda=12.0.0"}, "525", []),
        ({"NVIDIA_REQUIRE_CUDA": "cuda>=12.4 driver>=535"}, "535", []),
        ({"NVIDIA_REQUIRE_CUDA": "cuda>=12.4,driver>=535"}, "535", ["certain"]),
        ({"NVIDIA_REQUIRE_CUDA": "driver>=535.100"}, "535", ["advice"]),
        ({"NVIDIA_REQUIRE_CUDA": "cuda>=14.0"}, "700", ["advice"]),
        ({"NVIDIA_REQUIRE_CUDA": "cuda>=12.0", "NVIDIA_REQUIRE_DRIVER": "driver>=560"}, "535", ["certain"]),
        ({"NVIDIA_REQUIRE_CUDA": "cuda>=12.4", "NVIDIA_DISABLE_REQUIRE": "true"}, "470", []),
        ({"NVIDIA_REQUIRE_CUDA": "", "NVIDIA_REQUIRE_JETPACK": "csv-mounts=all"}, "470", []),
        ({"CUDA_VERSION": "12.4.1"}, "535", ["certain"]),
        ({"NVIDIA_REQUIRE_CUDA": "cuda >= 12.4"}, None, ["suspicious"]),
        ({"NVIDIA_REQUIRE_CUDA": "brand>tesla"}, None, ["suspicious"]),
    ],
)
def test_requirements_are_read_as_the_container_toolkit_reads_them(env, driver, expected):
    assert levels(fleet.requirements(env, driver)) == expected


@given(
    st.lists(
        st.sampled_from(["cuda", "driver", "brand", ">=", "<", "=", "!", "12", ".", "535", ",", " "])
        | st.text(max_size=2)
    ).map("".join)
)
def test_any_requirement_gives_at_most_one_finding_and_never_raises(text):
    assert len(list(fleet.requirements({"NVIDIA_REQUIRE_CUDA": text}, "535.104"))) <= 1


@pytest.mark.parametrize(
    ("value", "computes", "expected"),
    [
        ("", True, []),
        ("all", True, []),
        ("compute,video", True, []),
        ("utility", True, ["certain"]),
        ("utility", False, ["suspicious"]),
        ("compute,utilty", True, ["suspicious"]),
    ],
)
def test_capabilities(value, computes, expected):
    assert levels(variables.capabilities({"NVIDIA_DRIVER_CAPABILITIES": value}, computes)) == expected


def test_each_paired_driver_reports_its_own_cuda():
    for cuda, driver in tables().paired.items():
        assert versions.newest_cuda(versions.parse(driver)) == versions.parse(cuda)
