"""In the holder: boots what pytest's options ask for, and answers its requests until interrupted."""

import re
import socket
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from harness.checks.pytest import messages
from harness.checks.pytest.bridge import Bridge, refusal
from harness.model.assignments import assignments
from harness.model.errors import HarnessError, explained
from harness.model.journal import Journal, Listener
from harness.model.request import Request
from harness.model.secrets import Secrets
from harness.report.text import printable
from harness.run import selection
from harness.run.booted import Run, boot
from harness.run.preparation import Prepared, prepare
from harness.targets.kinds import Start
from harness.testing.runtimes import Runtimes

_OPTION = re.compile(r"(?<![\w-])--(?=(image|scenario|target|gpus?|accelerator|set|sync|srun-arg)(?![\w-]))")


class _LongSteps(Listener):
    """Only what may take minutes is worth a line among another program's output."""

    def begin(self, doing: str) -> None:
        if doing in ("build", "pull", "push"):
            sys.stderr.write(f"harness: waiting for the {doing} of the image\n")
        elif doing == "queue":
            sys.stderr.write("harness: waiting for a Slurm job\n")


def lend(options: dict[str, Any], listener: socket.socket, start: Start) -> NoReturn:
    (secrets := Secrets()).add_typed(options["set"] or ())

    def shown(text: str) -> str:
        """The run words its advice for the options of `qualify`."""
        return printable(_OPTION.sub("--harness-", secrets.mask(text)))

    try:
        request, journal = _request(options), Journal(_LongSteps(), secrets)
        prepared = prepare(request, secrets, runs_code=True)
        with boot(request, prepared.open(start, journal), journal) as run:
            run = run.with_gpus(prepared.scenario.accelerator)
            if gaps := [*run.target.gaps, *run.gaps]:
                raise HarnessError("; ".join(gaps))
            runtimes = Runtimes(run, prepared, options["sync"])
            facts = _facts(run, prepared, runtimes.plain.session.identity.name)
            bridge = Bridge(listener, runtimes.plain, runtimes.synced, run.backend.config, facts, shown)
            while True:
                bridge.step()
    except Exception as error:
        answer = {**refusal(explained(error), shown), "is_lost": True}
    while True:  # every request gets the cause, since any process of the suite may be the first to ask
        with listener.accept()[0] as connection, suppress(OSError):
            messages.receive(connection)
            messages.send(connection, answer)


def _request(options: dict[str, Any]) -> Request:
    return Request(
        image=options["image"],
        scenario=None if options["scenario"] is None else Path(options["scenario"]),
        gpu=options["gpu"] or "auto",
        accelerator=options["accelerator"],
        target=options["target"] or "docker",
        variables=assignments(options["set"]),
        gpus=selection.parse(options["gpus"] or "all"),
        srun_args=options["srun_arg"] or (),
    )


def _facts(run: Run, prepared: Prepared, user: str) -> dict[str, Any]:
    subject, context = run.target.subject, run.context
    what = f"{subject.reference} ({subject.id[:19]})" if subject.id else subject.reference or "this machine"
    how = f"as {user}, {'with' if context.has_gpu else 'without'} a GPU"
    return {
        "subject": f"{what}, {how}" + (f"; scenario {prepared.scenario.name}" if prepared.record.sha256 else ""),
        "notes": list(run.journal.notes),
        "no_gpu_because": None if context.has_gpu else context.no_gpu_because,
    }
