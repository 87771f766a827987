"""`--target slurm` on a real one-node Slurm, as a user with no Docker."""

import json
import os
import signal

import pytest

from tests.support.cli import eventually
from tests.support.docs import follow
from tests.support.slurm import kill_all

TRUE = "- {id: runs, kind: command, run: 'true'}"
WAITS = """
- {id: waits, kind: command, run: 'touch /meet/begun; until [ -e /meet/go ]; do sleep 0.1; done', timeout: 15m}
- {id: later, kind: command, run: 'true'}
"""


@pytest.fixture
def login(slurm, shelf):
    harness = shelf.signed_in(slurm.user.harness())
    harness.env["TMPDIR"] = str(slurm.user.new_folder())
    return harness


def ours(slurm):
    return [job for job in slurm.jobs() if job["name"].startswith("harness-")]


def begin(login, image, *options):
    login.write("meet/empty", "")
    scenario = login.scenario(WAITS, "container: {mounts: [{source: meet, target: /meet}]}")
    return login.start("qualify", "--image", image, "--scenario", scenario, "--target", "slurm", *options)


def running(slurm, login, image, *options):
    """The run's process, once it is inside its first check, and its job's id."""
    process = begin(login, image, *options)
    eventually(lambda: (login.folder / "meet/begun").exists() or process.poll() is not None, 600)
    assert process.poll() is None, process.communicate()
    return process, ours(slurm)[0]["id"]


def pending(slurm, login, image, *options):
    other, process = slurm.occupy(), begin(login, image, *options)
    eventually(lambda: [job for job in ours(slurm) if job["state"] == "PENDING"], 600)
    return process, other


def assert_nothing_is_left(slurm, login):
    eventually(lambda: not ours(slurm))
    eventually(lambda: not os.listdir(login.env["TMPDIR"]))


def assert_is_an_error(run, cause):
    assert (run.expect(2).report["verdict"], run.failed) == ("error", [])
    assert cause in run.report["reason"]


def test_run_takes_one_job_with_what_the_scenario_and_the_site_ask_for(slurm, login, image):
    checks = """
        - {id: owner, kind: file, path: /data/own, owner: sky}
        - {id: imports, kind: imports, modules: json}
        - {id: serves, kind: start, requests: [{url: "http://localhost:8000/", matches: says image}]}
    """
    options = ("--target", "slurm:gpu", "--gpus", "all", "--srun-arg=--comment=site", "--srun-arg", "--time 30")
    run = login.qualify(image, checks, *options, top="container: {cpus: 3, memory: 2GiB}").expect(0)
    runner = run.report["runner"]
    assert (runner["target"], runner["partition"], runner["node"]) == ("slurm:gpu", "gpu", slurm.node)
    job = slurm.scontrol("show", "job", runner["job"])
    for word in ("JobState=COMPLETED", "Comment=site", "TimeLimit=00:30:00", "gpu:1", "NumCPUs=3", "mem=2G"):
        assert word in job
    assert len(slurm.root("squeue", "-h", "--states=all", f"--name=harness-{run.report['run_id']}").splitlines()) == 1
    assert_nothing_is_left(slurm, login)


def test_guide_goes_from_a_registry_through_slurm_to_a_promoted_tag(slurm, login, image):
    repository = image.rpartition(":")[0]
    follow("docs/guides/slurm.md", login.folder, {**login.env, "REPOSITORY": repository}, slurm.user.prefix)
    qualified = json.loads((login.folder / "harness-out/report.json").read_text())
    promoted = login.qualify(f"{repository}:stable", TRUE, "--target", "apptainer").expect(0)
    assert promoted.report["subject"]["digest"] == qualified["subject"]["digest"]
    assert_nothing_is_left(slurm, login)


def test_broken_image_is_rejected_and_a_run_with_no_use_for_gpus_takes_none(slurm, login, image):
    slurm.occupy()
    run = login.qualify(image, "- {id: absent, kind: file, path: /absent}", "--target", "slurm").expect(1)
    assert run.failed == ["absent"]
    assert run["absent"]["rerun"].startswith("srun sh -c 'apptainer exec ")
    assert "/absent" in slurm.user.run("sh", "-c", run["absent"]["rerun"]).stderr
    assert_nothing_is_left(slurm, login)


def test_pending_job_shows_slurms_reason_and_then_runs(slurm, login, image):
    process, other = pending(slurm, login, image)
    assert any("is pending (Resources)" in line for line in process.stdout)
    login.write("meet/go", "")
    slurm.root("scancel", other)
    login.finish(process).expect(0)


