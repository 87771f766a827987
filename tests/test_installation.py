"""What users install works away from the checkout."""

import shutil
import subprocess
import sys

import pytest
import uv

from tests.support.sharing import ROOT


def sh(*argv, cwd=None):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    """A repository of the working tree, so that what is not committed yet is tested too."""
    folder = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "harness", folder / "harness", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(ROOT / name, folder)
    sh("git", "init", cwd=folder)
    sh("git", "add", ".", cwd=folder)
    sh(
        "git",
        "-c",
        "user.name=tests",
        "-c",
        "user.email=tests@example.com",
        "commit",
        "--no-gpg-sign",
        "-m",
        "all",
        cwd=folder,
    )
    return folder


@pytest.mark.parametrize("form", ["wheel", "git"])
def test_installed_copy_qualifies_an_image(harness, images, source, tmp_path, form):
    python, pins = tmp_path / "venv/bin/python", ("--constraint", ROOT / "constraints.txt")
    sh(sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv")
    if form == "wheel":
        sh(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=source)
        sh(uv.find_uv_bin(), "pip", "install", "--python", python, *pins, *tmp_path.glob("*.whl"))
    else:
        sh(sys.executable, "-m", "pip", "--python", python, "install", "--no-compile", *pins, f"git+{source.as_uri()}")
    assert str(tmp_path) in sh(python, "-c", "import harness; print(harness.__file__)", cwd="/")
    harness.command = [tmp_path / "venv/bin/harness"]
    assert harness.qualify(images.working).expect(0).statuses["imports"] == "passed"
