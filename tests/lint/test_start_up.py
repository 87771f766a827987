"""Lint validates every check of a scenario, and loads as little as it can of the code that runs them."""

import subprocess
import sys

import pytest

from harness.checks.kinds import KEYS, KINDS, keys_named, kind_named
from tests.support.source import lint, pattern, write_project


@pytest.mark.parametrize("name", KEYS)
def test_keys_are_validated_as_the_whole_kind_would(name):
    keys, kind = keys_named(name), kind_named(name)
    assert issubclass(kind, keys)
    assert repr(keys.model_fields) == repr(kind.model_fields)
    assert keys.__pydantic_decorators__.model_validators.keys() == kind.__pydantic_decorators__.model_validators.keys()
    for part in ("purpose", "venv_source", "all_needs", "host_files", "variables"):  # what loading a scenario reads
        assert getattr(keys, part) is getattr(kind, part)
    assert kind.run is not keys.run


def test_keys_come_without_the_code_that_runs_them():
    program = (
        "import sys, harness.lint.command, harness.checks.kinds as k; [*map(k.keys_named, k.KEYS)]; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {KINDS[name].partition(":")[0] for name in KEYS}.isdisjoint(loaded)


def test_mistake_in_a_check_that_lint_does_not_judge_is_still_an_error(harness, lock):
    write_project(harness, pattern(), lock)
    assert "did you mean 'requires'" in lint(harness, "- {kind: gpu-arch, require: sm_90}").expect(2).stderr
