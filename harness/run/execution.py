"""Runs a scenario's checks: file facts first, then the rest in order, each in the right container."""

import re
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from harness.checks.base import Check, Context, Outcome, Venv, failed, finding_of
from harness.checks.inside import MayRunInside
from harness.model.errors import HarnessError, did_you_mean
from harness.model.report import Status
from harness.report.results import Checked, Judge
from harness.run import budgets, grouping
from harness.run.booted import Run
from harness.scenario.order import last_ones_last
from harness.scenario.schema import Scenario
from harness.targets.protocol import Purpose, Session
from harness.targets.started import Started
from harness.targets.started_session import StartedSession

_TEMPORARY = re.compile(r"(?:/[\w.-]{1,100}){0,10}/harness-[0-9a-f]{8}(/venv)?(?![\w-])")


def execute(run: Run, scenario: Scenario, judge: Judge, earlier: Sequence[Checked] = ()) -> Iterator[Checked]:
    """Each result as it comes. `earlier` are rows that a check may name under `needs` too."""
    return _Execution(run, judge, earlier).results(scenario, run.request.only)


class _Execution:
    def __init__(self, run: Run, judge: Judge, earlier: Sequence[Checked]) -> None:
        self._backend, self._journal, self._judge = run.backend, run.journal, judge
        self._done = {each.result.id: each for each in earlier}
        self._inspection = replace(run.context, unmounted=self._open_unmounted)
        self._unmounted: Session | None = None
        self._shared: Session | None = run.context.session if run.backend.inspection_can_work() else None
        self._may_take_shared: Check | None = None
        self._ids: list[str] = []
        self._begun: dict[str, Callable[[], Outcome]] = {}
        self._venvs: dict[str, tuple[Session, Venv]] = {}
        self._started: dict[str, StartedSession] = {}
        self._users = Counter[str | None]()  # by sync or start, the checks that are yet to run in its container

    def results(self, scenario: Scenario, only: Sequence[str]) -> Iterator[Checked]:
        self._ids = [check.id for check in scenario.checks]
        checks = scenario.chosen(only)
        checks = grouping.by_container(checks) if self._backend.gpus_are_exclusive else checks
        self._begun = {check.id: finish for check in checks if (finish := check.begin(self._inspection))}
        checks = last_ones_last(checks)
        outside = [check for check in checks if not check.start_source]
        inspected = self._inspect([c for c in outside if c.purpose is Purpose.INSPECT and not c.runs_last])
        self._may_take_shared = _next_user_of_inspection(outside)
        users = self._users = Counter(check.venv_source or check.start_source for check in checks)
        for check in checks:
            self._journal.listener.begin(check.id)
            if skip := self._reason_to_skip(check):
                yield self._keep(self._judge.check(check.id, check.kind, skip))
            else:
                yield from self._rows(check, *(inspected.get(check.id) or self._work(check)))
            users[check.venv_source or check.start_source] -= 1
            for finished in [name for name in self._venvs if not users[name]]:
                self._venvs.pop(finished)[0].close()  # a venv may be 30 GB
            for finished in [name for name in self._started if not users[name]]:
                self._started.pop(finished).close()
        for budget in (budget for budget in scenario.budgets if not only or budget.id in only):
            outcome = budgets.judge(budget, self._done).at_severity(budget.severity)
            yield self._keep(self._judge.check(budget.id, "budget", outcome, outcome.work_seconds or 0))

    def _rows(self, check: Check, outcome: Outcome, seconds: float) -> Iterator[Checked]:
        judge = self._judge
        if _has_failed(outcome) and (doubt := self._backend.doubt()):
            outcome = _in_doubt(outcome, doubt)
        outcome = budgets.within_own_budget(check, judge.acceptance.applied(outcome), seconds)
        yield self._keep(judge.check(check.id, check.kind, outcome.at_severity(check.severity), seconds, check.budget))
        for name, part in outcome.parts.items():
            yield self._keep(judge.part(check.id, name, check.kind, part.at_severity(check.severity), self._done))

    def _keep(self, checked: Checked) -> Checked:
        self._done[checked.result.id] = checked
        return checked

    def _inspect(self, checks: Sequence[Check]) -> dict[str, tuple[Outcome, float]]:
        """Before anything has run, so that no command can change what they see."""
        session = self._inspection.session
        self._journal.listener.begin("files")
        session.prefetch(query for check in checks for query in check.reads())
        outcomes = {check.id: _attempt(check, self._inspection) for check in checks}
        session.forget()  # what runs in it next may change the files
        self._close_unmounted()
        return outcomes

    def _open_unmounted(self) -> Session | None:
        if self._backend.has_mounts and not self._unmounted:
            self._unmounted = self._backend.open(Purpose.UNMOUNTED)
        return self._unmounted

    def _close_unmounted(self) -> None:
        if session := self._unmounted:
            self._unmounted = None
            session.close()

    def _reason_to_skip(self, check: Check) -> Outcome | None:
        results = self._done
        if unknown := [name for name in check.all_needs if name not in results]:
            return Outcome(
                Status.SKIPPED, f"needs {unknown[0]}, which was not discovered; {did_you_mean(unknown[0], self._ids)}"
            )
        blocking = [results[name].result for name in check.all_needs if not results[name].is_usable]
        if check.needs_gpu and not self._inspection.has_gpu:
            return Outcome(Status.SKIPPED, f"needs a GPU, and {self._inspection.no_gpu_because}", needs_gpu=True)
        if blocking:
            need = min(blocking, key=lambda need: need.needs_gpu)
            how = {Status.FAILED: "failed", Status.ERROR: "could not tell"}.get(need.status, "was skipped")
            return Outcome(Status.SKIPPED, f"needs {need.id}, which {how}", needs_gpu=need.needs_gpu)
        if (source := check.venv_source) and source not in self._venvs:
            return Outcome(Status.SKIPPED, f"needs the venv of {source}, which did not make one")
        if (source := check.start_source) and source not in self._started:
            return Outcome(Status.SKIPPED, f"needs the container of {source}, which did not keep one running")
        return None

    def _work(self, check: Check) -> tuple[Outcome, float]:
        if check.purpose is Purpose.START:
            return self._start(check)
        if isinstance(check, MayRunInside) and check.inside:
            running = self._started[check.inside]
            context = replace(self._inspection, session=running, unmounted=lambda: None)
            return _attempt(check, context, partial(check.run_inside, context, running))
        if check.runs_last:
            return _attempt(check, replace(self._inspection, results=[each.result for each in self._done.values()]))
        started = time.monotonic()
        try:
            session, venv = self._session_for(check)
        except HarnessError as error:
            return failed(finding_of(error, check.id)), time.monotonic() - started
        booting = time.monotonic() - started
        context = replace(self._inspection, session=session, venv=venv, open_session=self._backend.open)
        outcome, seconds = _attempt(check, context)
        self._close_unmounted()
        if outcome.venv:
            self._venvs[check.id] = session, outcome.venv
        elif check.wants_own_container:
            session.close()
        if outcome.work_seconds is None:
            outcome = replace(outcome, work_seconds=seconds)
        return outcome, booting + seconds

    def _start(self, check: Check) -> tuple[Outcome, float]:
        if self._backend.gpus_are_exclusive and self._shared and check.wants_own_container:
            self._shared.close()

        def keep(started: Started) -> None:
            self._started[check.id] = StartedSession(started, time.monotonic(), self._inspection.session)

        context = replace(self._inspection, keep_started=keep if self._users[check.id] else None)
        outcome, seconds = _attempt(check, context, self._begun.get(check.id))
        return outcome, max(seconds, outcome.work_seconds or 0)

    def _session_for(self, check: Check) -> tuple[Session, Venv | None]:
        if check.venv_source:
            return self._venvs[check.venv_source]
        if check.wants_own_container:
            if (spare := self._shared) and check is self._may_take_shared and _is_as_new(spare):
                self._shared = None
                return spare, None
            if self._backend.gpus_are_exclusive and self._shared:
                self._shared.close()
            return self._backend.open(check.purpose), None
        if self._shared is None or not self._shared.alive:
            if self._backend.gpus_are_exclusive and self._shared:
                self._journal.note(f"{check.id} has a new container, without what earlier commands left in theirs")
            self._shared = self._backend.open(Purpose.WORK)
        return self._shared, None


