"""`restricted`: the image works under a pod's security context, as a foreign uid on a read-only root."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from harness.checks.base import Context, Outcome, failed, finding_of, warned
from harness.checks.code import CodeCheck
from harness.checks.deployment.caches import Cache, unwritable
from harness.checks.deployment.user import GIVE_A_NAME
from harness.checks.python.imports.check import ImportsCheck, Modules
from harness.checks.workload.command import CommandCheck
from harness.model.errors import ImageFault
from harness.model.report import Finding, Status
from harness.model.spec import ImagePath, Many, Text
from harness.model.units import listing
from harness.targets.protocol import Restriction
from harness.targets.queries import Installed

_FIXES = {
    r"getpwuid|No username set|uid not found|cannot find name for user": f"the uid has no passwd entry: {GIVE_A_NAME}",
    r"Read-only file system|no locator available|No usable temporary": (
        "send what it writes to a writable mount: set ENV HOME=/tmp, or the package's own cache variable; "
        "or mount a volume there, and name it in `writable`"
    ),
    r"(?i)permission denied|not readable|does not start|No module named": (
        "let any uid read it (chmod -R a+rX, outside a private home), and send what it writes to a writable "
        "mount: set ENV HOME=/tmp"
    ),
}


def _numeric(user: str) -> str:
    if not re.fullmatch(r"\d{1,10}(:\d{1,10})?", user, re.ASCII) or max(map(int, user.split(":"))) >= 1 << 31:
        raise ValueError(f"'{user}' is not a uid; write a number as runAsUser has it, or UID:GID")
    return user


class RestrictedCheck(CodeCheck):
    kind: str = "restricted"
    user: Annotated[str, AfterValidator(_numeric)] | None = "61234"
    read_only: bool = True
    writable: Many[ImagePath] = ("/tmp",)
    modules: Modules = ()
    argv: Text | tuple[str, ...] | None = Field(default=None, alias="run")
    errexit: bool | None = None
    caches: bool = True

    @model_validator(mode="after")
    def _can_be_had(self) -> Self:
        if self.venv_from:
            raise ValueError("a synced venv stays in its container; restrict the sync with `container` instead")
        if self.user is None and not self.read_only:
            raise ValueError("with no `user` and no `read_only`, nothing is restricted")
        if "/" in self.writable:
            raise ValueError("`writable` cannot hold /; write `read_only: false`")
        return self

    @property
    def _conditions(self) -> str:
        return " ".join([f"as uid {self.user}"] * bool(self.user) + ["on a read-only root"] * self.read_only)

    def run(self, context: Context) -> Outcome:
        session = context.open_restricted(Restriction(self.user, self.read_only, self.writable))
        if session is None:
            summary = f"not checked: this target cannot run anything {self._conditions}"
            fix = "run this check on a Docker engine"
            if self.severity == "warning":
                return warned(Finding(code="restricted.not-checked", subject=self.id, summary=summary, fix=fix))
            return Outcome(Status.SKIPPED, summary, hint=fix)
        with closing(session):
            confined = replace(context, session=session)
            try:
                return self._judge(context, confined)
            except ImageFault as fault:
                not_run = Outcome(Status.SKIPPED, f"nothing ran {self._conditions}")
                return failed(self._blamed(finding_of(fault)), rerun=session.shell_command(), unchecked=not_run)

    def _judge(self, ordinary: Context, confined: Context) -> Outcome:
        trials = list(self._trials())
        outcomes = [trial.run(confined) for trial in trials]
        problems = [p for trial, o in zip(trials, outcomes, strict=True) for p in self._problems(trial, o, ordinary)]
        cold = self._unwritable_caches(confined)
        problems += [cache.problem(f"a job {self._conditions}") for cache in cold if self.caches]
        rest: dict[str, Any] = {
            "facts": {"user": self.user, "read_only": self.read_only, "unwritable": [cache.folder for cache in cold]},
            "log": "".join(outcome.log for outcome in outcomes),
        }
        skipped = next((o.unchecked or o for o in outcomes if o.unchecked or o.status is Status.SKIPPED), None)
        if problems:
            rerun = next((outcome.rerun for outcome in outcomes if outcome.problems), confined.session.shell_command())
            return failed(*problems, rerun=rerun, unchecked=skipped, **rest)
        if skipped:
            return skipped
        said = ("no more imports fail than otherwise" if o.problems else o.summary.partition(";")[0] for o in outcomes)
        summary = f"{self._conditions}: {', '.join(said)}"
        if cold:
            summary += f"; not checked: a job there must also set {listing(cache.variable for cache in cold)}"
        return Outcome(Status.PASSED, summary, **rest)

    def _trials(self) -> Iterator[CodeCheck]:
        shared: dict[str, Any] = {key: getattr(self, key) for key in ("env", "python", "library_path", "timeout")}
        if self.modules or not self.argv:
            yield ImportsCheck(modules=self.modules or ("auto",), **shared)
        if self.argv:
            yield CommandCheck.model_validate({"run": self.argv, "errexit": self.errexit, **shared})

    def _problems(self, trial: CodeCheck, outcome: Outcome, ordinary: Context) -> Iterator[Finding]:
        """What also fails with no restriction has another cause. Among modules that nobody named, it is left out."""
        if not outcome.problems:
            return
        anyway = {problem.summary.partition(" ")[0] for problem in trial.run(ordinary).problems}
        for problem in outcome.problems:
            if problem.summary.partition(" ")[0] not in anyway:
                yield self._blamed(problem)
            elif not isinstance(trial, ImportsCheck) or trial.names_modules or not _any_loaded(outcome):
                yield problem.model_copy(update={"summary": f"{problem.summary}, even with no restriction"})

    def _blamed(self, problem: Finding) -> Finding:
        said = f"{problem.summary}\n{problem.found}"
        fix = next((fix for pattern, fix in _FIXES.items() if re.search(pattern, said)), problem.fix)
        words = {"summary": f"{self._conditions}, {problem.summary}", "found": problem.found or problem.summary}
        return problem.model_copy(update={**words, "code": "restricted.fails", "fix": fix})

    def _unwritable_caches(self, confined: Context) -> list[Cache]:
        session = confined.session
        if not session.identity.python or (self.argv and not (self.modules or self.python)):
            return []
        runtime = self.runtime(confined)
        packages = [found.name for found in session.ask(Installed(runtime.layout().sites))]
        env = {name: value for name, value in {**session.identity.env, **runtime.variables}.items() if value}
        return unwritable(session, packages, env)


def _any_loaded(outcome: Outcome) -> bool:
    return any(module["status"] == "passed" for module in outcome.facts.get("modules", ()))
