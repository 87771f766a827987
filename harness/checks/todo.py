"""`todo`: stands for a check that is yet to be written, so that the run cannot be complete without it."""

from harness.checks.base import Check, Context, Outcome
from harness.model.report import Status
from harness.model.spec import Text


class TodoCheck(Check):
    kind: str = "todo"
    reason: Text

    def run(self, context: Context) -> Outcome:
        return Outcome(Status.SKIPPED, self.reason, hint="write a check in its place, or remove it")
