import os
import subprocess
import sys

import pytest
import uv

from tests.support.images import PYPROJECT
from tests.support.source import CHECKS, outcomes, write_project
from tests.support.wheels import wheel

_PACKAGES = {
    "plain": [],
    "fastmath": [],
    "cuda-kernels": ["nvidia-runtime"],
    "nvidia-runtime": [],
    "rocm-kernels": [],
    "linter": [],
}


@pytest.fixture(scope="session")
def locked(tmp_path_factory):
    """Gives the lock that the real uv writes for a pyproject.toml."""
    wheels = tmp_path_factory.mktemp("wheels")
    for name, requires in _PACKAGES.items():
        filename, content = wheel(name, {}, requires=requires)
        (wheels / filename).write_bytes(content)

    def lock(pyproject, files=None):
        folder = tmp_path_factory.mktemp("project")
        for name, text in {"pyproject.toml": pyproject, **(files or {})}.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        command = [
            uv.find_uv_bin(),
            "lock",
            "--no-config",
            "--no-cache",
            "--no-index",
            "--offline",
            "-f",
            wheels,
            "-p",
            sys.executable,
        ]
        subprocess.run(command, cwd=folder, env={"PATH": os.environ["PATH"]}, check=True, timeout=60)
        return (folder / "uv.lock").read_text()

    return lock


@pytest.fixture(scope="session")
def lock(locked):
    return locked(PYPROJECT)


@pytest.fixture
def judge(harness, lock):
    """Gives the outcomes that did not pass, as `status: all that it says`."""

    def run(dockerfile, checks=CHECKS, files=None, build=""):
        write_project(harness, dockerfile, lock, files)
        said = {}
        for name, outcome in outcomes(harness, checks, build).items():
            if outcome.status == "failed":
                assert all(p.expected and p.found and p.fix for p in outcome.problems), outcome
            if outcome.status != "passed":
                words = [text for problem in outcome.problems for text in problem.model_dump().values() if text]
                said[name] = f"{outcome.status}: " + " | ".join(words or [outcome.summary])
        return said

    return run
