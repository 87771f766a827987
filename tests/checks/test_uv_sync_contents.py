"""What a sync installs, with the current uv and an old one. The server is gone before the checks run."""

import json
import platform
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.cli import Harness
from tests.support.uvs import CURRENT, OLD, uv_binary
from tests.support.wheels import wheel
from tests.support.workshop import workshop

PYPROJECT = """
[project]
name = "my-app"
version = "1"
requires-python = ">=3.10"
dependencies = [
    "tool", "fromgit", "byurl", "private", "twin-a", "twin-b",
    "windows; sys_platform == 'win32'", "backport; python_version < '3.11'",
]
[project.optional-dependencies]
cu_12 = ["core==1.0"]
rocm = ["core==2.0"]
[dependency-groups]
dev = ["linter"]
docs = ["writer"]
always = ["logger"]
[tool.uv]
default-groups = ["dev", "always"]
conflicts = [[{ extra = "cu_12" }, { extra = "rocm" }]]
[tool.uv.sources]
fromgit = { git = "@URL@/fromgit.git" }
byurl = { url = "@URL@/files/byurl/byurl-1.0-py3-none-any.whl" }
private = { index = "own" }
[[tool.uv.index]]
name = "own"
url = "@URL@/own"
explicit = true
"""
BASE = {"tool", "fromgit", "byurl", "private", "twin-a", "twin-b", "logger"}
TOOL = {
    "tool/__init__.py": "",
    "tool/weights.bin": "w" * 5000,
    "tool/table.txt": "t" * 300,
    "tool-1.0.data/scripts/run-tool": "#!python\nprint('uv rewrites the line above')\n",
    "tool-1.0.data/data/share/tool.txt": "moved out of site-packages",
    "tool-1.0.dist-info/entry_points.txt": "[console_scripts]\ntool = tool:main\n",
}
BUILT_BYTES = 200_000
SPOILT = {
    "deleted": ("tool/weights.bin", Path.unlink),
    "truncated": ("tool/weights.bin", lambda file: file.write_text("w" * 10)),
    "altered": ("tool/table.txt", lambda file: file.write_text("x" * 300)),
    "headless": ("logger-1.0.dist-info/WHEEL", Path.unlink),
    "unlisted": ("logger-1.0.dist-info/RECORD", lambda file: file.write_text("")),
}


def stock(shop):
    plain = ("windows", "backport", "linter", "writer", "logger", "cudart", "hip")
    shop.publish(*(wheel(name, {f"{name}.py": ""}) for name in plain), wheel("tool", TOOL))
    shop.publish(wheel("core", {"core.py": ""}, "1.0", ["cudart"]), wheel("core", {"core.py": ""}, "2.0", ["hip"]))
    shop.publish(wheel("twin-a", {"twin/__init__.py": "a = 1"}), wheel("twin-b", {"twin/__init__.py": "b = 1000"}))
    shop.publish(wheel("byurl", {"byurl.py": ""}), index="files")
    shop.publish(wheel("private", {"private.py": ""}), index="own")
    shop.repository("fromgit", {"fromgit.py": "#" * BUILT_BYTES})
    shop.project("app", PYPROJECT)


def lay_out_as_managed(folder):
    """This Python, where uv keeps those that it installs. A real download needs GitHub."""
    home = folder / f"cpython-{platform.python_version()}-linux-{platform.machine()}-gnu"
    (home / "bin").mkdir(parents=True)
    (home / "lib").symlink_to(Path(sys.base_prefix, "lib"))
    shutil.copy(Path(sys.executable).resolve(), home / "bin" / "python{}.{}".format(*sys.version_info))


