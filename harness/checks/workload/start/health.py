"""Tells a HEALTHCHECK that cannot run from one that says no."""

import re
from collections.abc import Iterator

from harness.checks.workload.start import causes, signs
from harness.checks.workload.start.causes import Cause
from harness.model.image import HealthCheck
from harness.model.units import last_lines, shortened
from harness.targets.answers import Ran

_FALLBACK = re.compile(r"\|\|\s*(?!\s|exit\b|false\b|kill\b|[({])")


def why_it_cannot_run(ran: Ran, health: HealthCheck, log: str = "") -> Cause | None:
    """`curl … || exit 1` hides the shell's 127, so its output counts too. `log` is more of that."""
    if ran.succeeded or ran.timed_out or wants_a_gpu(ran, health, log):
        return None
    if ran.start_error:
        return Cause("program", health.argv[0], (f"{health.argv[0]}: {ran.start_error}",))
    output, is_lost = _output(ran, log), ran.status in (126, 127)
    if 'exec: "' in output or "executable file" in output:
        return Cause("program", health.argv[0], (last_lines(output, 1),))
    if not is_lost and (_FALLBACK.search(" ".join(health.argv)) or causes.wanted_in(output)):
        return None  # something else ran in its place
    lost = Cause("program", health.argv[-1], (last_lines(output, 2) or ran.ending,)) if is_lost else None
    return next(_faults(output), lost)


def wants_a_gpu(ran: Ran, health: HealthCheck, log: str = "") -> bool:
    """It calls what the GPU's runtime brings, such as nvidia-smi."""
    said = f"{health.argv[0]}: {ran.start_error}" if ran.start_error else _output(ran, log)
    return bool((wanted := causes.wanted_in(said)) and wanted.kind in ("gpu", "driver"))


def _output(ran: Ran, log: str) -> str:
    return last_lines(f"{ran.stdout.text[-20_000:]}\n{log[-20_000:]}", 15)


def _faults(output: str) -> Iterator[Cause]:
    """A file that is missing is how many checks say no, unless it was to be run."""
    for line in output.splitlines():
        sign = None if signs.is_a("remark", line) else signs.find("faults", line)
        if sign and (sign.kind != "path" or "can't open" in line or "exec" in line):
            yield Cause(sign.kind, sign.subject, (shortened(line),))