def _next_user_of_inspection(checks: Sequence[Check]) -> Check | None:
    """The first check that wants a new container, if no other would use the shared one. That saves a boot."""
    working = [check for check in checks if check.purpose in (Purpose.WORK, Purpose.SYNC) and not check.venv_source]
    return working[0] if working and all(check.wants_own_container for check in working) else None


def _is_as_new(session: Session) -> bool:
    return session.alive and session.is_container and session.is_untouched and session.has_no_network


def _attempt(check: Check, context: Context, finish: Callable[[], Outcome] | None = None) -> tuple[Outcome, float]:
    started = time.monotonic()
    try:
        outcome = finish() if finish else check.run(context)
    except HarnessError as error:
        outcome = failed(finding_of(error, check.id))
    outcome = _without_temporary_paths(outcome)
    if shortfall := context.session.shortfall:
        outcome = _in_doubt(outcome, shortfall)
    if outcome.status is Status.FAILED and not outcome.rerun and not check.only_measures:
        outcome = replace(outcome, rerun=context.session.shell_command())
    if outcome.rerun and context.wrapped:
        from harness.checks.workload.start.wrapper import through_the_entrypoint

        outcome = replace(outcome, rerun=through_the_entrypoint(outcome.rerun, context.wrapped))
    return outcome, time.monotonic() - started + context.session.claim_prefetched_seconds()


def _without_temporary_paths(outcome: Outcome) -> Outcome:
    """A sync's venv is gone when the advice is read, and a subject must be the same in every run."""

    def lasting(text: str) -> str:
        return _TEMPORARY.sub(lambda found: "$VENV" if found[1] else "$PROJECT", text) if "/harness-" in text else text

    problems = [
        problem.model_copy(update={key: lasting(text) for key, text in problem.model_dump(exclude_none=True).items()})
        for problem in outcome.problems
    ]
    return replace(
        outcome, summary=lasting(outcome.summary), hint=outcome.hint and lasting(outcome.hint), problems=problems
    )


def _has_failed(outcome: Outcome) -> bool:
    return outcome.status is Status.FAILED or any(map(_has_failed, outcome.parts.values()))


def _in_doubt(outcome: Outcome, shortfall: str) -> Outcome:
    outcome = replace(outcome, parts={name: _in_doubt(part, shortfall) for name, part in outcome.parts.items()})
    if outcome.status is not Status.FAILED:
        return outcome
    return replace(outcome, status=Status.ERROR, summary=f"could not tell, since {shortfall}: {outcome.summary}")
