"""What `harness.qualify()` runs in its child process."""

from dataclasses import dataclass

from harness.model.child import Send
from harness.model.errors import InputError, explained
from harness.model.journal import Listener
from harness.model.report import CheckResult, Problem
from harness.model.request import Request
from harness.model.secrets import Secrets


@dataclass(frozen=True)
class Failure:
    problem: Problem
    is_bad_input: bool


@dataclass
class _Checks(Listener):
    """The report has the rest."""

    send: Send

    def check(self, check: CheckResult) -> None:
        self.send(check)


def run(send: Send, request: Request) -> int:
    """Sends each check's result, and then the report or a Failure."""
    from harness.run.qualify import qualify

    (secrets := Secrets()).add_named(request.variables)
    try:
        send(qualify(request, _Checks(send), secrets).report)
    except Exception as error:
        send(Failure(secrets.problem(error), isinstance(explained(error), InputError)))
    return 0
