"""The process behind `harness.qualify()`: a request comes in on stdin, and events go out on stdout."""

import os
import select
import signal
import sys
import threading
from contextlib import suppress
from pathlib import Path

from harness.api.messages import Event, Request
from harness.model.errors import HarnessError, InputError, internal_error
from harness.model.interrupts import Interrupted, raise_on_signals
from harness.model.report import CheckResult, Problem, Report, Step
from harness.model.secrets import Secrets
from harness.run import selection
from harness.run.options import Options
from harness.run.pod_settings import pod_settings
from harness.run.qualify import qualify


class _Caller:
    """Hears of checks alone; the report has the rest."""

    def __init__(self) -> None:
        self._events = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)  # so that nothing else can print among the events

    def send(self, event: Event) -> None:
        with suppress(BrokenPipeError):  # a caller that has gone must not cost the clean-up
            self._events.write(event.model_dump_json().encode() + b"\n")
            self._events.flush()

    def interrupt_when_gone(self) -> None:
        watch = select.poll()
        watch.register(self._events, select.POLLERR)
        watch.poll()
        os.kill(os.getpid(), signal.SIGTERM)

    def check(self, check: CheckResult) -> None:
        self.send(Event(check=check))

    def expect(self, names: list[str]) -> None: ...
    def begin(self, doing: str) -> None: ...
    def progress(self, detail: str) -> None: ...
    def step(self, step: Step, summary: str) -> None: ...
    def note(self, note: str) -> None: ...


def _qualify(request: Request, caller: _Caller) -> Report:
    sign = None
    if request.sign_key is not None:
        from harness.release.statement import signing_with

        sign = signing_with(request.sign_key)
    labels = [f"{name}={value}" for name, value in request.node_selector.items()]
    options = Options(
        image=request.image,
        scenario=request.scenario,
        discover=request.discover,
        gpu=request.gpu,
        accelerator=request.accelerator,
        target=request.target,
        variables=request.variables,
        only=request.only,
        strict=request.strict,
        out=request.out,
        stall_seconds=request.stall_timeout,
        gpus=selection.parse(request.gpus),
        passthrough=None if request.passthrough == "auto" else request.passthrough,
        sign=sign,
        also_read=[Path(file) for file in (request.pod, request.sign_key) if file],
        pod=pod_settings(request.pod, request.namespace, labels),
        plain_http=request.plain_http,
    )
    return qualify(options, caller).report


def main() -> None:
    raise_on_signals()
    caller = _Caller()
    threading.Thread(target=caller.interrupt_when_gone, daemon=True).start()
    secrets = Secrets()
    try:
        request = Request.model_validate_json(sys.stdin.buffer.readline())
        secrets.add_named(request.variables)
        caller.send(Event(report=_qualify(request, caller)))
    except Interrupted as interrupt:
        sys.exit(interrupt.exit_code)
    except Exception as caught:
        error = caught if isinstance(caught, HarnessError) else internal_error(caught)
        words = {"summary": error.message, "found": error.detail or None, "fix": error.fix}
        problem = Problem.model_validate(secrets.mask_all(words))
        caller.send(Event(bad_input=problem) if isinstance(error, InputError) else Event(error=problem))


if __name__ == "__main__":
    main()
