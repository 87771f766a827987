"""Each way that a sync can link, in real containers, held to what the engine or the filesystem says was written."""

import json
import os
import shlex
import shutil
import subprocess
from contextlib import ExitStack

import pytest

from tests.support import filesystems
from tests.support.cli import Harness
from tests.support.images import CACHE, PROJECT

UVS = ("uv", "old-uv")
BULK = 12_000_000


def near(size):
    return pytest.approx(size, rel=0.1, abs=1_000_000)


def size_of(*folders):
    """Of the last folder, less what it shares with the others."""
    return int(subprocess.check_output(["du", "-sb", *folders], text=True).splitlines()[-1].split()[0])


def qualify(folder, image, cases, mounts):
    checks = [{"id": name, "kind": "uv-sync", "project": PROJECT, **keys} for name, keys in cases.items()]
    checks = [{key: value for key, value in check.items() if value is not None} for check in checks]
    lines = "".join(f"- {json.dumps(check)}\n" for check in checks)
    return Harness(folder).qualify(image, lines, top=f"container: {json.dumps({'mounts': mounts})}")


def copy_cache(images, to):
    """To `to`/cache, open to the image's user."""
    to.mkdir(exist_ok=True)
    container = images.client.containers.create(images.bulky, ["none"])
    try:
        subprocess.run(["tar", "-x", "-C", to], input=b"".join(container.get_archive("/data/cache")[0]), check=True)
    finally:
        container.remove()
    subprocess.run(["chmod", "-R", "a+rwX", to], check=True)


@pytest.fixture(scope="module")
def host(tmp_path_factory, images):
    folder = tmp_path_factory.mktemp("links")
    copy_cache(images, folder)
    (folder / "work").mkdir()
    (folder / "work").chmod(0o777)
    yield folder
    # The image's user owns what the syncs left here.
    clean = ["rm", "-rf", "/host/work", "/host/cache"]
    images.client.containers.run(images.bulky, clean, user="0", volumes=[f"{folder}:/host"], remove=True)


@pytest.fixture(scope="module")
def run(host, images):
    cases = {}
    for uv in UVS:
        on_volume = {
            "cache_dir": "/data/cache",
            "venv": "/data/venv",
            "link_mode": "hardlink",
            "expect_link": "hardlink",
        }
        cases |= {
            f"{uv}-volume": {"uv": uv, **on_volume, "max_written": "1MB"},
            f"{uv}-du": {"kind": "command", "project": None, "venv_from": f"{uv}-volume", "stdout": r"\n\d{1,6}\t/data/venv", "run": "du -sb /data/cache /data/venv"},
            f"{uv}-binds": {"uv": uv, "cache_dir": "/mnt/cache", "venv": f"/mnt/work/{uv}", "expect_link": "hardlink"},
            f"{uv}-layer": {"uv": uv, "expect_link": "hardlink", "link_mode": "hardlink", "max_written": "2MB"},
            f"{uv}-symlink": {"uv": uv, "env": {"UV_LINK_MODE": "symlink"}, "expect_link": "symlink"},
            f"{uv}-copy": {"uv": uv, "link_mode": "copy"},
        }  # fmt: skip
    cases["compared"] = {"link_mode": "symlink", "compare_link_modes": True}
    cases["repeated"] = {"venv": "/mnt/work/repeated", "repeat": 3}
    binds = [{"source": str(host / name), "target": f"/mnt/{name}"} for name in ("cache", "work")]
    return qualify(host, images.bulky, cases, [{"volume": True, "target": "/data"}, *binds]).expect(1)


@pytest.mark.parametrize("uv", UVS)
def test_one_volume_is_hardlinked_and_costs_nothing(run, uv):
    check = run[f"{uv}-volume"]
    assert (check["status"], check["facts"]["link"], check["hint"]) == ("passed", "hardlink", None)
    assert run.statuses[f"{uv}-du"] == "passed"
    assert 0 < check["facts"]["bytes_written"] < 1_000_000


@pytest.mark.parametrize("uv", UVS)
def test_two_mounts_of_one_filesystem_copy_and_both_are_named(run, host, uv):
    name = f"{uv}-binds"
    facts = run[name]["facts"]
    assert facts["mounts"]["cache"]["device"] == facts["mounts"]["venv"]["device"]
    assert (run.statuses[name], facts["link"]) == ("failed", "copy")
    assert facts["bytes_written"] == near(size_of(host / "cache", host / "work" / uv)) == near(BULK)
    assert all(words in run.says(name) for words in ("mount /mnt/cache", "mount /mnt/work"))
    assert run[name]["hint"] == "keep the cache and the venv under one mount of a volume or host folder"
    assert any("falling back to full copy" in warning for warning in facts["warnings"])


@pytest.mark.parametrize("uv", UVS)
@pytest.mark.parametrize(("case", "link"), [("layer", "copy-up"), ("symlink", "symlink"), ("copy", "copy")])
def test_bytes_written_to_the_container_are_what_the_engine_reports(run, images, uv, case, link):
    facts = run[f"{uv}-{case}"]["facts"]
    words = shlex.split(run[f"{uv}-{case}"]["rerun"])
    env = [words[index + 1] for index, word in enumerate(words) if word == "-e"]
    argv = words[words.index(f"/usr/local/bin/{uv}") :]
    bare = images.client.containers.run(images.bulky, argv, environment=env, network_mode="none", detach=True)
    try:
        assert bare.wait()["StatusCode"] == 0
        (listed,) = images.client.api.containers(all=True, size=True, filters={"id": bare.id})
    finally:
        bare.remove(force=True)
    assert facts["link"] == link
    assert facts["bytes_written"] == near(listed["SizeRw"])
    assert (listed["SizeRw"] > BULK) == (link != "symlink")


