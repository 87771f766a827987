"""What the written and the discovered `start` both hold against a command."""

import shlex
from collections.abc import Sequence

from harness.checks.workload.start.causes import Cause
from harness.checks.workload.start.watch import Seen
from harness.model.image import HealthCheck, ImageConfig
from harness.model.report import Finding
from harness.model.units import format_duration, listing, shortened


def name_of(argv: Sequence[str]) -> str:
    return f"`{shortened(shlex.join(argv), 80)}`"


def broken_health_check(cause: Cause, health: HealthCheck) -> Finding:
    return Finding(
        code="start.health-check",
        subject=cause.subject or health.argv[0],
        summary=f"the HEALTHCHECK cannot run: {cause.lines[-1].strip()}",
        expected=f"{name_of(health.argv)} to run",
        found="\n".join(cause.lines),
        fix="install what it calls in the final stage, or check with something that the image has",
    )


def failed_restart(problem: Finding) -> Finding:
    return Finding(
        code="start.restart",
        subject=problem.subject,
        summary=f"when the same container is started again, {problem.summary}",
        expected="the same start as the first",
        found=problem.found,
        fix="make each step of the start safe to repeat (ln -sfn, mkdir -p), and clear stale locks and pid files",
    )


def declared_ports(config: ImageConfig) -> list[int]:
    return [int(port[:-4]) for port in config.ports or () if port.endswith("/tcp") and port[:-4].isdecimal()]


def main_port(config: ImageConfig, ports: Sequence[int] = ()) -> int | None:
    """One that the image declares, if possible."""
    declared = declared_ports(config)
    return next(iter([port for port in declared if port in ports or not ports] or ports), None)


def how_it_came_up(seen: Seen) -> str:
    after = format_duration(seen.seconds)
    if seen.ending:
        return f"{seen.ending.ending.replace('exit', 'exits')} after {after}"
    listens = f"listens on {listing(map(str, seen.ports), 3)} after {after}" if seen.ports else "stays up, idle"
    return listens + (", and its HEALTHCHECK passes" if seen.state == "healthy" else "")


def facts_of(seen: Seen, is_ready: bool) -> dict[str, object]:
    return {
        "state": seen.state,
        "ready_seconds": round(seen.seconds, 3) if is_ready else None,
        "ports": list(seen.ports),
        "exit_code": seen.ending and seen.ending.status,
    }
