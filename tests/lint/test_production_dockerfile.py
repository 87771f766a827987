"""Lint answers on a Dockerfile of production size, with apt, curl, loops, source builds and several syncs."""

from pathlib import Path

import pytest

from tests.support.images import PYPROJECT
from tests.support.source import CHECKS, lint, write_project

DOCKERFILE = Path(__file__).with_name("production.Dockerfile").read_text()
SCENARIO = CHECKS.replace("extras: [cuda]", 'extras: [cuda], python: "3.12"')
TWO_FILES = "/opt/app/pyproject.toml /opt/app/uv.lock ./"
CACHE = "COPY --from=builder --chown=sky:sky /opt/uv-cache /opt/uv-cache"
# The text and its replacement; the check that fails; the start of the line that it names; and what it says.
FAULTS = {
    "dropped extra": (' --extra "$extra"', "", "sync", "RUN uv sync --frozen --no-install-project --only", "without extra cuda"),
    "another extra": ('EXTRAS="cuda"', 'EXTRAS="rocm"', "sync", "RUN uv sync --frozen --no-install-project --only", "without extra cuda"),
    "cache not copied": (CACHE, "", "sync", "FROM system\n", "does not reach the final stage"),
    "cache cleaned": ("uv cache prune", "uv cache clean", "sync", "RUN uv cache clean", "is not kept"),
    "cache removed": ("/var/log/*", "/opt/uv-cache/*", "sync", "RUN install -d -o sky", "is not kept"),
    "wrong Python": ("PYTHON=3.12", "PYTHON=3.13", "sync", "RUN uv sync --frozen --no-install-project --only", "for Python 3.13, but the sync uses 3.12"),
    "whole folder": (TWO_FILES, "/opt/app/ ./", "tree", "COPY --from=builder --chown=sky:sky /opt/app/", "gets unexpected src/"),
}  # fmt: skip


def test_unbroken_file_has_no_warning(harness, lock):
    assert DOCKERFILE.count("\n") >= 150
    write_project(harness, DOCKERFILE, lock)
    run = lint(harness, SCENARIO).expect(0)
    assert run.statuses == dict.fromkeys(["dockerfile", "pyproject", "lock", "tree", "fresh", "sync"], "passed")


@pytest.mark.parametrize(("old", "new", "check", "start", "words"), FAULTS.values(), ids=FAULTS)
def test_fault_exits_1_with_its_line(harness, lock, old, new, check, start, words):
    broken = DOCKERFILE.replace(old, new)
    write_project(harness, broken, lock)
    run = lint(harness, SCENARIO).expect(1)
    assert {name: status for name, status in run.statuses.items() if status != "passed"} == {check: "failed"}
    assert words in run.says(check)
    line = broken.count("\n", 0, broken.index(f"\n{start}")) + 2
    assert run[check]["facts"]["locations"] == [{"file": "context/Dockerfile", "line": line}]


def test_stale_lock_exits_1_with_its_line(harness, lock):
    write_project(harness, DOCKERFILE, lock, {"project/pyproject.toml": PYPROJECT.replace('"plain"', '"plain", "new"')})
    run = lint(harness, SCENARIO).expect(1)
    assert run["fresh"]["facts"]["locations"] == [{"file": "context/project/pyproject.toml", "line": 5}]
