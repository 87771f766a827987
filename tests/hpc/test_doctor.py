"""`doctor --target`, on the real Apptainer and Slurm."""

import json
import os
import re
import shutil
import socket

import pytest

from harness.doctor.options import Options
from harness.doctor.slurm import seconds_of
from harness.model.errors import InputError
from tests.hpc.gpus import give_gpus, give_the_driver


@pytest.fixture
def login(slurm):
    harness = slurm.user.harness()
    harness.env["TMPDIR"] = str(slurm.user.new_folder())
    return harness


def doctor(harness, code, *options, env=None):
    """Its checks by id, and under `scope` that of the whole."""
    found = json.loads(harness.run("doctor", "--json", "--min-free", "1MB", *options, env=env).expect(code).stdout)
    return {"scope": found["scope"], **{check["id"]: check for check in found["checks"]}}


def statuses(found):
    return {name: check["status"] for name, check in found.items() if name != "scope" and check["status"] != "passed"}


def with_limit(harness, name, limit):
    """In a user namespace of their own, whose limits are not the machine's."""
    uid = harness.user.uid
    script = f'echo {limit} > /proc/sys/user/{name} && exec unshare --map-user={uid} --map-group={uid} "$@"'
    place = len(harness.user.prefix)
    harness.command[place:place] = ["unshare", "--map-root-user", "sh", "-c", script, "sh"]
    return harness


def test_sound_cluster_is_fit_with_no_job_queued_and_no_node_passed(slurm, login):
    found = doctor(login, 0, "--target", "slurm", "--gpu", "require", "--srun-arg", "--time 5")
    assert (found["scope"], statuses(found)) == ("queue", {"node": "skipped"})
    assert found["partition"]["facts"] == {"names": ["gpu"], "nodes": 1, "in_service": 1, "most_gpus": 2}
    assert found["job"]["facts"]["starts_at"]
    assert (slurm.jobs(), os.listdir(login.env["TMPDIR"])) == ([], [])
    command = found["node"]["summary"].partition("run: ")[2]
    assert command == "srun --time=5 --gres=gpu:1 harness doctor --target apptainer"
    on_the_node = slurm.user.output(*command.split(), "--gpu", "off", "--min-free", "1MB")
    assert "a container ran with no network" in on_the_node


@pytest.mark.parametrize(
    ("options", "check", "summary"),
    [
        (("slurm:down",), "partition", "the partition down is down"),
        (("slurm", "--srun-arg=--mem=900G"), "job", "Requested node configuration is not available"),
        (("slurm", "--srun-arg=--bogus"), "job", "unrecognized option '--bogus'"),
        (("slurm:short", "--srun-arg=--time=5"), "job", "the job would wait for ever"),
    ],
)
def test_what_would_stop_a_job_is_named(login, options, check, summary):
    """With no Apptainer, which stops none of Slurm's checks."""
    found = doctor(login, 1, "--target", *options, env={"PATH": "/usr/bin:/bin:/usr/sbin"})
    assert [name for name, status in statuses(found).items() if status == "failed"] == ["apptainer", check]
    assert found["apptainer"]["summary"] == "there is no apptainer on PATH"
    assert (found["container"]["status"], found["network"]["status"]) == ("skipped", "skipped")
    assert summary in found[check]["summary"]


def test_drained_nodes_and_a_cache_that_cannot_be_written(slurm, login):
    slurm.scontrol("update", f"NodeName={slurm.node}", "State=DRAIN", "Reason=new disks")
    (closed := login.folder / "roots").mkdir(mode=0o755)
    found = doctor(login, 1, "--target", "slurm", env={"APPTAINER_CACHEDIR": str(closed)})
    assert statuses(found) == {"image-cache": "failed", "partition": "failed", "job": "skipped", "node": "skipped"}
    assert found["partition"]["problems"][0]["found"] == "node1 is drained (new disks)"
    assert found["image-cache"]["summary"] == f"converted images cannot be kept in {closed}/harness"


def test_machine_that_is_no_login_node(harness):
    found = doctor(harness, 1, "--target", "slurm", "--min-free", "900TB", env={"PATH": str(harness.folder)})
    assert found["slurm"]["summary"] == "there is no srun on PATH"
    assert [found[name]["status"] for name in ("image-cache", "partition", "job")] == ["failed", "skipped", "skipped"]


def test_controller_that_does_not_answer(slurm, login):
    settings = (slurm.folder / "daemons/slurm.conf").read_text().replace("MessageTimeout=60", "MessageTimeout=1")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        own = login.write("slurm.conf", re.sub(r"(?<=SlurmctldPort=)\d+", str(deaf.getsockname()[1]), settings))
        found = doctor(login, 1, "--target", "slurm", env={"SLURM_CONF": str(own), "PATH": "/usr/bin:/bin:/usr/sbin"})
    assert "Unable to contact slurm controller" in found["slurm"]["summary"]


def test_no_user_namespace_fails_here_and_is_a_warning_on_a_login_node(login):
    with_limit(login, "max_user_namespaces", 1)
    found = doctor(login, 1, "--target", "apptainer", "--gpu", "off")
    assert statuses(found) == {"container": "failed", "network": "skipped", "gpu": "skipped"}
    assert found["container"]["summary"] == "this user gets no user namespace"
    assert doctor(login, 0, "--target", "slurm")["container"]["status"] == "warned"


def test_refused_network_isolation(login):
    found = doctor(with_limit(login, "max_net_namespaces", 0), 1, "--target", "apptainer", "--gpu", "off")
    assert statuses(found) == {"network": "failed", "gpu": "skipped"}


def test_whoever_can_mount_a_sif_needs_mksquashfs_to_make_one(slurm, harness):
    options = ("--target", "apptainer", "--gpu", "off")
    found = doctor(harness, 0, *options, env={"PATH": slurm.user.env["PATH"]})
    assert (found["apptainer"]["facts"]["storage"], statuses(found)) == ("sif", {"gpu": "skipped"})
    (alone := harness.folder / "bin").mkdir()
    for name in ("apptainer", "chmod", "rm"):
        (alone / name).symlink_to(shutil.which(name, path=slurm.user.env["PATH"]))
    found = doctor(harness, 1, *options, env={"PATH": str(alone)})
    assert "mksquashfs" in found["apptainer"]["problems"][0]["found"]


def test_gpu_passes_only_if_nv_brings_the_driver(login):
    give_gpus(login, 1)
    found = doctor(login, 1, "--target", "apptainer")
    assert (found["scope"], statuses(found)) == ("cpu-only", {"gpu-runtime": "failed"})
    give_the_driver(login)
    found = doctor(login, 0, "--target", "apptainer")
    assert (found["scope"], statuses(found)) == ("gpu", {})


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"target": "k8s:eu"}, "doctor checks docker, apptainer or slurm"),
        ({"target": ""}, "doctor checks docker, apptainer or slurm"),
        ({"srun_args": ["-t5"]}, "--srun-arg is for Slurm"),
        ({"target": "slurm", "srun_args": ["-pgpu"]}, "sets srun's --partition itself"),
        ({"target": "apptainer", "engine": True}, "--engine is for Docker"),
        ({"target": "slurm", "accelerator": "rocm"}, "Slurm does not tell a GPU's maker"),
    ],
)
def test_command_line_that_makes_no_sense(options, cause):
    with pytest.raises(InputError, match=cause):
        Options(**options)


def test_slurms_times():
    times = ("5", "5:30", "1:02:03", "2-1", "2-1:02", "2-01:02:03", "infinite", "")
    assert [*map(seconds_of, times)] == [300, 330, 3723, 176400, 176520, 176523, None, None]
