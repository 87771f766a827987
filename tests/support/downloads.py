"""What the tests fetch or compile, kept between runs. HARNESS_TEST_CACHE names the folder, which may be deleted."""

import hashlib
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import pytest

from tests.support.sharing import alone

_USERS_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
FOLDER = Path(os.environ.get("HARNESS_TEST_CACHE") or _USERS_CACHE / "harness-tests").absolute()
_DEBIAN_KEYS = Path("/usr/share/keyrings/debian-archive-keyring.gpg")


def cached(kind, key, fill):
    """The folder that `fill(folder)` has filled, in this run or an earlier one. `key` is all that decides its content."""
    entry = FOLDER / kind / hashlib.sha256(repr((platform.machine(), key)).encode()).hexdigest()[:16]
    with alone(entry.parent, entry.name):
        # Filled in place and marked afterwards, since a conda environment cannot be renamed.
        if not (entry / "whole").exists():
            shutil.rmtree(entry, ignore_errors=True)
            (entry / "files").mkdir(parents=True)
            fill(entry / "files")
            (entry / "whole").touch()
    return entry / "files"


class FetchError(Exception):
    pass


def output_of(*argv, cwd=None):
    done = subprocess.run(argv, cwd=cwd, capture_output=True, text=True, timeout=900)
    if done.returncode:
        raise FetchError(f"{' '.join(map(str, argv))}\n{done.stdout}{done.stderr}")
    return done.stdout


def pip(*arguments):
    return output_of(sys.executable, "-m", "pip", *arguments, "--quiet", "--no-deps", "--only-binary", ":all:")


def conda_environment(*packages):
    if not shutil.which("micromamba"):
        pytest.skip(f"fetching {packages[-1]} from conda-forge needs micromamba")

    def create(folder):
        folder.rmdir()
        places = ("--root-prefix", FOLDER / "micromamba", "--prefix", folder)
        with alone(FOLDER, "micromamba"):
            output_of("micromamba", "create", "-qy", *places, "--override-channels", "-c", "conda-forge", *packages)

    return cached("conda", packages, create)


@cache
def debian_packages(*names, unpack=True, with_dependencies=False):
    """A folder of the versions that apt offers, not installed. The dependencies are those that this machine lacks."""
    if os.geteuid() or not shutil.which("apt-get"):
        pytest.skip(f"fetching {names[0]} needs root and apt-get")
    with alone(FOLDER, "apt"):
        try:
            return _debian_packages(names, unpack, with_dependencies)
        except FetchError:  # apt's lists are missing or out of date
            output_of("apt-get", "update")
            return _debian_packages(names, unpack, with_dependencies)


def _debian_packages(names, unpack, with_dependencies):
    if with_dependencies:
        plan = output_of("apt-get", "install", "--simulate", "--no-install-recommends", *names)
        names = {*names, *(line.split()[1] for line in plan.splitlines() if line.startswith("Inst "))}
    offered = output_of("apt-get", "download", "--print-uris", *names, cwd=FOLDER)
    files = sorted(line.split()[1] for line in offered.splitlines() if line.startswith("'"))
    assert len(files) == len(names), offered

    def download(folder):
        output_of("apt-get", "download", *names, cwd=folder)
        for package in list(folder.glob("*.deb")) if unpack else ():
            output_of("dpkg", "-x", package, folder)
            package.unlink()

    return cached("debian", (files, unpack), download)


def debian_packages_of(suite, *names):
    """A folder of another Debian release's packages, as first fetched, without their dependencies."""
    if not shutil.which("apt-get") or not _DEBIAN_KEYS.exists():
        pytest.skip(f"fetching {names[0]} needs apt-get and debian-archive-keyring")

    def download(folder):
        sources = output_of("apt-get", "indextargets", "--no-release-info", "--format", "$(REPO_URI)").split()
        if not (mirror := next((source for source in sources if source.endswith("/debian/")), None)):
            pytest.skip(f"fetching {names[0]} needs a Debian mirror among apt's sources")
        with tempfile.TemporaryDirectory() as own:
            Path(own, "lists").mkdir()
            Path(own, "it.list").write_text(f"deb [signed-by={_DEBIAN_KEYS} target=Packages] {mirror} {suite} main")
            places = {"Etc::SourceList": "none", "Etc::SourceParts": "", "State::Lists": "lists", "Cache": ""}
            apt = ["apt-get", *(f"-oDir::{key}={own}/{place}" for key, place in places.items())]
            output_of(*apt, "update")
            output_of(*apt, "download", *(f"{name}/{suite}" for name in names), cwd=own)
            for package in Path(own).glob("*.deb"):
                output_of("dpkg", "-x", package, folder)

    return cached("debian", (suite, names), download)


def debian_program(package, path):
    """The installed program of that name, or else the package's."""
    return shutil.which(path.rpartition("/")[2]) or debian_packages(package) / path
