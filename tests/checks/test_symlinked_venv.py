"""The catch that the advice to symlink comes with, shown on real wheels and the real loader."""

import json
import sys

import pytest

from tests.support.cli import Harness
from tests.support.images import project_with
from tests.support.uvs import uv_binary
from tests.support.wheels import compile_c, library, wheel
from tests.support.workshop import workshop

LOOKUPS = {
    "origin": "ctypes.CDLL(os.path.dirname(front.__file__) + '/libfront.so')",
    "file": "open(os.path.dirname(front.__file__) + '/../back/libback.so')",
    "resolved-origin": "ctypes.CDLL(os.path.realpath(os.path.dirname(front.__file__) + '/libfront.so'))",
    "resolved-file": "open(os.path.dirname(os.path.realpath(front.__file__)) + '/../back/libback.so')",
}


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, uv = tmp_path_factory.mktemp("symlinked"), uv_binary()
    back = library("libback.so")
    source = "extern int libback_call(void); int front(void) { return libback_call(); }"
    front = compile_c(source, "-Wl,-rpath,$ORIGIN/../back", libraries={"libback.so": back})
    with workshop(folder) as shop:
        shop.publish(wheel("front", {"front/__init__.py": "", "front/libfront.so": front}))
        shop.publish(wheel("back", {"back/libback.so": back}))
        shop.project("app", project_with("front", "back"))
        shop.uv(uv, "app", "cache", "sync")
    sync = {"kind": "uv-sync", "project": f"{folder}/app", "cache_dir": f"{folder}/cache", "uv": str(uv)}
    checks = []
    for mode in ("symlink", "hardlink"):
        checks.append({"id": mode, **sync, "python": sys.executable, "link_mode": mode})
        for name, code in LOOKUPS.items():
            argv = ["python", "-c", f"import ctypes, os, front; {code}"]
            checks.append({"id": f"{mode}-{name}", "kind": "command", "venv_from": mode, "run": argv})
    return Harness(folder).local("".join(f"- {json.dumps(check)}\n" for check in checks))


def test_only_a_resolved_path_loses_its_neighbours_and_only_under_symlinks(run):
    assert run.expect(1).failed == ["symlink-resolved-origin", "symlink-resolved-file"]
    assert set(run.statuses.values()) == {"passed", "failed"}
