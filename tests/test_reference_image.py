"""The real reference image, with its gigabyte of wheels, through the committed scenarios."""

import subprocess

import pytest

from tests.support.cli import Harness
from tests.support.docs import save_example, scenarios_in
from tests.support.sharing import ROOT


def qualified(folder, flavour):
    subprocess.run(["make", "reference"], cwd=ROOT, check=True, capture_output=True)
    run = Harness(folder).run("qualify", "--scenario", ROOT / f"scenarios/trainer-{flavour}.yaml")
    # A busy machine may overrun the scenario's budget, and no test depends on speed.
    return run.expect(1 if run.failed == ["cold-start"] else 0)


@pytest.fixture(scope="module")
def cuda(images, tmp_path_factory):
    assert images.base
    return qualified(tmp_path_factory.mktemp("cuda"), "cuda")


def test_cuda_scenario_builds_and_qualifies(cuda):
    assert cuda.report["scope"] == "cpu-only"
    assert [cuda.statuses[name] for name in ("sync", "native", "device")] == ["passed", "passed", "skipped"]
    assert cuda["cold-start"]["facts"]["max"] == 30


@pytest.mark.usefixtures("cuda")
def test_rocm_scenario_builds_and_qualifies(tmp_path):
    assert qualified(tmp_path, "rocm")["sync"]["facts"]["extras"] == ["rocm"]


def test_discovery_qualifies_it(harness, cuda):
    assert harness.qualify(cuda.report["subject"]["reference"]).expect(0)["sync"]["facts"]["extras"] == ["cuda12"]


@pytest.mark.large  # test_discovery.py does the same to a small image
def test_discovery_rejects_it_once_its_cache_is_emptied(harness, images, cuda):
    image = cuda.report["subject"]["reference"]
    emptied = images.build(f"FROM {image}\nRUN rm -rf /opt/uv-cache/* # {cuda.report['subject']['id']}")
    assert harness.qualify(emptied).expect(1).failed == ["sync"]


def test_certificates_of_the_building_host_are_not_shipped(harness, cuda):
    checks = "- {kind: file, path: '/usr/local/share/ca-certificates/*', exists: false}"
    harness.qualify(cuda.report["subject"]["id"], checks).expect(0)


@pytest.mark.parametrize("example", scenarios_in("README.md", "docs/guides/scenarios.md"))
def test_documented_example_qualifies_it(harness, cuda, example):
    image = cuda.report["subject"]["id"]
    harness.run("qualify", "--image", image, "--scenario", save_example(harness.folder, example)).expect(0)
