"""What goes wrong around the image ends in a clear message, the right code, a report and no leftovers."""

import json
import os
import signal
import subprocess

import pytest

from tests.support.cli import eventually
from tests.support.images import PROJECT

WAITS = "- {id: waits, kind: command, run: 'touch /tmp/started; sleep 600'}\n- {id: next, kind: command, run: 'true'}"
VOLUMES = "container: {mounts: [{volume: %s, target: /named}]}"


def start_waiting(harness, images, top=""):
    """A run that is in the middle of a command, its id, and its container."""
    image = images.derive("VOLUME /data", parent=images.base)
    process = harness.start("qualify", "--image", image, "--scenario", harness.scenario(WAITS, top))
    report = harness.folder / "harness-out/report.json"
    eventually(report.exists)
    run_id = json.loads(report.read_text())["run_id"]
    (container,) = eventually(lambda: images.client.containers.list(filters={"label": f"harness.run={run_id}"}))
    eventually(lambda: container.exec_run("test -e /tmp/started").exit_code == 0)
    return process, run_id, container


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_interrupt_removes_containers_and_volumes_and_writes_a_report(harness, images, number):
    process, run_id, _ = start_waiting(harness, images, VOLUMES % harness.folder.name)
    assert len(images.leftovers(run_id)) == 3
    process.send_signal(number)
    run = harness.finish(process).expect(128 + number)
    assert (run.report["verdict"], run.report["reason"]) == ("error", f"interrupted by {number.name}")
    assert run.statuses == {"waits": "skipped", "next": "skipped"}
    assert images.leftovers(run_id) == []


def test_what_sigkill_leaves_goes_by_itself_and_the_report_is_not_green(harness, images):
    process, run_id, _ = start_waiting(harness, images, VOLUMES % harness.folder.name)
    process.kill()
    assert harness.finish(process).report["verdict"] == "error"
    eventually(lambda: not images.leftovers(run_id))


def test_container_goes_by_itself_when_every_process_of_the_harness_is_killed(harness, images):
    process, run_id, _ = start_waiting(harness, images)
    with open(f"/proc/{process.pid}/task/{process.pid}/children") as children:
        for child in children.read().split():
            os.kill(int(child), signal.SIGKILL)
    process.kill()
    harness.finish(process)
    eventually(lambda: not images.leftovers(run_id))


def test_container_that_dies_is_an_error_and_later_checks_get_another(harness, images):
    process, _, container = start_waiting(harness, images)
    container.kill()
    run = harness.finish(process).expect(2)
    assert run["waits"]["summary"] == "the container died with status 137"
    assert run.statuses == {"waits": "error", "next": "passed"}


def test_two_runs_at_once_keep_their_own_containers_and_reports(harness, images):
    first, run_id, container = start_waiting(harness, images)
    second = harness.run(
        "qualify", "--image", images.base, "--scenario", harness.scenario("- {kind: file, path: /etc}")
    )
    second.expect(0)
    (own,) = (harness.folder / "harness-out").glob("*/report.json")
    assert json.loads(own.read_text())["verdict"] == "qualified"
    assert str(own.relative_to(harness.folder)) in second.stdout
    container.exec_run(["sh", "-c", "kill $(cat /proc/1/task/1/children)"])
    run = harness.finish(first).expect(1)
    assert (run.report["run_id"], run.statuses) == (run_id, {"waits": "failed", "next": "passed"})


def test_volume_that_was_there_before_is_kept(harness, images):
    volume = images.client.volumes.create()
    try:
        harness.qualify(images.base, "- {kind: command, run: touch /named/x}", top=VOLUMES % volume.name).expect(0)
        volume.reload()
    finally:
        volume.remove()


