"""The site's own Slurm commands."""

import os
import re
import shutil
import subprocess
from dataclasses import dataclass

from harness.model.errors import HarnessError
from harness.model.units import last_lines

JOB_PREFIX = "harness-"  # and the run's id
_ANSWER_SECONDS = 120
_PING = "see whether the cluster is up: scontrol ping"
_FIND_THE_CLUSTER = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_CLUSTERS", "KRB5CCNAME")
_SITE_DEFAULTS = ("SLURM_ACCOUNT", "SLURM_PARTITION", "SLURM_QOS", "SLURM_RESERVATION")  # no job sets these
_CHANGE_ANSWERS = ("SQUEUE_", "SINFO_", "SCANCEL_", "SLURM_STD", "SLURM_LABELIO", "SLURM_TIME_FORMAT")


def environment() -> dict[str, str]:
    """Inside a job, srun would start a step of that job, and take its sizes for the new one's."""
    left_out = (*_CHANGE_ANSWERS, *(("SLURM", "SRUN_") if "SLURM_JOB_ID" in os.environ else ()))
    kept = {
        name: value for name, value in os.environ.items() if name in _SITE_DEFAULTS or not name.startswith(left_out)
    }
    return kept | to_the_cluster()


def to_the_cluster() -> dict[str, str]:
    return {name: os.environ[name] for name in _FIND_THE_CLUSTER if name in os.environ}


def find(name: str) -> str:
    if not (path := shutil.which(name)):
        raise HarnessError(f"there is no {name} on PATH", "run this on a login node of the Slurm cluster")
    return path


def run(name: str, *arguments: str) -> subprocess.CompletedProcess[str]:
    try:
        return subprocess.run(
            [find(name), *arguments],
            env=environment(),
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            timeout=_ANSWER_SECONDS,
            start_new_session=True,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise HarnessError(f"Slurm does not answer {name}", _PING, str(error)) from None


def ask(name: str, *arguments: str) -> list[str]:
    """The lines of its answer."""
    if (ran := run(name, *arguments)).returncode:
        raise HarnessError(f"Slurm does not answer {name}: {last_lines(ran.stderr, 1)}", _PING, last_lines(ran.stderr))
    return ran.stdout.splitlines()


def version() -> str:
    """Raises for one in which a step cannot share its job's GPUs and memory with another."""
    found = " ".join(ask("srun", "--version")).rpartition(" ")[2]
    if re.match(r"(1\d|2[01])\.", found):
        fix = "start the job yourself, and use --target apptainer in it"
        raise HarnessError(f"Slurm {found} is too old: 22.05 or later is needed", fix)
    return found


@dataclass(frozen=True)
class QueuedJob:
    id: str
    name: str
    state: str
    reason: str


def jobs(*filters: str) -> list[QueuedJob]:
    """The caller's own."""
    lines = ask("squeue", "--noheader", "--all", f"--user={os.getuid()}", "--format=%i|%j|%T|%r", *filters)
    return [QueuedJob(*fields) for line in lines if len(fields := line.strip().split("|")) == 4]
