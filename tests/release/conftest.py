import pytest

from tests.support.evidence import Desk
from tests.support.oci import Repo
from tests.support.registry import running_registry


@pytest.fixture(scope="module")
def staging(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("staging"), auth=None) as running:
        yield running


@pytest.fixture(scope="module")
def production(tmp_path_factory):
    """With a password."""
    with running_registry(tmp_path_factory.mktemp("production")) as running:
        yield running


@pytest.fixture
def sign_in(harness, production, monkeypatch):
    """For the command, and for promotions in this process."""

    def sign_in(*addresses):
        folder = str(harness.write("docker/config.json", production.docker_config(*addresses)).parent)
        harness.env["DOCKER_CONFIG"] = folder
        monkeypatch.setenv("DOCKER_CONFIG", folder)

    for name in ("REGISTRY_AUTH_FILE", "XDG_RUNTIME_DIR"):
        monkeypatch.delenv(name, raising=False)
    sign_in()
    return sign_in


@pytest.fixture
def source(staging):
    return Repo(staging.address)


@pytest.fixture
def target(production, sign_in):
    return Repo(production.address)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)
