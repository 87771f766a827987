"""A cause, as a finding or as what was not checked."""

from harness.checks.workload.start.causes import Cause
from harness.model.report import Finding

_SHIP = "install or COPY it in the final stage, for the user and the PATH that the command has"
_RERUN = "run the command below, and read its output"
# By kind: the code, what happened, and the fix.
_FINDINGS = {
    "module": ("start.missing-module", "cannot import {}", _SHIP),
    "code": ("start.broken-module", "cannot load {}", "install versions that fit together, or correct the file"),
    "library": ("start.missing-library", "cannot load {}", "ship it where the loader looks, or link with a RUNPATH"),
    "loader": ("start.crashed", "fails in the loader, at {}", "build it on the final stage's base and libraries"),
    "instruction": ("start.crashed", "dies of an illegal instruction", "build it without -march=native"),
    "environment": ("start.missing-environment", "activates {}, which is missing", "name one that the image has"),
    "interpreter": ("start.missing-file", "cannot run {}", "install it at its final path: a moved venv keeps the old"),
    "program": ("start.missing-file", "calls {}, which is missing", _SHIP),
    "path": ("start.missing-file", "cannot find {}", _SHIP),
    "command": ("start.missing-command", "cannot run {}", f"unless jobs mount it, {_SHIP}"),
    "refused": ("start.refused-argument", "refuses its own argument {}", "correct the CMD or the ENTRYPOINT"),
    "traceback": ("start.traceback", "raises {} on the way up, and carries on", "what that step sets up is missing"),
    "unknown": ("start.exited", "ends", _RERUN),
}
# By kind: how far it got, what it wants, and the keys of a `start` check and of `container` that give it that.
_WANTS = {
    "gpu": ("choosing a device", "a GPU", "needs_gpu: true", ""),
    "driver": ("loading the GPU's driver", "{}", "needs_gpu: true", ""),
    "network": ("a connection", "the network", "", "network: bridge"),
    "model": ("loading a model", "a model", "args: [...]", "mounts: [...]"),
    "mount": ("reading its data", "a mount at {}", "", "mounts: [...]"),
    "argument": ("reading its arguments", "an argument", "args: [...]", ""),
    "variable": ("reading its variables", "the variable {}", "env: {...}", ""),
    "secret": ("reading its credentials", "a secret", "env: {...}", ""),
    "service": ("starting its services", "whatever {} lacked, unless that is broken", "", ""),
    "memory": ("this run's limits", "more memory or processes", "", "memory: ..., shm_size: ..."),
}


def finding(cause: Cause, who: str, ending: str = "") -> Finding:
    """Only proof is an error."""
    code, happened, fix = _FINDINGS[cause.kind]
    summary = f"{who} {happened.format(cause.subject)}" + (f" ({ending})" if ending else "")
    if cause.kind == "unknown":
        summary = f"{who} ends with {ending}" + (f": {cause.lines[-1]}" if cause.lines else "")
    if cause.kind == "traceback":
        summary, fix = f"{summary}: {cause.lines[-1]}", f"correct it: {fix}"
    return Finding(
        code=code,
        subject=cause.subject or who,
        severity=None if cause.is_proof else "warning",
        summary=summary,
        expected="a command that starts",
        found="\n".join(cause.lines) or "no output",
        fix=fix,
    )


def how_far(cause: Cause) -> str:
    reached, wanted = _WANTS[cause.kind][:2]
    wanted = wanted.format(cause.subject) if cause.subject or "{}" not in wanted else "a variable"
    return f"got as far as {reached}, and wants {wanted}"


def check_to_write(cause: Cause | None, port: int | None) -> str:
    keys, container = _WANTS[cause.kind][2:] if cause else ("timeout: 10m", "")
    check = ", ".join(filter(None, ["kind: start", keys, f"ready: {{port: {port or 'N'}}}"]))
    return f"to prove it, add the check {{{check}}} to a scenario" + (
        container and f", with container: {{{container}}}"
    )


def what_to_give(cause: Cause) -> str:
    keys, container = _WANTS[cause.kind][2:]
    return " and ".join(
        filter(None, [keys and f"give the check {{{keys}}}", container and f"set container: {{{container}}}"])
    )
