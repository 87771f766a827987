"""Real mounts, in a namespace of their own."""

import re
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness.doctor.findings import Diagnosis as Document
from harness.doctor.findings import Finding
from harness.doctor.options import Options, Threshold
from harness.model.errors import InputError
from tests.support.runner import AS_NOBODY, CACHE, DISK, DOCTOR, FOLDERS, TOP, WORK, Diagnosis
from tests.support.sharing import ROOT


def test_one_mount_is_fit_needs_no_engine_and_is_left_as_it_was(runner):
    runner.disk()
    runner.install()
    before = runner.snapshot(TOP)
    run = runner.doctor(before=f"DOCKER_HOST=unix://{TOP}/none").expect(0)
    assert runner.snapshot(TOP) == before
    assert run.statuses == {"paths": "passed", "cache": "passed", "hardlink": "passed", "disk": "passed"}
    assert (run.report["schema"], run.report["gate"], run.report["scope"]) == (1, "doctor", "folders")
    assert run["cache"]["facts"]["bytes"] == int(runner.sh(f"du -sB1 {CACHE}").split()[0])
    assert run["cache"]["facts"]["wheels"] == 2
    assert run["cache"]["facts"]["freeable_bytes"] < 1_000_000 < run["cache"]["facts"]["bytes"]


def test_two_bind_mounts_of_one_filesystem_fail_and_both_are_named(runner):
    runner.disk()
    runner.sh(f"cd {TOP}; mkdir c 'w w'; mount --bind {CACHE} c; mount --bind {WORK} 'w w'")
    assert runner.path(f"{TOP}/c").stat().st_dev == runner.path(f"{TOP}/w w").stat().st_dev
    before = runner.snapshot()
    arguments = f"--cache-dir {TOP}/c --work-dir '{TOP}/w w'"
    run = runner.doctor(arguments).expect(1)
    assert run.failed == ["hardlink"]
    facts = run["hardlink"]["facts"]
    assert (facts["linked"], facts["same_filesystem"]) == (False, True)
    assert (facts["cache_mount"]["point"], facts["work_mount"]["point"]) == (f"{TOP}/c", f"{TOP}/w w")
    assert runner.snapshot() == before

    text = runner.run(f"{DOCTOR} {arguments}").expect(1).stdout
    assert re.search(r"✗ hardlink .*two mounts.*\n +expected .*\n +found .*disk\[/cache\].*\n.*disk\[/work\]", text)
    assert re.search(r"\n +fix +mount one folder that holds both", text)
    assert text.splitlines()[-1].startswith("unfit  3 passed, 1 failed")
    assert not re.search("qualified|rejected|error|incomplete", text)


def test_two_filesystems_fail_even_when_a_symlink_hides_it(runner):
    runner.disk()
    runner.sh(f"mkdir {TOP}/elsewhere; ln -s {TOP}/elsewhere {DISK}/link")
    run = runner.doctor(f"--cache-dir {CACHE} --work-dir {DISK}/link").expect(1)
    assert run["hardlink"]["facts"]["same_filesystem"] is False
    assert len(run["disk"]["facts"]["disks"]) == 2


def test_nearly_full_tmpfs_fails_by_default_and_by_any_threshold_above_what_is_left(runner):
    runner.disk()
    runner.sh(f"head -c 16300000 /dev/zero > {WORK}/checkpoint")
    run = runner.doctor().expect(1)
    assert run.failed == ["disk"]
    (disk,) = run["disk"]["facts"]["disks"]
    assert disk["free_bytes"] == int(runner.sh(f"df -B1 --output=avail {DISK}").split()[1])
    runner.doctor(f"{FOLDERS} --min-free {disk['free_bytes']}").expect(0)
    runner.doctor(f"{FOLDERS} --min-free {disk['free_bytes'] + 1}").expect(1)


def test_disk_with_bytes_but_no_inodes_fails(runner):
    runner.disk("size=16m,nr_inodes=20")
    runner.sh(f"cd {WORK}; touch $(seq 30) 2>/dev/null || true")
    run = runner.doctor().expect(1)
    assert "running out of inodes" in run["disk"]["summary"]
    assert "free space or inodes" in run["hardlink"]["hint"]


def test_read_only_cache_fails(runner):
    runner.disk()
    runner.sh(f"mount -o remount,ro {DISK}")
    assert "mount it read-write" in runner.doctor().expect(1)["hardlink"]["hint"]


