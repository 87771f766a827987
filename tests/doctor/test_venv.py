"""Environments that the real uv made."""

import pytest

from harness.doctor.venv import with_small_clones
from harness.probe.uv import file_list
from tests.support.runner import CACHE, DISK, TOP, VENV, WORK
from tests.support.uvs import uv_binary

ARGUMENTS = f"--cache-dir {CACHE} --venv {VENV}"
SITE = f"{VENV}/lib/*/site-packages"


@pytest.fixture
def runner(runner):
    runner.disk()
    return runner


@pytest.mark.parametrize("release", ["current", "0.8.22"])
@pytest.mark.parametrize(("mode", "code"), [("hardlink", 0), ("symlink", 0), ("copy", 1)])
def test_linked_environment_is_told_from_a_copied_one(runner, release, mode, code):
    runner.use(uv_binary(release))
    runner.install(mode=mode)
    before = runner.snapshot()
    run = runner.doctor(ARGUMENTS).expect(code)
    facts = run["venv"]["facts"]
    assert facts["link"] == mode
    assert sorted([facts["linked_bytes"], facts["unlinked_bytes"]]) == [0, pytest.approx(4_000_000, abs=2000)]
    assert ("big (4.0 MB)" if code else f"100% {mode}ed") in run.says("venv")
    assert runner.snapshot() == before


def test_copies_that_uv_fell_back_to_are_traced_to_the_two_mounts(runner):
    runner.sh(f"mount --bind {WORK} {WORK}")
    runner.install()
    said = runner.doctor(ARGUMENTS).expect(1).says("venv")
    assert f"on the mount {DISK} " in said
    assert f"on the mount {WORK} " in said


def test_a_stray_file_is_borne_but_one_copied_package_is_not(runner):
    runner.install("big")
    runner.sh(f"cd {SITE}; echo seen > big/state; {VENV}/bin/python -c 'import big'")
    assert "5 bytes in 1 other file" in runner.doctor(ARGUMENTS).expect(0)["venv"]["summary"]
    runner.install("plain", mode="copy")
    assert "plain" in runner.doctor(ARGUMENTS).expect(1).says("venv")


def test_small_files_count_as_clones_only_beside_real_ones(tmp_path):
    (tmp_path / "small").write_bytes(bytes(100))
    (tmp_path / "large").write_bytes(bytes(5000))
    files, copies = file_list.take(str(tmp_path)), ["small", "large"]
    assert with_small_clones({"cloned": ["x"], "copied": copies}, files) == {
        "cloned": ["x", "small"],
        "copied": ["large"],
    }
    assert with_small_clones({"cloned": [], "copied": copies}, files)["copied"] == copies


def test_hardlinks_into_another_cache_do_not_count(runner):
    runner.install(venv=f"{WORK}/other")
    runner.install(cache=f"{DISK}/private")
    assert "linked, but not into this cache" in runner.doctor(ARGUMENTS).expect(1)["venv"]["summary"]


@pytest.mark.parametrize("mode", ["hardlink", "symlink"])
def test_empty_cache_fails(runner, mode):
    runner.install(mode=mode)
    runner.sh(f"uv cache clean -q --cache-dir {CACHE}")
    said = runner.doctor(ARGUMENTS).expect(1).says("venv")
    assert "the cache is empty" in said
    assert ("lead nowhere" in said) == (mode == "symlink")


def test_empty_environment_and_plain_folder_prove_nothing(runner):
    runner.install()
    assert "is not an environment" in runner.doctor(f"--cache-dir {CACHE} --venv {WORK}").expect(1).says("venv")
    runner.sh(f"cd {SITE}; rm -r big* plain*")
    assert "the environment is empty" in runner.doctor(ARGUMENTS).expect(1).says("venv")


def test_alone_it_asks_uv_for_the_cache_and_runs_nothing_from_an_activated_environment(runner):
    runner.install()
    runner.sh(
        f"""
        mkdir -p {TOP}/.config/uv; echo 'cache-dir = "{CACHE}"' > {TOP}/.config/uv/uv.toml
        cd {VENV}/bin; rm python*
        for name in uv python python3; do printf '#!/bin/sh\\ntouch {TOP}/ran\\n' > $name; chmod +x $name; done
        """
    )
    run = runner.doctor("--venv venv", before=f"cd {WORK}; . {VENV}/bin/activate;").expect(0)
    assert run["cache"]["facts"]["path"] == CACHE
    runner.doctor(f"--venv {VENV} --uv {VENV}/bin/uv").expect(2)
    assert not runner.path(f"{TOP}/ran").exists()