@pytest.mark.parametrize("uv", UVS)
def test_copy_up_satisfies_neither_gate_and_the_layer_is_named(run, uv):
    link, size = run[f"{uv}-layer"]["problems"]
    assert link["summary"] == "the files were copied up, not hardlinked"
    assert f"{CACHE} is in a lower layer" in link["found"]
    assert "over its limit of 2.0 MB" in size["summary"]
    assert "UV_LINK_MODE=symlink" in size["fix"]


def test_without_a_gate_waste_passes_with_advice(run):
    assert run.statuses["uv-copy"] == "passed"
    assert "advice    the sync wrote 12.0 MB because uv's link mode is copy; set UV_LINK_MODE=symlink" in run.stdout
    assert (run.statuses["uv-symlink"], run["uv-symlink"]["hint"]) == ("passed", None)


def test_modes_are_compared_in_fresh_containers_with_a_recommendation(run, images):
    facts = run["compared"]["facts"]
    links = {mode: row["link"] for mode, row in facts["link_modes"].items() if mode != "clone"}
    assert links == {"hardlink": "copy-up", "symlink": "symlink", "copy": "copy"}
    assert facts["link_modes"]["hardlink"]["bytes_written"] == near(BULK)
    assert "hardlink  copy-up     12.0 MB" in run.stdout
    assert "use UV_LINK_MODE=symlink; the catch: a symlinked venv dies with its cache" in run.stdout
    assert images.leftovers(run.report["run_id"]) == []


def test_repeat_reports_median_and_spread_and_removes_its_venvs(run, host):
    seconds = run["repeated"]["facts"]["seconds"]
    low, middle, high = sorted(seconds["runs"])
    assert (seconds["median"], seconds["spread"]) == (middle, pytest.approx(high - low))
    assert run["repeated"]["work_seconds"] == middle
    assert sorted(os.listdir(host / "work")) == ["old-uv", "repeated", "uv"]


@pytest.fixture(scope="module")
def mounted(tmp_path_factory, images):
    """The kernel's overlayfs, as under overlay2, and its kin. Gives the run, and what each filesystem gained."""
    folder = tmp_path_factory.mktemp("mounted")
    copy_cache(images, lower := folder / "lower")
    with ExitStack() as stack:
        points = {
            "kernel": stack.enter_context(filesystems.overlay(folder / "kernel", lower)),
            "metacopy": stack.enter_context(filesystems.overlay(folder / "metacopy", lower, "metacopy=on")),
            "fuse": stack.enter_context(filesystems.fuse_overlay(folder / "fuse", lower)),
            "xfs": stack.enter_context(filesystems.xfs(folder / "xfs")),
        }
        subprocess.run(["cp", "-a", f"{lower}/.", points["xfs"]], check=True)
        used = shutil.disk_usage(points["xfs"]).used

        def on(name, venv="venv", mode="hardlink", **keys):
            return {"cache_dir": f"/{name}/cache", "venv": f"/{name}/{venv}", "link_mode": mode, **keys}

        cases = {
            "kernel": on("kernel"),
            "kernel-again": on("kernel", "again"),
            "metacopy": on("metacopy"),
            "fuse": on("fuse"),
            "fuse-gated": on("fuse", "gated", max_written="1GB"),
            "xfs": on("xfs", mode="clone", expect_link="clone"),
        }
        mounts = [{"source": str(point), "target": f"/{name}"} for name, point in points.items()]
        result = qualify(folder, images.bulky, cases, mounts)
        gained = {"xfs": shutil.disk_usage(points["xfs"]).used - used}
    for name in ("kernel", "metacopy"):
        gained[name] = int(subprocess.check_output(["du", "-sB1", folder / name / "upper"], text=True).split()[0])
    return result.expect(2), gained


@pytest.mark.parametrize(("name", "link"), [("kernel", "copy-up"), ("metacopy", "hardlink"), ("xfs", "clone")])
def test_bytes_written_are_what_the_filesystem_gained(mounted, name, link):
    run, gained = mounted
    assert (run.statuses[name], run[name]["facts"]["link"]) == ("passed", link)
    assert run[name]["facts"]["bytes_written"] == near(gained[name]) == near(BULK if link == "copy-up" else 0)


def test_file_that_is_already_in_the_upper_layer_is_a_true_hardlink(mounted):
    facts = mounted[0]["kernel-again"]["facts"]
    assert (facts["link"], facts["bytes_written"]) == ("hardlink", near(0))


def test_writes_that_cannot_be_seen_are_null_and_their_gate_is_an_error(mounted):
    run, _ = mounted
    assert (run.statuses["fuse"], run.statuses["fuse-gated"]) == ("passed", "error")
    assert (run["fuse"]["facts"]["link"], run["fuse"]["facts"]["bytes_written"]) == (None, None)
    assert "could not tell whether `max_written` held" in run.says("fuse-gated")
