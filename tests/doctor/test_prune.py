"""The real uv on a real tmpfs, beside real jobs. 0.8.22 waits for the cache's lock for ever; 0.8.17 has none."""

import sys

import pytest

from tests.support.runner import AS_NOBODY, CACHE, DISK, DOCTOR, FOLDERS, TOP, VENV, WORK
from tests.support.uvs import uv_binary

PRUNE = f"{FOLDERS} --prune --min-free 14MB"  # of 16.8 MB, where the cache takes 4
OTHER_VENV = f"{TOP}/venv"  # beyond the work folder, so that only its process can give it away
STEPS = ["uv cache prune", "uv cache prune --ci", "uv cache clean"]


@pytest.fixture
def runner(runner, request):
    """With a warm cache that no environment links to."""
    runner.use(uv_binary(getattr(request, "param", "current")))
    runner.disk()
    runner.install("big plain fromsource")
    runner.sh(f"rm -r {VENV}")
    return runner


def releases(*versions):
    return pytest.mark.parametrize("runner", versions, indirect=True)


def refusal(runner, arguments=PRUNE, before=""):
    snapshot = runner.snapshot()
    run = runner.doctor(arguments, before).expect(1)
    assert (run["prune"]["status"], run["prune"]["facts"]["commands"]) == ("failed", [])
    assert runner.snapshot() == snapshot
    return run.says("prune")


def wrap_uv(runner, lines):
    """The real uv, after `lines` if it is asked to change the cache."""
    runner.sh(f"rm {TOP}/bin/uv")
    wrapper = runner.path(f"{TOP}/bin/uv")
    wrapper.write_text(f'#!/bin/sh\nif [ "$1" = cache ]; then\n{lines}\nfi\nexec {runner.uv} "$@"\n')
    wrapper.chmod(0o755)


def test_nothing_is_touched_with_room_enough_in_a_dry_run_or_without_the_flag(runner):
    before = runner.snapshot()
    assert "not needed" in runner.doctor(f"{FOLDERS} --prune --min-free 1MB").expect(0)["prune"]["summary"]
    assert "would run uv cache prune" in runner.doctor(f"{PRUNE} --dry-run").expect(1)["prune"]["summary"]
    assert "add --prune" in runner.doctor(f"{FOLDERS} --min-free 14MB").expect(1)["disk"]["hint"]
    assert runner.snapshot() == before


def test_full_work_disk_is_no_reason_to_prune_a_cache_on_another(runner):
    runner.sh(f"mount -t tmpfs -o size=1m small {WORK}")
    run = runner.doctor(f"{FOLDERS} --prune --min-free 2MB").expect(1)
    assert (run.statuses["prune"], run.statuses["disk"]) == ("skipped", "failed")


@releases("current", "0.8.22")
def test_it_stops_at_the_first_step_that_makes_room(runner):
    runner.sh(f"mkdir {CACHE}/wheels-v0; cat /dev/zero > {CACHE}/wheels-v0/outdated || true")
    run = runner.doctor(f"{FOLDERS} --prune --min-free 5MB", before="UV_NO_CACHE=1").expect(0)
    assert (run["prune"]["facts"]["commands"], run["cache"]["facts"]["wheels"]) == (STEPS[:1], 3)

    run = runner.doctor(PRUNE).expect(0)
    assert run["prune"]["facts"]["commands"] == STEPS[:2]
    assert run["prune"]["facts"]["freed_bytes"] == pytest.approx(4_000_000, rel=0.05)
    assert "fromsource" in runner.sh(f"find {CACHE} -name '*.whl'")
    runner.install("big fromsource")


@releases("current", "0.8.22", "0.8.17")
def test_last_step_empties_the_cache_but_keeps_the_folder_and_a_link_to_it(runner):
    runner.sh(f"ln -s {CACHE} {DISK}/link; chown 1234:1234 {CACHE}; chmod 2775 {CACHE}")
    identity = f"stat -L -c '%i %u %g %a' {DISK}/link"
    before = runner.sh(identity)
    run = runner.doctor(f"--cache-dir {DISK}/link --work-dir {WORK} --prune --min-free 100%").expect(0)
    assert (run["prune"]["facts"]["commands"], run["cache"]["facts"]["bytes"]) == (STEPS, 0)
    assert runner.sh(identity) == before


def test_wheels_are_kept_when_losing_them_would_not_make_room(runner):
    runner.install()
    run = runner.doctor(PRUNE).expect(1)
    assert (run["prune"]["facts"]["commands"], run["cache"]["facts"]["wheels"]) == (STEPS[:1], 3)
    assert "environments hold another 4.0 MB" in run.says("prune")


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ("rm CACHEDIR.TAG", "is not a uv cache"),
        ("mkdir models-v2; touch models-v2/weights", "models-v2"),
        ("mkdir archive-v0/x; mount --bind ../work archive-v0/x; touch ../work/result", "a mount at"),
    ],
    ids=["untagged", "stranger", "mount"],
)
def test_folder_that_is_not_wholly_uvs_is_never_pruned(runner, change, said):
    runner.sh(f"cd {CACHE}; {change}")
    assert said in refusal(runner)


def test_another_tools_cache_is_never_pruned(runner):
    runner.sh(f"mkdir -p {DISK}/target/debug; cp {CACHE}/CACHEDIR.TAG {DISK}/target")
    assert "is not a uv cache" in refusal(runner, f"--cache-dir {DISK}/target --prune --min-free 14MB")


@releases("current", "0.8.22", "0.8.17")
def test_uv_run_is_a_running_job_with_or_without_a_lock(runner):
    runner.job(f"UV_CACHE_DIR={CACHE} uv run --no-project --python {sys.executable} python")
    has_lock = runner.path(f"{CACHE}/.lock").exists()
    assert ("holds the cache's lock" if has_lock else "is uv, and names no other cache") in refusal(runner)