@pytest.fixture(scope="module", params=[CURRENT, OLD])
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("contents")
    uv, other = (uv_binary(release) for release in sorted([CURRENT, OLD], key=request.param.__ne__))
    with workshop(folder) as shop:
        stock(shop)
        shop.uv(uv, "app", "locking", "lock")
        shop.warm(uv, "app", "cache", "--extra", "cu-12", "--all-groups")
        shop.warm(uv, "app", "cache", "--extra", "rocm")
        shop.warm(uv, "app", "partial", "--no-install-package", "fromgit", "--no-install-package", "byurl")
        shop.warm(other, "app", "foreign")
    for name, (path, spoil) in SPOILT.items():
        shutil.copytree(folder / "cache", folder / name, symlinks=True)
        for file in (folder / name).glob(f"archive-v0/*/{path}"):
            spoil(file)
    # An old uv's leftovers beside the right format, which lacks packages that neither ever had.
    shutil.copytree(folder / "partial", folder / "mixed", symlinks=True)
    (folder / "mixed/wheels-v1/pypi/unrelated").mkdir(parents=True)
    shutil.copytree(folder / "cache", folder / "unbuilt", symlinks=True, ignore=shutil.ignore_patterns("sdists-*"))
    lay_out_as_managed(folder / "pythons")
    wrapper = folder / "wrapper"
    wrapper.write_text(f'#!/bin/sh\n[ "$1" = sync ] && set -- "$@" $MORE\nexec {uv} "$@"\n')
    wrapper.chmod(0o755)
    once = folder / "once"
    once.write_text(f'#!/bin/sh\n[ "$1" != sync ] || mkdir {folder}/used || exit 9\nexec {uv} "$@"\n')
    once.chmod(0o755)
    managed = {
        "UV_PYTHON_INSTALL_DIR": str(folder / "pythons"),
        "UV_PYTHON_PREFERENCE": "only-managed",
        "PATH": "/usr/bin:/bin",
    }
    cases = {
        "base": {"verify": "hashes", "compile_bytecode": True},
        "cuda": {"extras": ["cu_12"], "groups": ["docs"]},
        "rocm": {"extras": ["rocm"], "dev": True, "link_mode": "symlink"},
        "both": {"extras": ["rocm", "cu_12"]},
        "fewer": {"uv": str(wrapper), "env": {"MORE": "--no-install-package private"}},
        "more": {"uv": str(wrapper), "env": {"MORE": "--group docs"}},
        "flaky": {"uv": str(once), "repeat": 2},
        "rebuilt": {"cache_dir": str(folder / "unbuilt"), "allow_build": ["fromgit"], "link_mode": "symlink"},
        "narrowed": {"env": {"UV_NO_GROUP": "always"}},
        "managed": {"python": None, "env": managed},
        "no-python": {"python": "3.99", "env": managed},
        **{name: {"cache_dir": str(folder / name)} for name in ("partial", "foreign", "mixed", *SPOILT)},
        "deleted-symlinked": {"cache_dir": str(folder / "deleted"), "link_mode": "symlink"},
        "truncated-symlinked": {"cache_dir": str(folder / "truncated"), "link_mode": "symlink"},
        "altered-hashed": {"cache_dir": str(folder / "altered"), "verify": "hashes"},
        "excused": {"cache_dir": str(folder / "deleted"), "verify_exclude": ["tool/*.bin"]},
    }
    common = {"kind": "uv-sync", "project": str(folder / "app"), "uv": str(uv), "python": sys.executable}
    checks = [{"id": name, **common, "cache_dir": str(folder / "cache"), **keys} for name, keys in cases.items()]
    checks = [{key: value for key, value in check.items() if value} for check in checks]
    home = f"grep {folder}/pythons $VIRTUAL_ENV/pyvenv.cfg"
    checks.append({"id": "home", "kind": "command", "venv_from": "managed", "run": home})
    result = Harness(folder).local("".join(f"- {json.dumps(check)}\n" for check in checks)).expect(1)
    assert (result["base"]["facts"]["uv"] == OLD) == (request.param == OLD)
    return result


@pytest.mark.parametrize(
    ("name", "added"),
    [("base", set()), ("cuda", {"core", "cudart", "writer"}), ("rocm", {"core", "hip", "linter"})],
)
def test_git_url_index_groups_markers_and_conflicts_sync_offline(run, name, added):
    facts = run[name]["facts"]
    assert run.statuses[name] == "passed", run.says(name)
    assert set(facts["installed"]) == BASE | added
    assert facts["packages"] == facts["selected"] == len(BASE | added)
    assert facts["built"] == []
    assert facts["verified_files"] > 3 * facts["packages"]


def test_what_a_build_adds_to_the_cache_counts_as_written(run):
    facts = run["rebuilt"]["facts"]
    assert (run.statuses["rebuilt"], facts["built"], facts["link"]) == ("passed", ["fromgit"], "symlink")
    assert facts["bytes_written"] > BUILT_BYTES > run["rocm"]["facts"]["bytes_written"]


def test_managed_python_is_used(run):
    assert (run.statuses["managed"], run.statuses["home"]) == ("passed", "passed")


def test_default_group_that_the_image_turns_off_is_not_demanded(run):
    assert run.statuses["narrowed"] == "passed"


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("fewer", "uv installed 6 packages where the lock selects 7 (not installed: private 1.0)"),
        ("more", "uv installed 8 packages where the lock selects 7 (not selected: writer 1.0)"),
        ("flaky", "passed once, and then failed: exit 9"),
        ("both", "Extras `cu-12` and `rocm` are incompatible"),
        ("no-python", "it needs Python 3.99"),
        ("no-python", f"uv can see: cpython-{platform.python_version()}"),
        ("partial", "missing 2 of 7 locked packages: byurl, fromgit"),
        ("partial", "fromgit (git http://127.0.0.1:"),
        ("mixed", "missing 2 of 7 locked packages: byurl, fromgit"),
        ("foreign", "written by another release of uv"),
        ("deleted", "the cached wheel of tool is damaged: tool/weights.bin is missing"),
        ("deleted-symlinked", "tool/weights.bin is missing"),
        ("truncated", "tool/weights.bin has 10 bytes, not 5000"),
        ("truncated-symlinked", "tool/weights.bin has 10 bytes, not 5000"),
        ("altered-hashed", "tool/table.txt has another hash"),
        ("headless", "uv cache clean logger"),
        ("unlisted", "RECORD does not list the wheel's files"),
    ],
)
def test_fault_is_rejected_and_named(run, name, cause):
    assert run.statuses[name] == "failed"
    assert cause in run.says(name)
    assert all(problem["expected"] and problem["found"] and problem["fix"] for problem in run[name]["problems"])


def test_only_hashes_see_a_change_that_keeps_the_size(run):
    assert run.statuses["altered"] == "passed"
    assert run["altered-hashed"]["facts"]["damaged"] == ["tool"]


def test_wheel_published_with_a_wrong_record_can_be_excused(run):
    assert run.statuses["excused"] == "passed"


def test_wheels_that_overwrite_each_other_are_not_damage_but_are_named(run):
    assert "twin-a and twin-b ship different files at one path" in run["base"]["hint"]
