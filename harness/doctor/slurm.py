"""A Slurm cluster, as far as it can be known with no job in its queue."""

import re
from collections.abc import Sequence

from pydantic import JsonValue

from harness.doctor.findings import Finding, failed, passed, problem, warned
from harness.model.container import Container
from harness.model.errors import HarnessError
from harness.model.units import count, last_lines, listing
from harness.targets.slurm import commands, options, partitions, reasons
from harness.targets.slurm.partitions import Partition

# As sinfo spells them; a * means that the node does not answer. One that is off to save energy comes back.
_OUT_OF_SERVICE = re.compile(r"(down|drain|fail|future|inval|unknown).*|.*\*")
_WOULD_START = re.compile(r"Job \d+ to start at (\S+) .*in partition (\S+)")
_SLURM_TIME = re.compile(r"(?:(\d{1,9})-)?(\d{1,9})(?::(\d{1,9}))?(?::(\d{1,9}))?")


def check() -> Finding:
    try:
        for name in ("srun", "squeue", "scancel", "sinfo"):
            commands.find(name)
        commands.jobs()
        version = commands.version()
    except HarnessError as error:
        return _stopped_by(error, "Slurm's commands, and a controller that answers them")
    return passed(f"Slurm {version} is on PATH, and its controller answers", {"version": version})


def check_partition(name: str | None, needs_gpu: bool) -> Finding:
    try:
        usable = partitions.survey(name)
    except HarnessError as error:
        return _stopped_by(error, "a partition that is up")
    names = [each.name for each in usable]
    lines = commands.ask("sinfo", "--noheader", "--Node", f"--partition={','.join(names)}", "--format=%N|%T|%G|%E")
    nodes = {fields[0]: fields[1:] for line in lines if len(fields := line.split("|", 3)) == 4}
    serving = [gres for state, gres, _ in nodes.values() if not _OUT_OF_SERVICE.fullmatch(state)]
    most, where = max(map(partitions.most_gpus, serving), default=0), listing(names)
    facts: dict[str, JsonValue] = {
        "names": [*names],
        "nodes": len(nodes),
        "in_service": len(serving),
        "most_gpus": most,
    }
    if not serving:
        found = listing(f"{node} is {state} ({why})" for node, (state, _, why) in nodes.items()) or "it has no node"
        fix = "use another partition, or ask the site when they return"
        return failed(problem(f"no node of {where} is in service", "a node that takes jobs", found, fix), facts)
    words = f"{len(serving)} of {count(len(nodes), 'node')} in service, with "
    words += f"up to {count(most, 'GPU')} each" if most else "no GPU"
    if needs_gpu and not most:
        fix = "use a partition that has some; sinfo -o '%P %G' lists them"
        return failed(problem(f"{where} offers no GPU", "a GPU (--gpu require)", words, fix), facts)
    return passed(f"{where}: {words}", facts)


def check_job(name: str | None, wants_gpu: bool, given: Sequence[str]) -> Finding:
    usable = partitions.survey(name)
    gpus = int(wants_gpu and any(each.most_gpus for each in usable))
    words = options.resources(name, gpus, Container(), given)
    facts: dict[str, JsonValue] = {"options": [*words], "starts_at": None}
    ran = commands.run("srun", "--test-only", *words, "--nodes=1", "--ntasks=1", "true")
    expected = f"Slurm would take: {' '.join(['srun', *words])}"
    if ran.returncode:
        said = "\n".join(line for line in ran.stderr.splitlines() if not line.startswith('Try "srun --help'))
        return _stopped_by(reasons.refused(said), expected, facts)
    if too_long := _too_long(words, usable):
        fix = "ask for less with --srun-arg=--time=MINUTES, or use another partition"
        has_qos = any(word.startswith(("--qos", "-q")) for word in words)  # which may lift the limit
        return (warned if has_qos else failed)(problem("the job would wait for ever", expected, too_long, fix), facts)
    if start := _WOULD_START.search(ran.stderr):
        facts["starts_at"] = start[1]
        return passed(f"Slurm would take the job, and expects to start it in {start[2]} by {start[1]}", facts)
    return passed("Slurm would take the job", facts)


def _too_long(words: Sequence[str], usable: Sequence[Partition]) -> str | None:
    """Unless a site enforces its partitions' limits at submission, --test-only takes such a job."""
    times = [found[1] for word in words if (found := re.fullmatch(r"(?:--time=|-t)(.+)", word))]
    if not times or any(word.startswith("--time-min") for word in words) or not (asked := seconds_of(times[-1])):
        return None
    named = f"--partition={','.join(each.name for each in usable)}"
    limits = sorted({line.strip() for line in commands.ask("sinfo", "--noheader", named, "--format=%l")})
    if limits and all(asked > (seconds_of(limit) or asked) for limit in limits):
        return f"it asks for --time={times[-1]}, and the partition's limit is {listing(limits)}"
    return None


def seconds_of(text: str) -> int | None:
    """Slurm's times are M, M:S, H:M:S, D-H, D-H:M and D-H:M:S. None for any other, such as `infinite`."""
    if not (found := _SLURM_TIME.fullmatch(text)):
        return None
    days, *parts = found.groups()
    units = (3600, 60, 1) if days or parts[2] else (60, 1, 0)
    return int(days or 0) * 86400 + sum(int(part or 0) * unit for part, unit in zip(parts, units, strict=True))


def _stopped_by(error: HarnessError, expected: str, facts: dict[str, JsonValue] | None = None) -> Finding:
    return failed(problem(error.message, expected, last_lines(error.detail) or error.message, str(error.fix)), facts)
