"""`restricted`: the image works under a pod's security context, or under the rules of another runtime."""

import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import replace
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from harness.checks.base import Context, Outcome, failed, finding_of, warned
from harness.checks.code import CodeCheck
from harness.checks.deployment import runtimes
from harness.checks.deployment.advice import fix_if_hidden, fix_under
from harness.checks.deployment.caches import Cache, unwritable
from harness.checks.deployment.runtimes import RULES, Like
from harness.checks.deployment.user import GIVE_A_NAME
from harness.checks.python.imports.check import ImportsCheck
from harness.checks.python.imports.keys import Modules
from harness.checks.uv.sync.measurement import Release
from harness.checks.workload.command import CommandCheck
from harness.model.errors import ImageFault
from harness.model.report import Finding, Status
from harness.model.spec import ImagePath, Many, Text
from harness.model.units import listing
from harness.targets.protocol import NotImitated, Restriction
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
    like: Like | None = None
    user: Annotated[str, AfterValidator(_numeric)] | None = "61234"
    read_only: bool = True
    writable: Many[ImagePath] = ("/tmp",)
    modules: Modules = ()
    argv: Text | tuple[str, ...] | None = Field(default=None, alias="run")
    errexit: bool | None = None
    caches: bool = True

    @model_validator(mode="before")
    @classmethod
    def _with_the_runtimes_defaults(cls, keys: object) -> object:
        like = keys.get("like") if isinstance(keys, dict) else None
        if not isinstance(keys, dict) or not (rules := next((r for name, r in RULES.items() if name == like), None)):
            return keys
        return {"read_only": rules.read_only, "writable": [], **keys}

    @model_validator(mode="after")
    def _can_be_had(self) -> Self:
        if self.venv_from and not self.like:
            raise ValueError("a synced venv stays in its container; restrict the sync with `container`, or give `like`")
        if self.user is None and self.like:
            raise ValueError(f"`user` cannot be null, since {RULES[self.like].name} ignores the image's USER")
        if self.user is None and not self.read_only:
            raise ValueError("with no `user` and no `read_only`, nothing is restricted")
        if "/" in self.writable:
            raise ValueError("`writable` cannot hold /; write `read_only: false`")
        return self

    @property
    def _conditions(self) -> str:
        like = [f"like {RULES[self.like].name},"] if self.like else []
        return " ".join([*like, *[f"as uid {self.user}"] * bool(self.user), *["on a read-only root"] * self.read_only])

    def _restriction(self, context: Context) -> Restriction:
        if self.like and self.user:
            return runtimes.restriction(self.like, self.user, self.read_only, self.writable, context)
        return Restriction(self.user, self.read_only, self.writable)

    def _is_real(self, ordinary: Context) -> bool:
        """The target is that runtime itself, so there is no run without its rules to compare with."""
        return self.like is not None and ordinary.session.like == self.like

    def run(self, context: Context) -> Outcome:
        as_the_caller = {"user": str(context.session.identity.uid)} if self._is_real(context) else {}
        return self.model_copy(update=as_the_caller)._run(context)

    def _run(self, context: Context) -> Outcome:
        restriction = self._restriction(context)
        not_run = Outcome(Status.SKIPPED, f"nothing ran {self._conditions}")
        try:
            session = context.open_restricted(restriction)
        except NotImitated as refusal:
            return self._not_checked(f": {refusal.message}")
        except ImageFault as fault:
            return failed(self._blamed(finding_of(fault)), unchecked=not_run)
        if session is None:
            return self._not_checked()
        session.like = self.like
        with closing(session):
            confined = replace(context, session=session, venv=None)
            try:
                if context.venv and context.venv.again:
                    return self._judge_synced(context, confined, context.venv.again(confined))
                return self._judge(context, confined)
            except ImageFault as fault:
                return failed(self._blamed(finding_of(fault)), rerun=session.shell_command(), unchecked=not_run)
            finally:
                if context.venv and session.alive:
                    session.ask(Release())  # a named venv may be on a mount that outlives the container

    def _not_checked(self, why: str = "") -> Outcome:
        summary = f"not checked: this target cannot run anything {self._conditions}{why}"
        fix = "run this check on a Docker engine" + ", or with --target apptainer" * (self.like == "apptainer")
        if self.severity == "warning":
            return warned(Finding(code="restricted.not-checked", subject=self.id, summary=summary, fix=fix))
        return Outcome(Status.SKIPPED, summary, hint=fix)

    def _judge_synced(self, ordinary: Context, confined: Context, synced: Outcome) -> Outcome:
        """What is wrong with a venv that uv did make is the sync's own finding."""
        if synced.venv:
            return self._judge(ordinary, replace(confined, venv=synced.venv))
        problems = [self._as_ours(problem, problem.fix) for problem in synced.problems]
        not_run = Outcome(Status.SKIPPED, f"only the sync ran {self._conditions}")
        return failed(*problems, rerun=synced.rerun, log=synced.log, unchecked=not_run) if problems else synced

    def _judge(self, ordinary: Context, confined: Context) -> Outcome:
        trials = list(self._trials(ordinary))
        outcomes = [trial.run(confined) for trial in trials]
        problems = [p for trial, o in zip(trials, outcomes, strict=True) for p in self._problems(trial, o, ordinary)]
        problems += self._gone(trials[0], ordinary, confined)
        cold = self._unwritable_caches(confined)
        problems += [cache.problem(f"a job {self._conditions}") for cache in cold if self.caches]
        rest: dict[str, Any] = {
            "facts": {**self.model_dump(include={"like", "user", "read_only"}), "unwritable": [c.folder for c in cold]},
            "log": "".join(outcome.log for outcome in outcomes),
        }
        skipped = next((o.unchecked or o for o in outcomes if o.unchecked or o.status is Status.SKIPPED), None)
        if problems:
            rerun = next((outcome.rerun for outcome in outcomes if outcome.problems), confined.session.shell_command())
            return failed(*problems, rerun=rerun, unchecked=skipped, **rest)
        if skipped:
            return skipped
        said = map(_in_brief, trials, outcomes)
        summary = f"{self._conditions}: {'the sync works, ' if confined.venv else ''}{', '.join(said)}"
        if cold:
            summary += f"; not checked: a job there must also set {listing(cache.variable for cache in cold)}"
        return Outcome(Status.PASSED, summary, **rest)

    def _trials(self, ordinary: Context) -> Iterator[CodeCheck]:
        shared: dict[str, Any] = {key: getattr(self, key) for key in ("env", "python", "library_path", "timeout")}
        if self.modules or not self.argv:
            yield ImportsCheck(modules=self.modules or ("auto",), **{**shared, "python": self._same_python(ordinary)})
        if self.argv:
            yield CommandCheck.model_validate({"run": self.argv, "errexit": self.errexit, **shared})

    def _same_python(self, ordinary: Context) -> str | None:
        """If a runtime's mounts hide the first Python on PATH, the next one must not pass in its place."""
        if self.like and not (self.python or ordinary.venv) and ordinary.session.identity.python:
            return self.runtime(ordinary).interpreter()
        return self.python

    def _gone(self, trial: CodeCheck, ordinary: Context, confined: Context) -> Iterator[Finding]:
        """Where no module is named, a package that the runtime hides would not be missed."""
        if not self.like or ordinary.venv or not isinstance(trial, ImportsCheck) or trial.names_modules:
            return
        try:
            before = _installed(trial, ordinary)
        except ImageFault:  # only the runtime's user can start it
            return
        if gone := sorted(before - _installed(trial, confined)):
            verb = "is" if len(gone) == 1 else "are"
            summary = f"{listing(gone, 6)} {verb} gone from Python's path"
            expected, found = "the packages that the image's own user has", f"No module named {gone[0]}"
            yield self._blamed(
                Finding(code="restricted.fails", subject=gone[0], summary=summary, expected=expected, found=found)
            )

    def _problems(self, trial: CodeCheck, outcome: Outcome, ordinary: Context) -> Iterator[Finding]:
        """What also fails with no restriction has another cause. Among modules that nobody named it is left out,
        but not under `like`, since the runtime itself would fail on it.
        """
        if not outcome.problems:
            return
        cache_dir = {**ordinary.session.identity.env, **self.env}.get("UV_CACHE_DIR")
        if self.like and self._is_real(ordinary):
            yield from (self._uncompared(self.like, problem, cache_dir) for problem in outcome.problems)
            return
        anyway = {problem.summary.partition(" ")[0]: problem for problem in trial.run(ordinary).problems}
        for problem in outcome.problems:
            twin = anyway.get(problem.summary.partition(" ")[0])
            if not twin or self._breaks_another_rule(problem, twin, cache_dir):
                yield self._blamed(problem, cache_dir)
            elif self.like or not isinstance(trial, ImportsCheck) or trial.names_modules or not _any_loaded(outcome):
                yield problem.model_copy(update={"summary": f"{problem.summary}, even with no restriction"})

    def _breaks_another_rule(self, problem: Finding, twin: Finding, cache_dir: str | None) -> bool:
        """A command that was written for the runtime may fail without it for a cause of its own."""
        fix = self.like and fix_under(self.like, problem, cache_dir)
        return bool(self.like and fix and fix != fix_under(self.like, twin, cache_dir))

    def _blamed(self, problem: Finding, cache_dir: str | None = None) -> Finding:
        if self.like:
            fix = fix_under(self.like, problem, cache_dir) or fix_if_hidden(self.like, problem)
        else:
            said = f"{problem.summary}\n{problem.found}"
            fix = next((fix for pattern, fix in _FIXES.items() if re.search(pattern, said)), None)
        return self._as_ours(problem, fix or problem.fix)

    def _uncompared(self, like: Like, problem: Finding, cache_dir: str | None) -> Finding:
        if fix := fix_under(like, problem, cache_dir):
            return self._as_ours(problem, fix)
        fix = fix_if_hidden(like, problem)
        return problem.model_copy(update={"fix": f"{problem.fix}. If it works on Docker: {fix}"}) if fix else problem

    def _as_ours(self, problem: Finding, fix: str | None) -> Finding:
        words = {"summary": f"{self._conditions}, {problem.summary}", "found": problem.found or problem.summary}
        return problem.model_copy(update={**words, "code": "restricted.fails", "fix": fix})

    def _unwritable_caches(self, confined: Context) -> list[Cache]:
        session = confined.session
        if not session.identity.python or (self.argv and not (self.modules or self.python or confined.venv)):
            return []
        runtime = self.runtime(confined)
        env = {name: value for name, value in {**session.identity.env, **runtime.variables}.items() if value}
        return unwritable(session, _installed(self, confined), env)


def _installed(check: CodeCheck, context: Context) -> set[str]:
    return {found.name for found in context.session.ask(Installed(check.runtime(context).layout().sites))}


def _in_brief(trial: CodeCheck, outcome: Outcome) -> str:
    if outcome.problems:
        return "no more imports fail than otherwise"
    return outcome.summary.partition(";")[0] if isinstance(trial, ImportsCheck) else outcome.summary


def _any_loaded(outcome: Outcome) -> bool:
    return any(module["status"] == "passed" for module in outcome.facts.get("modules", ()))
