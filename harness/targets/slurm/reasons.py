"""Slurm's words for why a job was refused, waits or ended, as causes with their fixes."""

import re

from harness.model.units import last_lines
from harness.targets.apptainer.node import NodeLost
from harness.targets.slurm.commands import QueuedJob

_AGAIN = "run it again"
# By what srun prints, or by the job's last state.
_ENDINGS = {
    r"TIME LIMIT|exceeded its time limit|^(TIMEOUT|DEADLINE)$": (
        "reached its time limit",
        "ask for longer: --srun-arg=--time=60",
    ),
    r"PREEMPTION|^PREEMPTED$": ("was preempted", f"{_AGAIN}, or use a partition or a QOS that is not preempted"),
    r"NODE FAILURE|[Nn]ode failure|^(NODE|BOOT)_FAIL$": ("lost its node, which failed", _AGAIN),
    r"oom[-_ ]kill|Out Of Memory|^OUT_OF_MEMORY$": ("ran out of memory", "ask for more: --srun-arg=--mem=32G"),
    r"^SUSPENDED$": ("was suspended, which spoils its time limits", f"{_AGAIN}, on a partition that does not suspend"),
    r"^CANCELLED$": ("was cancelled", _AGAIN),
}
FULL_QUEUE = re.compile(r"queue full|temporarily unable to accept job|Max\w*Submit\w*", re.IGNORECASE)
# Reasons that no wait will change.
_HOPELESS = re.compile(
    r"Partition(Config|Down|Inactive|NodeLimit|TimeLimit)|BadConstraints|Invalid(Account|QOS)|(Account|QOS)NotAllowed"
    r"|DependencyNeverSatisfied|(Assoc|QOS)(Max\w*Per(Job|Node)\w*|Min\w*)"
)
_SITE_OPTIONS = "give the site's options with --srun-arg, as in --srun-arg=--account=NAME"


def is_hopeless(reason: str) -> bool:
    return bool(_HOPELESS.fullmatch(reason))


def is_worth_a_retry(message: str) -> bool:
    """Of an error's message: the cluster took the job away. Whoever cancels one means it."""
    return bool(re.match(r"Slurm job \S+ (was preempted|lost its node|was suspended)", message))


def never_starts(job: QueuedJob) -> NodeLost:
    return NodeLost(f"Slurm job {job.id} can never start: {job.reason}", _SITE_OPTIONS)


def refused(said: str) -> NodeLost:
    cause = last_lines(said, 1).removeprefix("srun: ").removeprefix("error: ") or "srun ended with no word"
    if found := FULL_QUEUE.search(said):
        return NodeLost(f"Slurm's queue is full: {found[0]}", "run it again when jobs have ended", last_lines(said))
    if limit := re.search(r"\b(QOS|Assoc)[A-Z]\w+", said):  # the last line is the same for all of them
        cause = f"it is outside the limit {limit[0]}"
    return NodeLost(f"Slurm refused the job: {cause}", _SITE_OPTIONS, last_lines(said))


def named_ending(job: str, state: str, said: str) -> NodeLost | None:
    for pattern, (cause, fix) in _ENDINGS.items():
        if re.search(pattern, state) or re.search(pattern, said):
            return NodeLost(f"Slurm job {job} {cause}", fix, last_lines(said))
    return None
