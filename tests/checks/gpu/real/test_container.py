"""A real GPU, passed through a real engine."""

import json
import os

import pytest

pytestmark = pytest.mark.gpu


@pytest.fixture
def container(accelerator):
    """The test image has no ROCm, so it borrows the runner's."""
    rocm = os.path.realpath(os.environ.get("ROCM_PATH", "/opt/rocm"))
    mounts = [{"source": rocm, "target": "/opt/rocm", "read_only": True}] if accelerator == "rocm" else []
    return f"container: {json.dumps({'user': 'sky', 'mounts': mounts})}"


@pytest.mark.parametrize("choice", ["1", "device=0"])
def test_kernel_runs_on_the_one_gpu_that_a_container_is_given(harness, images, container, choice):
    run = harness.qualify(
        images.runtime, "- {id: device, kind: gpu}", "--gpu", "require", "--gpus", choice, top=container
    )
    assert [device["verified"] for device in run.expect(0)["device"]["facts"]["devices"]] == [True]
