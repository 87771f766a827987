import random

import pytest

from tests.support.runner import scratch_runner
from tests.support.wheels import sdist, wheel


@pytest.fixture(scope="session")
def wheels(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheels")
    weights = random.Random(0).randbytes(4_000_000)
    for name, content in (
        wheel("big", {"big/__init__.py": "SIZE = 4", "big/weights.bin": weights}),
        wheel("plain", {"plain.py": "NAME = 'plain'"}),
        sdist("fromsource"),
    ):
        (folder / name).write_bytes(content)
    return folder


@pytest.fixture
def runner(wheels):
    with scratch_runner(wheels) as made:
        yield made
