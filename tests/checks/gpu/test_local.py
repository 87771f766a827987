"""`--target local`, as in a pod or a Slurm job; and what a run may claim."""

import pytest

from harness.checks.gpu.compute.check import GpuCheck
from tests.support.drivers import standin_driver
from tests.support.hardware import nvidia_job, nvidia_uuid

CHECKS = "[{id: cpu, kind: command, run: 'true'}, {id: device, kind: gpu}]"


@pytest.fixture(scope="module")
def driver(module_harness):
    folder = module_harness.write("driver/libcuda.so.1", standin_driver("cuda")).parent
    return {"LD_LIBRARY_PATH": str(folder), "STANDIN_GPUS": "4"}


def names(run):
    return [gpu["name"] for gpu in run.report["runner"]["gpus"]]


def test_verified_kernel_makes_the_scope_gpu(harness, driver):
    nvidia_job(harness, 4, given=range(4))
    run = harness.local(CHECKS, "--gpu", "require", env=driver).expect(0)
    assert (run.report["scope"], len(names(run))) == ("gpu", 4)


def test_one_bad_device_is_an_error_that_claims_no_gpu_even_as_a_warning(harness, driver):
    nvidia_job(harness, 4, given=range(4))
    env = {**driver, "STANDIN_FAULT": "kernel=wrong", "STANDIN_ON": "3"}
    assert harness.local("- {kind: gpu, severity: warning}", env=env).expect(2).report["scope"] == "cpu-only"


def test_gpus_picks_among_the_jobs_own_devices(harness, driver):
    nvidia_job(harness, 4, given=range(4))
    slurm = {**driver, "CUDA_VISIBLE_DEVICES": "2,3"}
    assert names(harness.local(CHECKS, "--gpus", "device=1", env=slurm).expect(0)) == ["Stand-in 3"]
    assert "has no GPU GPU-0" in harness.local(CHECKS, "--gpus", nvidia_uuid(0), env=slurm).expect(2).stderr


def test_gpus_that_the_driver_does_not_list_are_noted(harness, driver):
    nvidia_job(harness, 4, given=range(4))
    run = harness.local(CHECKS, env={**driver, "STANDIN_GPUS": "3"}).expect(0)
    assert "the driver listed 3 of the 4 GPUs passed through; the rest were not checked" in run.report["notes"]


@pytest.mark.parametrize(("given", "env"), [((), {}), (range(4), {"CUDA_VISIBLE_DEVICES": "NoDevFiles"})])
def test_job_that_was_given_none_of_its_machines_gpus_skips_the_check(harness, driver, given, env):
    nvidia_job(harness, 4, given)
    checks = CHECKS.replace("kind: gpu", "kind: gpu, needs_gpu: false" if given else "kind: gpu")
    run = harness.local(checks, env={**driver, **env}).expect(0)
    assert (run["device"]["status"], run["device"]["needs_gpu"], run.report["scope"]) == ("skipped", True, "cpu-only")


def test_no_key_is_required():
    assert GpuCheck().needs_gpu
    assert GpuCheck(venv_from="sync").all_needs == ("sync",)


def test_unknown_framework_is_bad_input(harness):
    assert "'torch'" in harness.local("- {kind: gpu, frameworks: [pytorch]}").expect(2).stderr
