"""`process`: a program of this name runs in the started container, or does not."""

from typing import Annotated

from pydantic import AfterValidator

from harness.checks.base import Outcome, failed
from harness.checks.inside import RunsInside
from harness.model.report import Finding, Status
from harness.model.spec import Text
from harness.model.units import listing
from harness.targets.started_session import StartedSession

_LONGEST = 15


def _as_linux_has_it(name: str) -> str:
    if len(name.encode()) > _LONGEST:
        raise ValueError(f"Linux cuts a process's name at {_LONGEST} bytes, so none has this one")
    if name.startswith("/"):
        raise ValueError("a process's name has no folder, so none has this one")
    return name


class ProcessCheck(RunsInside):
    kind: str = "process"
    name: Annotated[Text, AfterValidator(_as_linux_has_it)]
    running: bool = True

    def judge(self, session: StartedSession) -> Outcome:
        names = sorted(set(session.process_names(self.limit)))
        summary = f"{self.name} {'runs' if self.name in names else 'does not run'}"
        if (self.name in names) == self.running:
            return Outcome(Status.PASSED, summary)
        problem = Finding(
            code="process.missing" if self.running else "process.unwanted",
            subject=self.name,
            summary=summary,
            expected=f"{'a' if self.running else 'no'} process named {self.name}",
            found=listing(names, 20) or "none",
            fix="correct the image's command, or the name: it is that of /proc/PID/comm",
        )
        return failed(problem)
