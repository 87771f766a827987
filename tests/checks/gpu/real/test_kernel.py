"""The `gpu` check on the real driver: what it proves, what it reports, and what it must not pass."""

import csv
import json
import shutil
import subprocess

import pytest

pytestmark = pytest.mark.gpu

DEVICE = "- {id: device, kind: gpu}"
HIDING = {"cuda": "CUDA_VISIBLE_DEVICES", "rocm": "HIP_VISIBLE_DEVICES"}


def test_kernel_runs_on_each_gpu(kernel_run, accelerator):
    report = kernel_run.expect(0).report
    gpus = report["runner"]["gpus"]
    assert report["scope"] == "gpu"
    assert [device["verified"] for device in kernel_run["device"]["facts"]["devices"]] == [True] * len(gpus)
    assert all(gpu["architecture"].startswith("sm_" if accelerator == "cuda" else "gfx") for gpu in gpus)
    assert all(gpu["memory"] > 1 << 28 for gpu in gpus)


@pytest.mark.parametrize("vendor", HIDING)
def test_scenario_gets_only_a_gpu_of_its_own_vendor(harness, vendors, vendor):
    run = harness.local(DEVICE, "--gpu", "require", top=f"accelerator: {vendor}")
    assert (run.code == 0, run.report["scope"] == "gpu") == (vendor in vendors,) * 2, run.stdout


def test_reported_gpus_are_as_nvidia_smi_has_them(nvidia, gpus):
    if not shutil.which("nvidia-smi"):
        pytest.skip("nvidia-smi is not on PATH")
    query = [
        "nvidia-smi",
        "--query-gpu=uuid,name,compute_cap,driver_version,memory.total",
        "--format=csv,noheader,nounits",
    ]
    lines = subprocess.check_output(query, text=True, timeout=60).splitlines()
    listed = {uuid: rest for uuid, *rest in csv.reader(lines, skipinitialspace=True)}
    for gpu in gpus:
        assert gpu["uuid"] in listed
        name, capability, driver, mebibytes = listed[gpu["uuid"]]
        assert (gpu["architecture"], gpu["driver"]) == (f"sm_{capability.replace('.', '')}", driver)
        assert gpu["name"].partition(" MIG ")[0] == name
        if " MIG " not in gpu["name"] and mebibytes.isdigit():
            assert gpu["memory"] == pytest.approx(int(mebibytes) << 20, rel=0.1)  # the driver keeps some


@pytest.mark.parametrize("form", ["count", "index", "uuid"])
def test_gpus_option_leaves_the_one_gpu_that_it_names(harness, gpus, form):
    if form == "uuid" and (not gpus[-1]["uuid"] or " MIG " in gpus[-1]["name"]):
        pytest.skip("this GPU has no UUID of its own")
    choice = {"count": "1", "index": f"device={len(gpus) - 1}", "uuid": gpus[-1]["uuid"]}[form]
    run = harness.local(DEVICE, "--gpu", "require", "--gpus", choice).expect(0)
    (used,) = run.report["runner"]["gpus"]
    assert run.report["scope"] == "gpu"
    assert used["uuid"] in [gpu["uuid"] for gpu in (gpus[-1:] if form == "uuid" else gpus)]


def test_gpu_that_the_machine_lacks_is_an_error(harness, gpus):
    run = harness.local(DEVICE, "--gpu", "require", "--gpus", "device=63").expect(2)
    assert "63" in run.stdout + run.stderr


def test_job_whose_gpus_are_hidden_does_not_pass(harness, accelerator):
    run = harness.local(DEVICE, "--gpu", "require", env={HIDING[accelerator]: "-1"})
    assert (run.code != 0, run.report["scope"]) == (True, "cpu-only"), run.stdout


def test_drivers_own_refusal_of_hidden_gpus_names_the_variable(harness, accelerator):
    run = harness.local(json.dumps([{"id": "device", "kind": "gpu", "env": {HIDING[accelerator]: "-1"}}])).expect(2)
    assert f"{HIDING[accelerator]}='-1'" in run.says("device")
    assert run.report["scope"] == "cpu-only"


def test_demands_on_the_hardware_are_judged_exactly(harness, gpus):
    least = min(gpu["memory"] for gpu in gpus)
    demands = {
        "met": {"count": len(gpus), "min_memory": least, "name": "|".join(gpu["architecture"] for gpu in gpus)},
        "one-more": {"count": len(gpus) + 1},
        "larger": {"min_memory": least + 1},
        "another": {"name": "no such GPU"},
    }
    run = harness.local(json.dumps([{"id": name, "kind": "gpu", **keys} for name, keys in demands.items()])).expect(2)
    assert run.statuses == {"met": "passed", "one-more": "error", "larger": "error", "another": "error"}
