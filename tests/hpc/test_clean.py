"""`clean --slurm` and `clean --apptainer`, after real runs were killed."""

import json
import os
import re
import time
from pathlib import Path

import pytest

from tests.hpc.small import image, login
from tests.support.cli import eventually
from tests.support.nights import GATED
from tests.support.slurm import kill_all

__all__ = ["image", "login"]

DAY = 86400
HELD = ("--hold", "--parsable", "--output=/dev/null", "--wrap=true", "--job-name=harness-0123456789ab")


@pytest.fixture
def elsewhere(slurm, login):
    """Sees none of the first one's processes, like another login node."""
    other = slurm.user.harness()
    other.command[:0], other.env = ["unshare", "--pid", "--fork", "--mount-proc"], login.env
    return other


@pytest.fixture
def roots(slurm):
    """Another user's job, which looks like a dead run's."""
    job = slurm.root("sbatch", *HELD, "--comment=harness.expires=1,harness.owner=").strip()
    yield job
    slurm.root("scancel", job)


def clean(harness, *options):
    places = json.loads(harness.run("clean", "--json", *options).expect(0).stdout)["places"]
    return {item["name"]: f"{item['status']}: {item['reason']}" for place in places for item in place["items"]}


def begin(login, image, *options, env=None):
    login.write("gate/empty", "")
    out = f"out-{time.monotonic_ns()}"
    return login.start(
        "qualify", "--image", image, "--scenario", login.write("gated.yaml", GATED), "--out", out, *options, env=env
    )


def queued(slurm, login, image):
    before = {job["id"] for job in slurm.jobs()}
    process = begin(login, image, "--target", "slurm")
    return process, eventually(lambda: {job["id"] for job in slurm.jobs()} - before, 600).pop()


def expire(slurm, job):
    comment = slurm.root("squeue", "-h", "-j", job, "-o", "%k").strip()
    assert 1200 < int(re.search(r"expires=(\d+)", comment)[1]) - time.time() <= 1500
    slurm.scontrol("update", f"JobId={job}", "Comment=" + re.sub(r"expires=\d+", "expires=1", comment))


def test_only_the_jobs_of_runs_that_are_surely_dead_are_cancelled(slurm, login, elsewhere, image, roots):
    other = slurm.occupy()
    namesake = slurm.user.output("sbatch", *HELD).strip()
    (alive, alives), (dead, deads), (far, fars) = (queued(slurm, login, image) for _ in range(3))
    kill_all(dead)
    kill_all(far)
    assert clean(login, "--slurm", "--dry-run") == {
        namesake: "kept: its run has no deadline that can be read",
        alives: "kept: its run is alive",
        deads: "planned: its run's process has ended",
        fars: "planned: its run's process has ended",
    }
    assert clean(elsewhere, "--slurm")[fars].startswith("kept: its run expires in ")
    # Slurm gives a dead run's job its GPU all the same.
    slurm.root("scancel", other)
    eventually(lambda: (login.folder / "gate/reached").exists(), 600)
    eventually(lambda: (deads, "RUNNING") in [(job["id"], job["state"]) for job in slurm.jobs()])
    expire(slurm, alives)
    expire(slurm, deads)
    found = clean(elsewhere, "--slurm")
    assert (found[alives], found[deads].partition(" expired")[0]) == ("kept: its run is alive", "removed: its run")
    assert clean(login, "--slurm")[fars] == "removed: its run's process has ended"
    eventually(lambda: {job["id"] for job in slurm.jobs()} == {namesake, roots, alives})
    login.write("gate/open", "")
    login.finish(alive).expect(0)


def test_converted_image_goes_when_it_is_old_and_no_run_has_it(slurm, login, elsewhere, image):
    store = login.user.new_folder() / "harness"
    login.env["APPTAINER_CACHEDIR"] = str(store.parent)
    assert (clean(login, "--apptainer"), store.exists()) == ({}, False)

    stuck = login.write("stuck/apptainer", "#!/bin/sh\n[ $1 = --version ] || exec sleep 900")
    stuck.chmod(0o755)
    killed = begin(login, image, "--target", "apptainer", env={"PATH": f"{stuck.parent}:{login.env['PATH']}"})
    (work,) = eventually(lambda: list(store.glob("*.unfinished-*/work")), 600)
    unfinished = str(work.parent)
    assert clean(login, "--apptainer") == {unfinished: "kept: a run has locked it"}
    kill_all(killed)
    eventually(lambda: clean(elsewhere, "--apptainer") == {unfinished: "kept: its run expires in 24h"})
    os.utime(unfinished, (time.time() - 2 * DAY,) * 2)
    assert clean(elsewhere, "--apptainer", "--dry-run") == {unfinished: "planned: its run expired 24h ago"}
    assert clean(login, "--apptainer") == {unfinished: "removed: its run's process has ended"}

    slurm.occupy()
    waiting, _ = queued(slurm, login, image)
    (converted,) = map(str, store.glob("*.sandbox"))
    os.utime(converted, (time.time() - 20 * DAY,) * 2)
    assert clean(login, "--apptainer") == {converted: "kept: a run has locked it"}
    waiting.terminate()
    login.finish(waiting).expect(143)
    precious = login.write("precious/file", "")
    (link := store / f"sha256-{'0' * 64}.sandbox").symlink_to(precious.parent)
    (store / "notes").mkdir()
    login.user.give(store)
    assert clean(login, "--apptainer", "--unused-for", "21d") == {converted: "kept: it was last used 20d ago"}
    assert clean(login, "--apptainer", "--dry-run") == {converted: "planned: it was last used 20d ago"}
    assert clean(login, "--apptainer") == {converted: "removed: it was last used 20d ago"}
    assert {path.name for path in store.iterdir()} == {link.name, "notes", f"{Path(converted).name}.lock"}
    assert precious.exists()


def test_slurm_that_cannot_be_asked_is_not_clean(harness):
    run = harness.run("clean", "--slurm", env={"PATH": str(harness.folder)}).expect(2)
    assert run.stdout.startswith("slurm: not cleaned\n")
    assert "there is no squeue on PATH" in run.stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--unused-for", "1d"), "--unused-for needs --apptainer"),
        (("--apptainer", "--unused-for", "7"), "--unused-for: '7' is not a duration"),
        (("--apptainer", "--run", "abc"), "--run has no meaning with --apptainer"),
    ],
)
def test_command_line_that_makes_no_sense(harness, options, cause):
    assert cause in harness.run("clean", *options).expect(2).stderr
