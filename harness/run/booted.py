"""Boots an image just as a run does, and holds its container for work that is not a list of checks."""

import secrets
import sys
from collections.abc import Callable
from contextlib import closing
from dataclasses import replace
from typing import NoReturn

from harness.checks.base import Check, Context, Outcome
from harness.checks.code import CodeCheck, Runtime
from harness.model.errors import HarnessError, InputError, did_you_mean
from harness.model.report import CheckResult, Problem, ScenarioRecord, Status, Step
from harness.model.units import listing
from harness.report.folder import OutputFolder
from harness.report.recorder import Recorder
from harness.run import request
from harness.run.options import Options
from harness.run.qualify import Run
from harness.scenario.schema import VERSION, Scenario
from harness.targets.docker.early_start import EarlyStart
from harness.targets.protocol import Purpose, Target


class Held:
    def __init__(
        self, check: CodeCheck, context: Context, target: Target, scenario: Scenario | None, recorder: Recorder
    ) -> None:
        self.runtime = check.runtime(context)
        self.config = context.config
        self.mask = recorder.secrets.mask
        self.no_gpu_because = None if context.has_gpu else context.no_gpu_because
        self.notes = list(recorder.unfinished().notes)
        subject = recorder.subject
        what = f"{subject.reference} ({subject.id[:19]})" if subject.id else subject.reference or "this machine"
        how = f"as {context.session.identity.name}, {'with' if context.has_gpu else 'without'} a GPU"
        self.description = f"{what}, {how}" + (f"; scenario {scenario.name}" if scenario else "")
        self._check, self._context, self._target, self._scenario = check, context, target, scenario
        self._synced: Runtime | HarnessError | None = None

    def sync_named(self, name: str | None) -> Check:
        """One of the scenario's syncs, or one that discovery plans."""
        checks = self._scenario.checks if self._scenario else ()
        if not self._scenario or self._scenario.discover:
            from harness.run.discovery.plan import discover

            plan = discover(self._target, self._context.session, self._context.accelerator)
            checks = plan.beside(checks, [check.id for check in checks]).checks
        syncs = {check.id: check for check in checks if check.purpose is Purpose.SYNC}
        if name and name not in syncs:
            raise InputError(f"--sync {name}: no uv-sync has that id; {did_you_mean(name, syncs)}")
        if not syncs:
            lack = "the scenario has no uv-sync" if self._scenario else "discovery found nothing to sync in the image"
            raise HarnessError(f"there is no venv: {lack}", "give --scenario, with a check of kind uv-sync")
        if not name and len(syncs) > 1:
            raise InputError(f"there are several syncs: {listing(syncs)}", "choose one with --sync")
        return syncs[name or next(iter(syncs))]

    def synced(self, name: str | None) -> Runtime:
        """Syncs at the first call, in a container of its own. A failure stands, like a success."""
        if self._synced is None:
            try:
                self._synced = self._sync(self.sync_named(name))
            except HarnessError as error:
                self._synced = error
        if isinstance(self._synced, HarnessError):
            raise self._synced
        return self._synced

    def _sync(self, sync: Check) -> Runtime:
        context = replace(self._context, session=self._target.open(Purpose.SYNC))
        outcome = sync.run(context)
        if outcome.status not in (Status.PASSED, Status.WARNED) or not outcome.venv:
            context.session.close()
            first = next(iter(outcome.problems), Problem(summary=""))
            raise HarnessError(f"{sync.id} did not pass: {outcome.summary}", first.fix, first.found or "")
        return self._check.runtime(replace(context, venv=outcome.venv))


def hold(options: Options, work: Callable[[Held], NoReturn], early_start: EarlyStart | None = None) -> None:
    """Returns once `work` has been interrupted and all is removed. Raises whatever else ended it."""
    loaded = request.scenario_for(options)
    scenario = loaded.scenario if loaded else Scenario(version=VERSION, name="pytest")

    class Holding(CodeCheck):
        def run(self, context: Context) -> Outcome:
            if recorder.gaps or run.target is None:
                raise HarnessError("; ".join(recorder.gaps))
            work(Held(self, context, run.target, scenario if loaded else None, recorder))

    holding = Holding.model_construct(kind="hold", id="hold")
    run_id = early_start.run_id if early_start else secrets.token_hex(6)
    with closing(OutputFolder(options.out, run_id)) as folder:
        recorder = Recorder(run_id, folder, _LongSteps(), ScenarioRecord(name=scenario.name), options.target)
        run = Run(options, scenario.model_copy(update={"checks": (holding,), "budgets": ()}), recorder, early_start)
        if run.to_its_end():
            return
        report = recorder.report([])
    faults = (check for check in report.checks if check.status in (Status.FAILED, Status.ERROR))
    problem = report.error or next((p for check in faults for p in check.problems), Problem(summary=report.reason))
    raise HarnessError(problem.summary, problem.fix, problem.found or "")


class _LongSteps:
    """Only what may take minutes is worth a line among another program's output."""

    def begin(self, doing: str) -> None:
        if doing in ("build", "pull", "push"):
            sys.stderr.write(f"harness: waiting for the {doing} of the image\n")

    def expect(self, names: list[str]) -> None: ...
    def progress(self, detail: str) -> None: ...
    def step(self, step: Step, summary: str) -> None: ...
    def note(self, note: str) -> None: ...
    def check(self, check: CheckResult) -> None: ...
