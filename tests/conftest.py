import os
import signal
import socket
import uuid

import pytest
from hypothesis import HealthCheck, settings

from tests.support.cli import Harness
from tests.support.cluster import stop as stop_cluster
from tests.support.images import Images, claim_kept_images, connect, remove_images, remove_untagged_images
from tests.support.registry import running_registry
from tests.support.second_engine import use_if_asked_for
from tests.support.sharing import ROOT

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would every process that a test interrupts.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)

# Set before the workers start, so that they share their images and the first process can remove them.
SESSION = os.environ.setdefault("HARNESS_TEST_SESSION", uuid.uuid4().hex[:8])
if "HARNESS_TEST_OWNER" not in os.environ:
    keeps = os.environ.get("HARNESS_TEST_KEEP_IMAGES") == "1"
    os.environ["HARNESS_TEST_OWNER"] = (keeps and claim_kept_images()) or SESSION
OWNER = os.environ["HARNESS_TEST_OWNER"]
# Started first, so that no worker is left alone with one of them at the end.
SLOWEST = (
    "test_gallery",
    "test_reference_image",
    "test_discovery",
    "test_broken_images",
    "test_against_the_tool",
    "test_kit",
)
# Left out of `make quick`, and only of that: each downloads something large, or starts many processes.
SLOW = (
    "adoption/test_action.py",
    "adoption/test_workflow.py",
    "binaries/test_device_code.py",
    "checks/gpu/test_cuda.py",
    "checks/gpu/test_frameworks.py",
    "checks/gpu/test_jit.py",
    "checks/gpu/test_kit.py",
    "checks/test_native_wheels.py",
    "checks/test_uv_sync_contents.py",
    "doctor/test_prune.py",
    "doctor/test_venv.py",
    "lint/test_growth.py",
    "prewarm/test_modal.py",
    "release/test_cosign.py",
    "release/test_faults.py",
    "release/test_rollback.py",
    "report/test_pages.py",
    "run/test_acceptance.py",
    "test_waits.py",
    "testing/test_pytest_check.py",
)


def pytest_configure(config):
    use_if_asked_for(config)


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.stem not in SLOWEST)
    slow = {ROOT / "tests" / name for name in SLOW}
    for item in items:
        if item.path in slow:
            item.add_marker(pytest.mark.slow)
        if "engine" in item.fixturenames:
            item.add_marker(pytest.mark.engine)


def pytest_sessionfinish(session):
    if hasattr(session.config, "workerinput"):
        return
    stop_cluster(session.config._tmp_path_factory.getbasetemp())
    if client := connect():
        remove_images(client, SESSION)
        if OWNER != SESSION:
            remove_untagged_images(client, OWNER)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and os.environ.get("CI") == "true" and not item.get_closest_marker("gpu"):
        report.outcome = "failed"
        report.longrepr = f"only real-GPU tests may skip under CI=true: {report.longrepr}"
    return report


@pytest.fixture(scope="session")
def shared_folder(tmp_path_factory):
    """One folder for all workers."""
    own = tmp_path_factory.getbasetemp()
    return own.parent if os.environ.get("PYTEST_XDIST_WORKER") else own


@pytest.fixture(scope="session")
def engine():
    return connect() or pytest.skip("no Docker engine answers")


@pytest.fixture
def engine_socket(engine):
    """Opens a new connection to the engine, for a proxy to stand in front of."""
    if not (path := getattr(getattr(engine.api, "_custom_adapter", None), "socket_path", None)):
        pytest.skip("the engine is not on a Unix socket")

    def opened():
        client = socket.socket(socket.AF_UNIX)
        client.connect(path)
        return client

    return opened


@pytest.fixture(scope="session")
def images(engine, shared_folder):
    return Images(engine, SESSION, OWNER, shared_folder)


@pytest.fixture
def harness(tmp_path):
    return Harness(tmp_path)


@pytest.fixture(scope="module")
def module_harness(tmp_path_factory):
    """For one run that several tests read."""
    return Harness(tmp_path_factory.mktemp("run"))


@pytest.fixture(scope="module")
def registry(engine, tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry")) as running:
        yield running