def test_job_that_waits_too_long_is_an_error_and_leaves_the_queue(slurm, login, image):
    slurm.occupy()
    run = login.qualify(image, TRUE, "--target", "slurm", "--stall-timeout", "2s")
    assert_is_an_error(run, "no job started within 2")
    assert_nothing_is_left(slurm, login)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("slurm:gpus",), "Slurm has no partition gpus; did you mean 'gpu'?"),
        (("slurm:down",), "the partition down is down"),
        (("slurm:short", "--srun-arg=--time=5"), "can never start: Partition"),
        (("slurm", "--gpus", "3"), "needs 3 GPUs, and no node of the partition has more than 2"),
        (("slurm", "--srun-arg=--constraint=absent"), "Slurm refused the job: Unable to allocate resources: Invalid"),
    ],
)
def test_job_that_cannot_be_had_is_an_error_that_names_the_cause(slurm, login, image, options, cause):
    assert_is_an_error(login.qualify(image, TRUE, "--target", *options), cause)
    assert_nothing_is_left(slurm, login)


def test_step_that_slurm_does_not_start_is_no_fault_of_the_entrypoint(slurm, login, image):
    """The real srun refuses a step that is larger than its job. That begins with the entrypoint's container."""
    larger = 'case "$*" in *--overlap*" server "*) set -- --cpus-per-task=9 "$@";; esac; exec /usr/bin/srun "$@"'
    login.write("bin/srun", f"#!/bin/sh\n{larger}\n").chmod(0o755)
    login.env["PATH"] = f"{login.folder}/bin:{login.env['PATH']}"
    run = login.qualify(image, TRUE, "--target", "slurm", top="container: {entrypoint: keep}")
    assert (run.expect(2).failed, "Slurm did not start a step" in run.stdout + run.stderr) == ([], True)


def preempt(slurm, job):
    slurm.occupy(partition="urgent")


def fail_the_node(slurm, job):
    slurm.scontrol("update", f"NodeName={slurm.node}", "State=DOWN", "Reason=test")


def cancel(slurm, job):
    slurm.root("scancel", job)


def run_out_of_time(slurm, job):
    slurm.scontrol("update", f"JobId={job}", "EndTime=now+1")


@pytest.mark.parametrize(
    ("end", "cause"),
    [
        (cancel, "was cancelled"),
        (preempt, "was preempted"),
        (fail_the_node, "lost its node"),
        (run_out_of_time, "reached its time limit"),
    ],
)
def test_job_that_slurm_ends_is_an_error_and_never_a_rejection(slurm, login, image, end, cause):
    process, job = running(slurm, login, image)
    end(slurm, job)
    assert_is_an_error(login.finish(process), f"Slurm job {job} {cause}")


def test_check_that_fails_after_a_suspension_is_no_rejection(slurm, login, image):
    process, job = running(slurm, login, image)
    slurm.scontrol("suspend", job)
    slurm.scontrol("resume", job)
    eventually(lambda: "RUNNING" in [each["state"] for each in ours(slurm)])
    login.write("meet/go", "")
    assert_is_an_error(login.finish(process), f"Slurm job {job} was suspended")


@pytest.mark.parametrize("state", [pending, running])
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_killed_run_leaves_no_job_in_the_queue(slurm, login, image, state, number):
    process, _ = state(slurm, login, image)
    process.send_signal(number)
    assert login.finish(process).code in (128 + number, -number)
    assert_nothing_is_left(slurm, login)


def test_job_ends_by_itself_when_all_on_the_login_node_is_killed(slurm, login, image):
    impatient = "from harness.targets.slurm.allocation import Allocation as A; A.silence, A.beat = 8, 0.5"
    login.command[-2:] = ["-c", f"{impatient}; import runpy; runpy.run_module('harness', run_name='__main__')"]
    process, _ = running(slurm, login, image)
    kill_all(process)
    assert_nothing_is_left(slurm, login)


def test_run_inside_a_job_takes_a_job_of_its_own_and_leaves_that_one(slurm, login, image):
    other = slurm.occupy(gpus=1)
    run = login.qualify(image, TRUE, "--target", "slurm", env={"SLURM_JOB_ID": other, "SLURM_NTASKS": "4"}).expect(0)
    assert run.report["runner"]["job"] != other
    assert (other, "RUNNING") in [(job["id"], job["state"]) for job in slurm.jobs()]
