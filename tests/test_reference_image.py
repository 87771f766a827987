"""The real reference image, with its gigabyte of wheels, through the committed scenarios."""

import subprocess

import pytest

from tests.support.cli import Harness
from tests.support.docs import save_example, scenarios_in
from tests.support.sharing import ROOT


def qualified(folder, flavour):
    subprocess.run(["make", "reference"], cwd=ROOT, check=True, capture_output=True)
    run = Harness(folder).run("qualify", "--scenario", ROOT / f"scenarios/trainer-{flavour}.yaml")
    # A busy machine may overrun the budget, so the outcome is held to the times of the checks, whatever they were.
    work = sum(run[name]["work_seconds"] or 0 for name in ("sync", "native"))
    budget = run["cold-start"]
    assert list(budget["facts"].get("checks", ())) == ["sync", "native"], run.stdout
    assert (budget["facts"]["seconds"], budget["facts"]["max"]) == (pytest.approx(work, abs=0.01), 30), run.stdout
    assert (budget["status"], run.failed) == (("failed", ["cold-start"]) if work > 30 else ("passed", [])), run.stdout
    return run.expect(1 if work > 30 else 0)


@pytest.fixture(scope="module")
def cuda(images, tmp_path_factory):
    assert images.base
    return qualified(tmp_path_factory.mktemp("cuda"), "cuda")


def test_cuda_scenario_builds_and_qualifies(cuda):
    assert cuda.report["scope"] == "cpu-only"
    assert [cuda.statuses[name] for name in ("sync", "native", "device")] == ["passed", "passed", "skipped"]


def test_cuda_scenario_rejects_it_for_a_budget_that_no_machine_meets(harness, cuda):
    scenario = f"version: 1\nextends: {ROOT}/scenarios/trainer-cuda.yaml\nbudgets: [{{id: cold-start, checks: [sync, native], max: 1ms}}]"
    options = ("--scenario", harness.write("tight.yaml", scenario), "--only", "cold-start")
    run = harness.run("qualify", "--image", cuda.report["subject"]["id"], *options).expect(1)
    assert run.failed == ["cold-start"]


@pytest.mark.usefixtures("cuda")
def test_rocm_scenario_builds_and_qualifies(tmp_path):
    assert qualified(tmp_path, "rocm")["sync"]["facts"]["extras"] == ["rocm"]


def test_discovery_qualifies_it(harness, cuda):
    assert harness.qualify(cuda.report["subject"]["reference"]).expect(0)["sync"]["facts"]["extras"] == ["cuda12"]


def test_discovery_rejects_it_once_its_cache_is_emptied(harness, images, cuda):
    image = cuda.report["subject"]["reference"]
    emptied = images.build(f"FROM {image}\nRUN rm -rf /opt/uv-cache/*")
    assert harness.qualify(emptied).expect(1).failed == ["sync"]


def test_certificates_of_the_building_host_are_not_shipped(harness, cuda):
    checks = "- {kind: file, path: '/usr/local/share/ca-certificates/*', exists: false}"
    harness.qualify(cuda.report["subject"]["id"], checks).expect(0)


@pytest.mark.parametrize("example", scenarios_in("README.md", "docs/guides/scenarios.md"))
def test_documented_example_qualifies_it(harness, cuda, example):
    image = cuda.report["subject"]["id"]
    harness.run("qualify", "--image", image, "--scenario", save_example(harness.folder, example)).expect(0)
