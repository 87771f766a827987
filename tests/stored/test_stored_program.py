"""A program that was written against an earlier release still runs. Add programs here; never edit one."""

import sys
from pathlib import Path

import pytest

from tests.support.registry import running_registry

PROGRAM = Path(__file__).with_name("program-1") / "program.py"


@pytest.fixture(scope="module")
def open_registry(tmp_path_factory):
    with running_registry(tmp_path_factory.mktemp("registry"), auth=None) as running:
        yield running


@pytest.mark.parametrize("part", ["cli", "release", "api", "pytest"])
def test_program_of_commit_2989901(harness, images, open_registry, part):
    harness.command = [sys.executable, PROGRAM]
    harness.run(part, images.working, images.name("program", open_registry.address), images.label).expect(0)