def test_user_who_cannot_write_the_work_folder_or_link_the_caches_files_is_told(runner):
    runner.disk()
    runner.install()
    runner.sh(f"chown 65534 {CACHE}")
    before = runner.snapshot()
    assert runner.doctor(before=AS_NOBODY).expect(1)["hardlink"]["summary"] == f"{WORK} cannot be written"
    assert runner.snapshot() == before

    runner.sh(f"chown 65534 {WORK}")
    link = runner.run(f"{AS_NOBODY} ln {CACHE}/archive-v0/*/plain.py {WORK}")  # a kernel setting decides
    run = runner.doctor(before=AS_NOBODY).expect(link.code)
    assert "uv cannot add to all of it" in run["cache"]["summary"]
    assert ("another user's files" in run["hardlink"]["summary"]) == bool(link.code)


def test_folder_that_is_no_cache_is_a_warning_unless_strict(runner):
    runner.disk()
    runner.sh(f"touch {CACHE}/thesis.tex")
    assert "not a uv cache" in runner.doctor().expect(0)["cache"]["summary"]
    assert runner.doctor(f"{FOLDERS} --strict").expect(1).failed == ["cache"]


@pytest.mark.parametrize(
    ("cache", "work", "said"),
    [
        ("cache", "{}/cache/../work", ["--cache-dir is not absolute", "--work-dir holds `..`"]),
        ("", "{}/file", ["--cache-dir is empty", "--work-dir is not a folder"]),
        ("{}/none\udcff\n::error::", "{}/file/x", ["--cache-dir does not exist", "--work-dir cannot be reached"]),
        ("{}", "{}/work", ["--work-dir is inside the cache"]),
    ],
    ids=["relative", "empty", "absent", "nested"],
)
def test_bad_path_is_a_finding_and_nothing_is_made_there(harness, cache, work, said):
    for name in ("cache/.lock", "work/x", "file"):
        harness.write(name, "")
    before = sorted(harness.folder.rglob("*"))
    arguments = ["--cache-dir", cache.format(harness.folder), "--work-dir", work.format(harness.folder), "--prune"]
    run = Diagnosis.of(harness.run("doctor", "--json", *arguments)).expect(1)
    assert [problem["summary"] for problem in run["paths"]["problems"]] == said
    assert {run.statuses[name] for name in ("prune", "cache", "hardlink", "disk")} == {"skipped"}
    assert sorted(harness.folder.rglob("*")) == before


def test_name_that_is_not_text_is_shown_harmlessly(harness):
    cache = harness.write("ca\udcffche\x1b[2J/thesis", "").parent
    work = harness.write("work/x", "").parent
    run = harness.run("doctor", "--cache-dir", cache, "--work-dir", work, "--min-free", "0").expect(0)
    assert "\x1b" not in run.stdout


@pytest.mark.parametrize(
    "options",
    [
        {"prune": True},
        {"dry_run": True},
        {"work_dir": "/w"},
        {"cache_dir": "/c"},
        {"gpu": "off", "accelerator": "cuda"},
    ],
    ids=str,
)
def test_options_that_make_no_sense_are_refused(options):
    with pytest.raises(InputError):
        Options(**options)


def test_bad_command_line_exits_2(harness):
    run = harness.run("doctor", "--json", "--min-free", "lots").expect(2)
    assert (run.stdout, "--min-free: 'lots' is not a size" in run.stderr) == ("", True)


@pytest.mark.parametrize(
    ("threshold", "total", "needed"),
    [
        (Threshold.parse("1GiB"), 0, 1 << 30),
        (Threshold.parse("12.5%"), 800, 100),
        (Threshold(), 2000, 100),
        (Threshold(), 10**13, 10**10),
    ],
)
def test_threshold(threshold, total, needed):
    assert threshold.of(total) == needed


@given(st.text("0123456789.%- gGbBi", max_size=8))
def test_any_threshold_is_refused_or_is_a_size(text):
    try:
        threshold = Threshold.parse(text)
    except InputError:
        return
    assert 0 <= threshold.of(1000) <= (1000 if "%" in text else float("inf"))


def test_help_loads_nothing_heavy():
    argv = [sys.executable, "-X", "importtime", "-m", "harness", "doctor", "--help"]
    loaded = subprocess.run(argv, capture_output=True, text=True, check=True).stderr
    assert "harness.cli.app" in loaded
    assert not re.search(r"\| +(docker|rich|harness\.(nightly|doctor|image|report\.(?!files)))", loaded)


def test_every_field_of_the_json_is_documented():
    manual = (ROOT / "docs/reference/outputs.md").read_text().partition("## doctor --json")[2]
    names = [field.alias or name for model in (Document, Finding) for name, field in model.model_fields.items()]
    assert [name for name in names if f"`{name}`" not in manual] == []
