"""What a partition offers, as sinfo tells it."""

import os
import re
from dataclasses import dataclass

from harness.model.errors import HarnessError, did_you_mean
from harness.targets.slurm import commands

_GPUS = re.compile(r"(?:^|,)gpu(?::[^:,(]+)??(?::(\d+))?(?=\(|,|$)")


@dataclass(frozen=True)
class Partition:
    name: str
    state: str  # up, down, drain or inact
    most_gpus: int  # on one of its nodes


def most_gpus(gres: str) -> int:
    """Of a node's `gpu:a100:4(S:0-1),gpu:t4:2,shard:8`."""
    return sum(int(number or 1) for number in _GPUS.findall(re.sub(r"\([^)]*\)", "", gres)))


def survey(wanted: str | None) -> list[Partition]:
    """Those that a job may go to: the named ones, which may be several, or else the default. Raises if none is up."""
    found: dict[str, Partition] = {}
    default = None
    for line in commands.ask("sinfo", "--noheader", "--all", "--format=%P|%a|%G"):
        if len(fields := line.strip().split("|")) == 3:
            name = fields[0].removesuffix("*")
            default = name if fields[0].endswith("*") else default
            gpus = max(most_gpus(fields[2]), found[name].most_gpus if name in found else 0)
            found[name] = Partition(name, fields[1], gpus)
    if not (wanted := wanted or os.environ.get("SLURM_PARTITION") or default):
        return list(found.values())  # the site's submit filter chooses
    for name in wanted.split(","):
        if name not in found:
            raise HarnessError(f"Slurm has no partition {name}; {did_you_mean(name, found)}", "list them with sinfo")
    named = [found[name] for name in wanted.split(",")]
    if not (usable := [each for each in named if each.state == "up"]):
        raise HarnessError(f"the partition {wanted} is {named[0].state}", "use another, or ask the site when it opens")
    return usable
