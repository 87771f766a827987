"""`inside`: a check that runs in the container of a `start`, beside the image's own command."""

import time
from abc import abstractmethod
from typing import ClassVar, Self

from pydantic import model_validator

from harness.checks.base import Check, Context, Outcome, failed, finding_of
from harness.model.errors import HarnessError
from harness.model.report import Finding, Status
from harness.model.spec import Duration, Text
from harness.targets.protocol import Purpose
from harness.targets.started_session import StartedSession

_RETRY_SECONDS = 0.5


class MayRunInside(Check):
    inside: Text | None = None
    wait: Duration | None = None

    @model_validator(mode="after")
    def _waits_for_a_start(self) -> Self:
        if self.wait and not self.inside:
            raise ValueError("`wait` counts from the start of the image's command, so it needs `inside`")
        return self

    @property
    def start_source(self) -> str | None:
        return self.inside

    def run_inside(self, context: Context, session: StartedSession) -> Outcome:
        """An answer counts only if the command outlived it: a dead server listens on no unwanted port either."""
        while True:
            try:
                outcome = self.run(context)
            except HarnessError as error:
                outcome = failed(finding_of(error, self.id))
            if outcome.status is Status.ERROR:
                time.sleep(1)  # nothing can join a container that is ending, and the engine says so a moment later
            if ending := session.started.ending():
                ending.blame_the_runner("the image's command")
                problem = Finding(
                    code="start.exited",
                    subject=self.inside,
                    summary=f"the command of {self.inside} has ended, with {ending.ending}",
                    expected="a command that still runs",
                    found=ending.ending,
                    fix="see why it ends, with the rerun command",
                )
                return failed(problem, unchecked=Outcome(Status.SKIPPED, "its container had ended"))
            if outcome.status is not Status.FAILED or time.monotonic() >= session.began + (self.wait or 0):
                return outcome
            context.progress(outcome.summary)
            time.sleep(_RETRY_SECONDS)


class RunsInside(MayRunInside):
    """Asks about the running command, so it has no meaning elsewhere."""

    purpose: ClassVar[Purpose] = Purpose.WORK

    inside: Text

    def run(self, context: Context) -> Outcome:
        if not isinstance(context.session, StartedSession):
            raise HarnessError(f"could not tell: the command of {self.inside} was not started")
        return self.judge(context.session)

    @abstractmethod
    def judge(self, session: StartedSession) -> Outcome: ...