@releases("current", "0.8.17")
def test_jobs_on_another_cache_are_not_in_the_way(runner):
    runner.install("plain", venv=OTHER_VENV, cache=f"{TOP}/other")
    runner.job(f"UV_CACHE_DIR={TOP}/other uv run --no-project --python {OTHER_VENV} python")
    runner.doctor(PRUNE).expect(0)


def test_lock_holder_outside_doctors_own_container_is_felt(runner):
    runner.job(f"flock --shared {CACHE}/.lock {sys.executable}")
    assert "cannot be seen from here" in refusal(runner, before="unshare --pid --fork --mount-proc")


def test_doctor_started_by_uv_run_says_so(runner):
    run = runner.doctor(PRUNE, f"UV_CACHE_DIR={CACHE} uv run --no-project --python {sys.executable}").expect(1)
    assert "start harness directly" in run["prune"]["hint"]


@pytest.mark.parametrize(
    ("mode", "command", "code"),
    [
        ("hardlink", f"{DISK}/venv/bin/python", "pass"),
        ("symlink", f"PATH={DISK}/venv/bin python", "pass"),
        ("symlink", f"cd {DISK}; venv/bin/python", "import os; os.chdir('/')"),
        ("symlink", f". {DISK}/venv/bin/activate; bash -c 'exec -a ray::IDLE python \"$@\"' -", "pass"),
    ],
    ids=["by-path", "on-PATH", "moved-on", "renamed"],
)
def test_process_that_runs_from_a_linked_environment_is_a_running_job(runner, mode, command, code):
    runner.install(venv=f"{DISK}/venv", mode=mode)
    runner.job(command, code)
    assert f"runs from {DISK}/venv, which {mode}s into the cache" in refusal(runner)


def test_job_in_a_container_that_mounts_the_cache_elsewhere_is_seen(runner):
    runner.sh(f"mkdir {TOP}/inside; mount --bind {CACHE} {TOP}/inside")
    runner.install(venv=OTHER_VENV, cache=f"{TOP}/inside", mode="symlink")
    runner.job(f"unshare --mount {OTHER_VENV}/bin/python")
    runner.sh(f"umount {TOP}/inside")
    assert f"runs from {OTHER_VENV}, which symlinks" in refusal(runner)


def test_process_that_has_mapped_a_file_of_the_cache_is_a_running_job(runner):
    code = (
        f"import glob, mmap; f = open(glob.glob('{CACHE}/*/*/big/weights.bin')[0], 'r+b'); m = mmap.mmap(f.fileno(), 0)"
    )
    runner.job(sys.executable, code)
    assert "weights.bin open" in refusal(runner)


def test_symlinked_environment_is_safe_between_a_jobs_steps(runner):
    runner.install(venv=f"{WORK}/repo/repo/.venv", mode="symlink")
    runner.install(venv=OTHER_VENV, mode="symlink")
    assert f"{OTHER_VENV}, {WORK}/repo/repo/.venv" in refusal(runner, f"{PRUNE} --venv {OTHER_VENV}")


def test_environment_that_lives_in_the_cache_is_safe_too(runner):
    runner.install(venv=f"{CACHE}/environments-v2/app", mode="copy")
    runner.sh(f"ln -s {CACHE}/environments-v2/app {WORK}/.venv")
    assert f"{WORK}/.venv" in refusal(runner)


def test_user_prunes_only_a_cache_that_it_can_remove_whole(runner):
    runner.sh(f"chown -R 65534 {DISK}; chown 0 {CACHE}/archive-v0/*/big")
    assert "would stop halfway" in refusal(runner, before=AS_NOBODY)
    runner.sh(f"chown -R 65534 {DISK}")
    assert "judged by name alone" in runner.doctor(PRUNE, AS_NOBODY).expect(0)["prune"]["hint"]


def test_python_that_may_not_be_inspected_is_not_taken_for_idle(runner):
    runner.install(venv=OTHER_VENV, mode="symlink")
    runner.sh(f"chown -R 65534 {DISK}")
    runner.job(f"PATH={OTHER_VENV}/bin python")
    assert "only root can tell" in refusal(runner, before=AS_NOBODY)


@releases("current", "0.8.22")
def test_job_that_starts_just_after_the_last_look_is_neither_overridden_nor_waited_for(runner):
    wrap_uv(runner, f"(flock --shared 9; setsid sleep 600 &) 9<{CACHE}/.lock </dev/null >/dev/null 2>&1")
    assert "took the cache's lock just before" in refusal(runner)


@releases("0.8.17")
def test_uv_that_knows_no_lock_does_not_prune_a_newer_ones_cache(runner):
    runner.sh(f"touch {CACHE}/.lock")
    assert "uv 0.8.17 is older than a uv that uses this cache" in refusal(runner)


def test_signal_lets_uv_finish_its_step_and_starts_no_other(runner):
    runner.sh(f"mkdir {CACHE}/wheels-v0; touch {CACHE}/wheels-v0/outdated")
    wrap_uv(runner, "kill -TERM $PPID; sleep 0.5")
    runner.run(f"{DOCTOR} {PRUNE}").expect(143)
    assert not runner.path(f"{CACHE}/wheels-v0").exists()
    assert runner.sh(f"find {CACHE} -name weights.bin")


def test_uv_that_is_missing_or_fails_is_reported(runner):
    assert "does not run" in refusal(runner, f"{PRUNE} --uv {TOP}/none")
    runner.sh(f"mount -o remount,ro {DISK}")
    assert "Read-only file system" in refusal(runner)
