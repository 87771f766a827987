"""What only a real GPU can prove. `make test-gpu` and the GPU kit run these, and fail on a machine that has none.

The kit carries only this folder, tests/support/cli.py and the harness's own dependencies.
"""

import os
import re
import sys

import pytest

from harness.probe.gpu import hardware
from tests.support.cli import Harness

_ORDER = ("test_kernel", "test_predictions", "test_container", "test_frameworks")


@pytest.hookimpl(trylast=True)
def pytest_collection_modifyitems(config, items):
    """Cheapest first, for a run that is cut short."""
    if config.getoption("markexpr") == "gpu":
        items.sort(key=lambda item: _ORDER.index(item.path.stem) if item.path.stem in _ORDER else len(_ORDER))


@pytest.fixture(scope="session")
def vendors(request):
    if request.config.getoption("markexpr") != "gpu":
        pytest.skip("needs a real GPU: make test-gpu")
    found = hardware.detect(os.environ.get("HARNESS_HOST_ROOT") or "/")
    # A sandbox may have NVIDIA's nodes and none of its files in /proc.
    names = [name for name, vendor in found.items() if vendor["has_nodes"] and (vendor["gpus"] or name == "cuda")]
    return names or pytest.fail("this machine shows no GPU: no /dev/nvidiactl, and none behind /dev/kfd", pytrace=False)


@pytest.fixture(scope="session", autouse=True)
def accelerator(vendors):
    return vendors[0]


@pytest.fixture(scope="session")
def nvidia(accelerator):
    if accelerator != "cuda":
        pytest.skip("needs an NVIDIA GPU")


@pytest.fixture(scope="session")
def harness_named(tmp_path_factory):
    def make(name):
        harness = Harness(tmp_path_factory.mktemp(re.sub(r"\W", "_", name)))
        # The machine is under test, with all its variables. Its PYTHONPATH is for the checks, and not for the harness.
        harness.env, harness.command = dict(os.environ), [sys.executable, "-I", "-m", "harness"]
        return harness

    return make


@pytest.fixture
def harness(harness_named, request):
    return harness_named(request.node.name)


@pytest.fixture(scope="session")
def kernel_run(harness_named):
    """Not judged here: a GPU that computes wrongly still says what it is, and other tests can go on."""
    return harness_named("kernel").local("- {id: device, kind: gpu}", "--gpu", "require")


@pytest.fixture(scope="session")
def gpus(kernel_run):
    if not kernel_run["device"]["facts"].get("devices"):
        pytest.fail(f"the driver listed no GPU: {kernel_run['device']['summary']}", pytrace=False)
    return kernel_run.report["runner"]["gpus"]