@pytest.mark.parametrize("mounts", ["[]", "[{target: /sys/fs/cgroup, tmpfs: true}]"])
def test_lack_of_memory_is_an_error_not_a_rejection(harness, images, mounts):
    """A setuid Apptainer, too, shows no cgroup."""
    image = images.derive(
        "COPY hog.py /usr/lib/python3/dist-packages/", {"hog.py": "x = b'x' * (1 << 30)"}, images.base
    )
    checks = "- {id: run, kind: command, run: python3 -c 'import hog'}\n- {id: load, kind: imports, modules: hog}"
    run = harness.qualify(image, checks, top=f"container: {{memory: 100MiB, mounts: {mounts}}}").expect(2)
    assert run.statuses == {"run": "error", "load": "error"}
    assert all("ran out of memory" in run[name]["summary"] for name in run.statuses)


def test_full_disk_is_an_error_not_a_rejection(harness, images):
    checks = f"""
        - {{id: sync, kind: uv-sync, project: {PROJECT}, venv: /small/venv, link_mode: copy}}
        - {{id: write, kind: command, run: "head -c 1000000 /dev/zero > /small/x"}}
    """
    run = harness.qualify(images.working, checks, top="container: {mounts: [{tmpfs: 16KiB, target: /small}]}").expect(2)
    assert all(run[name]["summary"].startswith("the disk is full") for name in ("sync", "write"))


def test_command_that_prints_gigabytes_is_bounded(harness, images):
    flood = "echo first; head -c 2000000000 /dev/zero; echo; echo last"
    checks = f"""
        - {{id: ends, kind: command, run: "{flood}", stdout: [^first$, ^last$], timeout: 10m}}
        - {{id: middle, kind: command, run: "head -c 20000000 /dev/zero", stdout: needle}}
        - {{id: endless, kind: command, run: "yes", timeout: 1s}}
    """
    run = harness.qualify(images.base, checks, top="container: {memory: 200MiB}").expect(1)
    assert run.statuses == {"ends": "passed", "middle": "error", "endless": "failed"}
    assert "it printed 2.0 GB" in run["ends"]["summary"]
    assert (run.out / "report.json").stat().st_size < 50_000
    assert max(log.stat().st_size for log in run.out.rglob("*.log")) < 30_000_000


def test_no_engine_is_an_error_with_a_report(harness):
    run = harness.qualify("trainer:1", env={"DOCKER_HOST": f"unix://{harness.folder}/none.sock"}).expect(2)
    assert "no Docker engine at unix://" in run.stderr
    assert run.report["verdict"] == "error"


def test_user_that_the_image_does_not_have_is_the_images_fault(harness, images):
    run = harness.qualify(
        images.derive("USER ghost", parent=images.base), "- {id: etc, kind: file, path: /etc}"
    ).expect(1)
    assert run.statuses == {"boot": "failed", "etc": "skipped"}
    assert "unable to find user ghost" in run["boot"]["summary"]


def test_closed_pipe_costs_no_report(harness):
    reader, writer = os.pipe()
    os.close(reader)
    process = harness.start(
        "qualify", "--target=local", "--scenario", harness.scenario("- {kind: file, path: /}"), stdout=writer
    )
    os.close(writer)
    assert harness.finish(process).report["verdict"] == "qualified"
    assert process.returncode == 0


def test_out_that_cannot_be_written_is_an_error(harness):
    harness.write("taken", "a file")
    run = harness.local("- {kind: file, path: /}", "--out", "taken").expect(2)
    assert "cannot write to taken" in run.stderr


def test_rerun_command_reproduces_the_failure(harness, images):
    checks = f"""
        - {{id: cold, kind: uv-sync, project: {PROJECT}, extras: rocm}}
        - {{id: sync, kind: uv-sync, project: {PROJECT}}}
        - {{id: load, kind: imports, venv_from: sync, modules: [plain, cuda_kernels]}}
        - {{id: quoted, kind: command, run: "echo \\"$A\\" >&2; exit 7", env: {{A: "it's $(here)"}}}}
    """
    run = harness.qualify(images.derive('ENTRYPOINT ["/bin/true"]'), checks).expect(1)
    for name, words in {
        "cold": "rocm-kernels",
        "load": "No module named 'cuda_kernels'",
        "quoted": "it's $(here)",
    }.items():
        again = subprocess.run(run[name]["rerun"], shell=True, capture_output=True, text=True)
        assert again.returncode != 0
        assert words in again.stderr
