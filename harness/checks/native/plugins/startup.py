"""LD_PRELOAD where no Python starts. The image may have none, or a preloaded library may stop every program."""

import re

from harness.checks.base import Outcome, failed, warned
from harness.checks.native import libraries
from harness.checks.native.plugins.named import is_the_hosts
from harness.model.report import Finding, Status
from harness.model.units import last_lines, listing, shortened
from harness.targets.protocol import Session
from harness.targets.queries import Run

_SHELL = ("/bin/sh", "-c", ":")


def in_a_shell(session: Session) -> Outcome | None:
    """None if there is nothing to hold against it, or no shell to try it in."""
    if not (value := shortened(session.identity.env.get("LD_PRELOAD", ""))):
        return None
    ran = session.ask(Run(_SHELL))
    said = ran.stderr.text[:20_000]
    if ran.succeeded:
        ignored = re.findall(r"object '([^']+)' from LD_PRELOAD cannot be preloaded \((.*)\)", said)
        problems = [
            _finding("plugins.missing" if "cannot open" in why else "plugins.unloadable", f"{name} is ignored", why)
            for name, why in dict.fromkeys(ignored)
            if not is_the_hosts(name)
        ]
        return warned(*problems) if problems else None
    if ran.timed_out or not session.ask(Run(_SHELL, (("LD_PRELOAD", None),))).succeeded:
        return None
    needs = re.findall(r"loading shared libraries: (\S+): cannot open", said)
    if needs and all(map(is_the_hosts, needs)):
        summary = f"no program starts without {listing(needs)}, which {value} in LD_PRELOAD needs and the host brings"
        return Outcome(Status.SKIPPED, summary, hint="qualify it on a runner with a GPU")
    why = last_lines(said, 2) or ran.ending
    says = f"{value} needs {needs[0]}, so no program starts" if needs else f"no program starts with {value}"
    problem = _finding("plugins.unloadable", says, why, libraries.provider_of(needs[0]) if needs else None)
    # With no word from the loader, the library may have ended it for want of a GPU.
    is_proof = re.search(r"loading shared libraries|symbol lookup error|version `.*' not found", said)
    return (failed if is_proof else warned)(problem, rerun=session.reproduce(_SHELL, {}))


def _finding(code: str, says: str, found: str, fix: str | None = None) -> Finding:
    return Finding(
        code=code,
        subject="LD_PRELOAD",
        summary=f"LD_PRELOAD: {says}",
        expected="a library that loads",
        found=found,
        fix=fix or "ship the library, and all that it needs, in the final stage; or unset LD_PRELOAD",
    )
