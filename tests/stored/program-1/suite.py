"""A user's testinfra suite, written against commit 2989901. Never edit it."""

import pytest


def test_host(host):
    assert host.user().name == "sky"
    assert host.file("/opt/app/uv.lock").user == "sky"
    assert host.run("exit 3").rc == 3


def test_synced_venv(synced_venv):
    assert synced_venv.run("python -c 'import fastmath'").succeeded
    assert synced_venv.check_output(f"{synced_venv.python} -c 'import sys; print(sys.prefix)'") == synced_venv.path


@pytest.mark.gpu
def test_gpu(host):
    assert host.run("nvidia-smi -L").succeeded
