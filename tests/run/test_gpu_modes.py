"""The runner's GPUs are stood in for by the files that the kernel would show; the engine is real."""

import re

from tests.support.hardware import amd_host, nvidia_host, nvidia_uuid

CHECKS = """
    - {id: cpu, kind: command, run: "true"}
    - {id: device, kind: command, run: "true", needs_gpu: true}
    - {id: after, kind: command, run: "true", needs: [device]}
"""
BUDGET = "budgets: [{id: time, checks: [cpu, after], max: 10m}]"


def test_auto_with_no_gpu_skips_what_needs_one_and_claims_none(harness, images):
    run = harness.qualify(images.base, CHECKS, top=BUDGET).expect(0)
    assert run.statuses == {"cpu": "passed", "device": "skipped", "after": "skipped", "time": "skipped"}
    assert run.report["scope"] == "cpu-only"


def test_require_with_no_gpu_is_incomplete(harness, images):
    run = harness.qualify(images.base, CHECKS, "--gpu", "require").expect(3)
    assert run.report["reason"] == "a GPU is required, but this runner has no GPU"


def test_a_failure_outranks_a_missing_gpu(harness):
    harness.local("- {kind: command, run: 'false'}", "--gpu", "require").expect(1)


def test_run_in_which_everything_needs_a_gpu_checked_nothing(harness):
    run = harness.local("- {kind: command, run: 'true', needs_gpu: true}", "--gpu", "off").expect(3)
    assert run.report["reason"] == "nothing was checked"


def test_gpu_that_the_engine_cannot_pass_through_is_an_error_unless_gpu_is_off(harness, images):
    """No machine has this UUID, so an engine with NVIDIA's toolkit refuses it too."""
    nvidia_host(harness)
    run = harness.qualify(images.base, CHECKS, "--accelerator", "cuda", "--gpus", nvidia_uuid(0)).expect(2)
    assert "the engine cannot pass this runner's GPUs through" in run.stderr
    assert re.search('could not select device driver "nvidia"|nvidia-container|CDI', run.report["error"]["found"])
    assert run.report["runner"]["driver"] == "570.86.15"
    assert images.leftovers(run.report["run_id"]) == []
    harness.qualify(images.base, CHECKS, "--gpu", "off").expect(0)


def test_gpu_with_no_driver_is_an_error(harness, images):
    harness.write("host/sys/bus/pci/devices/0000:01:00.0/vendor", "0x10de\n")
    harness.write("host/sys/bus/pci/devices/0000:01:00.0/class", "0x030200\n")
    assert "no NVIDIA driver" in harness.qualify(images.base, CHECKS).expect(2).stderr


def test_rocm_nodes_reach_a_non_root_user_through_their_numeric_group(harness, images):
    amd_host(harness, gid=4242)
    checks = """
        - id: device
          kind: command
          run: "exec 3<>/dev/kfd 4<>/dev/dri/renderD128; id -G"
          stdout: '\\b4242\\b'
          needs_gpu: true
    """
    run = harness.qualify(images.runtime, checks, "--gpu", "require", top="container: {user: sky}").expect(3)
    assert run.statuses == {"device": "passed"}
    assert run.report["runner"]["gpus"][0]["name"] == "gfx942"
    assert (run.report["scope"], run.report["reason"]) == (
        "cpu-only",
        "a GPU is required, but no check ran a kernel on it",
    )


def test_image_for_another_accelerator_gets_no_gpu(harness, images):
    amd_host(harness)
    run = harness.qualify(images.base, CHECKS, top="accelerator: cuda").expect(0)
    assert run["device"]["summary"] == "needs a GPU, and this runner has no cuda GPU"
