"""Finds the caller's jobs that the harness submitted.

A job that has started ends by itself when its run dies. One that was still waiting does not: Slurm later gives it its
GPUs, and no srun is left to use them.
"""

import os
import re
from collections.abc import Iterator
from functools import partial

from harness.clean.leftovers import Found
from harness.targets.docker.lease import is_alive
from harness.targets.slurm import commands, lease

_JOB = re.compile(rf"(?P<id>\d+)\|{commands.JOB_PREFIX}(?P<run>[0-9a-f]{{12}})\|(?P<state>[A-Z_]+)\|(?P<comment>.*)")


def found_in_queue() -> Iterator[Found]:
    own = ("--noheader", "--all", f"--user={os.getuid()}")
    jobs = [job for line in commands.ask("squeue", *own, "--format=%i|%j|%T|%k") if (job := _JOB.fullmatch(line))]
    # After the jobs, so that one which starts in between counts as started.
    steps = (line.strip().partition(".") for line in commands.ask("squeue", *own, "--steps", "--format=%i"))
    started = {job for job, _, step in steps if step != "extern"}  # which Slurm adds by itself
    for job in jobs:
        expires, owner = lease.read(job["comment"])
        lives = is_alive(owner)
        if lives is None and job["id"] in started:
            lives = True  # on another login node, or the step would have ended the job
        name = f"{commands.JOB_PREFIX}{job['run']}"
        yield Found("job", job["id"], job["run"], expires, partial(_cancel, job["id"], name, job["state"]), lives)


def _cancel(job: str, name: str, state: str) -> str | None:
    if state == "COMPLETING":
        return "it has ended, and waits for its node"
    commands.ask("scancel", f"--name={name}", f"--user={os.getuid()}", job)
    return None
