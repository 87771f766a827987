"""Finds all that a cache lacks. uv stops at the first package, so it is asked again without that one.

uv's plan is no answer: it also calls uncached what it then finds, such as a wheel locked with no hash.
"""

import time
from dataclasses import dataclass, replace

from harness.checks.uv.sync.invocation import Invocation
from harness.checks.uv.sync.log import Packages, SyncLog
from harness.targets.protocol import Session
from harness.targets.queries import Scratch

_SECONDS = 120


@dataclass(frozen=True)
class Inventory:
    missing: Packages
    unbuilt: Packages  # only the source is there


def take(session: Session, sync: Invocation, failed: SyncLog) -> Inventory:
    """`failed` is the log of a sync that did not succeed."""
    missing: Packages = {}
    unbuilt: Packages = {}
    suspects, log = dict(failed.uncached), failed
    deadline = time.monotonic() + _SECONDS
    quick = [option for option in sync.options if not option.startswith("--link-mode") and "bytecode" not in option]
    quick += ["--link-mode=symlink", "--no-compile-bytecode"]
    while True:
        started = [name for name in log.building if name in suspects]
        unbuilt.update({name: suspects.pop(name) for name in started})
        if (name := log.unfetched) and name in suspects:
            missing[name] = suspects.pop(name)
        elif not started:
            break
        if not suspects or time.monotonic() > deadline:
            missing.update(suspects)  # out of time, the plan's word has to do
            break
        left_out = [f"--no-install-package={name}" for name in failed.selected if name not in suspects]
        attempt = replace(sync, venv=f"{session.ask(Scratch())}/venv", options=[*quick, *left_out])
        log = attempt.run(session, _SECONDS)[1]
    return Inventory(dict(sorted(missing.items())), dict(sorted(unbuilt.items())))
