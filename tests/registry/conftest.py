import json
import os

import pytest

from tests.support.registry import running_registry


@pytest.fixture(scope="module")
def guarded(tmp_path_factory):
    """A registry with a password. Unlike `registry`, it needs no engine."""
    with running_registry(tmp_path_factory.mktemp("guarded")) as running:
        yield running


@pytest.fixture(autouse=True)
def docker_config(tmp_path, monkeypatch):
    """Writes the config.json that this test's client sees. The machine's own settings are out of sight."""
    for name in list(os.environ):
        if name.lower().endswith(("_proxy", "_ca_bundle")) or name in ("REGISTRY_AUTH_FILE", "XDG_RUNTIME_DIR"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("DOCKER_CONFIG", str(tmp_path))

    def write(config):
        text = config if isinstance(config, str) else json.dumps(config)
        (tmp_path / "config.json").write_text(text)

    return write
