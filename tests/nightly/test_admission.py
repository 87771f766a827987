"""Jobs against the runner's GPUs and disk. The GPUs are the kernel's files and real device nodes."""

import os
import shutil
import signal
from contextlib import suppress
from pathlib import Path

from tests.support.cli import eventually
from tests.support.hardware import amd_host
from tests.support.nights import GATED, jobs, record, reports, run_night, start_night, write_plan
from tests.support.registry import free_port

# Fails if another job holds its GPU, and ends only once both GPUs have been in use.
CLAIM = """
    version: 1
    accelerator: rocm
    container: {mounts: [{source: ./claims, target: /claims}]}
    checks:
      - id: claim
        kind: command
        timeout: 5m
        needs_gpu: true
        run: >-
          set -e; set -- $(ls /dev/dri); test $# = 1; cd /claims; mkdir $1; touch used-$1;
          until [ -e used-renderD128 -a -e used-renderD130 ]; do sleep 0.05; done; sleep 0.5; rmdir $1
"""


def test_jobs_run_side_by_side_each_on_a_gpu_of_its_own(harness, images):
    amd_host(harness, gpus=3)
    harness.write("claims/.keep", "")
    plan = f"""
        gpu: auto
        images: [{{name: app, image: {images.base}}}]
        scenarios: [{{file: claim.yaml, name: a}}, {{file: claim.yaml, name: b}}, {{file: claim.yaml, name: c}}, many.yaml]
        targets: [{{target: docker, devices: [0, GPU-000000000000abc2]}}]
    """
    write_plan(harness, plan, claim=CLAIM, many="{kind: gpu, count: 3}")
    run_night(harness).expect(3)
    found = jobs(harness)
    assert [(job["verdict"], job["gpus"]) for job in found.values()][:3] == [("qualified", ["gfx942"])] * 3
    assert found["app/many/docker"]["reason"] == "it needs 3 GPUs, and the plan's `devices` names 2"


def test_each_job_that_cannot_run_says_why_and_stops_no_other(harness, images):
    harness.write("gate/.keep", "")
    plan = f"""
        images:
          - {{name: absent, image: {images.name("absent")}, pull: never, scenarios: working}}
          - {{name: app, image: {images.base}, promote: {{to: "127.0.0.1:{free_port()}/app:stable"}}}}
        scenarios:
          - {{file: working.yaml, name: by-default}}
          - {{file: working.yaml, name: huge, gpu: off, disk: 900TB}}
          - {{file: gated.yaml, name: hung, gpu: off, timeout: 3s}}
          - {{file: working.yaml, gpu: off}}
    """
    write_plan(harness, plan, working="{kind: file, path: /etc}", gated=GATED)
    run = run_night(harness, "--apply").expect(2)
    found = {name.removesuffix("/docker"): (job["verdict"], job["reason"]) for name, job in jobs(harness).items()}
    assert found.pop("app/huge")[1].startswith("too little disk: ")
    assert found == {
        "absent/working": ("error", f"no such image in the engine: {images.name('absent')}"),
        "app/by-default": ("incomplete", "it needs 1 GPU, and this runner has 0"),
        "app/hung": ("error", "the job did not end in 3s"),
        "app/working": ("qualified", "every check in scope passed"),
    }
    assert record(harness)["promotions"][0]["status"] == "withheld"
    assert "<error" in (run.out / "jobs/app/huge/docker/junit.xml").read_text()
    assert images.leftovers(reports(harness)["app/hung/docker"]["run_id"]) == []


def children_of(process):
    for status in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            if f"\nPPid:\t{process.pid}\n" in status.read_text():
                yield int(status.parent.name)


def test_a_job_waits_for_disk_and_one_that_is_killed_or_edited_is_an_error(harness, images, engine):
    harness.write("gate/.keep", "")
    most = shutil.disk_usage(engine.info()["DockerRootDir"]).free * 2 // 3
    plan = f"""
        gpu: off
        min_free: 0
        images: [{{name: app, image: {images.base}}}]
        scenarios: [{{file: gated.yaml, disk: {most}}}, {{file: edited.yaml, disk: {most}}}]
    """
    write_plan(harness, plan, gated=GATED, edited="{kind: file, path: /absent}")
    process = start_night(harness)
    eventually((harness.folder / "gate/reached").exists, 300)
    (only_job,) = children_of(process)
    write_plan(harness, plan, edited="{kind: file, path: /etc}")
    os.kill(only_job, signal.SIGKILL)
    harness.finish(process).expect(2)
    assert [job["reason"] for job in jobs(harness).values()] == [
        "the job's process ended early, with SIGKILL",
        f"{harness.folder}/edited.yaml was changed during the nightly run",
    ]
