"""Runs one job in a process of its own, so that no crash or hang of one reaches the others."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from harness.model.child import Child, Send
from harness.model.request import Request
from harness.model.secrets import Secrets

if TYPE_CHECKING:
    from harness.nightly.baseline import Source

CONSOLE = "console.log"
GRACE_SECONDS = 60  # for a job to remove its containers or pods
_NOT_FOR_JOBS = ("GITHUB_STEP_SUMMARY", "GITHUB_ACTIONS")  # the night writes one summary for all


def start(request: Request, declared: Sequence[str], lock: int, source: "Source | None") -> Child:
    """`declared` are masked under whatever name they reach the scenario. `lock` is held while the process lives."""
    with (request.out / CONSOLE).open("wb") as console:
        return Child(
            f"{__name__}:job",
            request,
            declared,
            source,
            grace=GRACE_SECONDS,
            output=console,
            unset=_NOT_FOR_JOBS,
            pass_fds=[lock],
        )


def job(send: Send, request: Request, declared: Sequence[str], source: "Source | None") -> int:
    from harness.report.terminal import Terminal
    from harness.report.text import printable
    from harness.run.qualify import qualify

    terminal, secrets = Terminal(), Secrets()
    for value in declared:
        secrets.declare(value)
    try:
        finished = qualify(replace(request, baseline=source.baseline() if source else None), terminal, secrets)
    except Exception as error:
        problem = secrets.problem(error)
        sys.stdout.write(printable("\n".join(filter(None, (problem.summary, problem.found)))) + "\n")
        return 2
    terminal.verdict(finished.report, finished.folder)
    return finished.exit_code
