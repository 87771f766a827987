"""Where a suite's commands run: the image as it is, or a venv that is synced when a test first asks for it."""

from dataclasses import replace

from harness.checks.base import Check
from harness.checks.code import Runtime, runtime_in
from harness.model.errors import HarnessError, InputError, did_you_mean
from harness.model.report import Problem, Status
from harness.model.units import listing
from harness.run.booted import Run
from harness.run.preparation import Prepared
from harness.targets.protocol import Purpose


class Runtimes:
    def __init__(self, run: Run, prepared: Prepared, sync: str | None) -> None:
        self.plain = runtime_in(replace(run.context, session=run.working_session()))
        self._run, self._prepared, self._name = run, prepared, sync
        self._synced: Runtime | HarnessError | None = None
        if sync:  # a wrong name is told at once
            self._chosen_sync()

    def synced(self) -> Runtime:
        """Syncs at the first call, in a container of its own. A failure stands, like a success."""
        if self._synced is None:
            try:
                self._synced = self._sync(self._chosen_sync())
            except HarnessError as error:
                self._synced = error
        if isinstance(self._synced, HarnessError):
            raise self._synced
        return self._synced

    def _chosen_sync(self) -> Check:
        """One of the scenario's syncs, or one that discovery plans."""
        scenario, name = self._prepared.scenario, self._name
        checks = scenario.checks
        if scenario.discover:
            run = replace(self._run, context=replace(self._run.context, session=self.plain.session))
            checks = run.discover(run.context.accelerator).beside(checks, scenario.kinds).checks
        syncs = {check.id: check for check in checks if check.purpose is Purpose.SYNC}
        if name and name not in syncs:
            raise InputError(f"--sync {name}: no uv-sync has that id; {did_you_mean(name, syncs)}")
        if not syncs:
            has_file = self._prepared.record.sha256
            lack = "the scenario has no uv-sync" if has_file else "discovery found nothing to sync in the image"
            raise HarnessError(f"there is no venv: {lack}", "give --scenario, with a check of kind uv-sync")
        if not name and len(syncs) > 1:
            raise InputError(f"there are several syncs: {listing(syncs)}", "choose one with --sync")
        return syncs[name or next(iter(syncs))]

    def _sync(self, sync: Check) -> Runtime:
        backend = self._run.backend
        context = replace(self._run.context, session=backend.open(Purpose.SYNC), open_session=backend.open)
        outcome = sync.run(context)
        if outcome.status not in (Status.PASSED, Status.WARNED) or not outcome.venv:
            context.session.close()
            first = next(iter(outcome.problems), Problem(summary=""))
            raise HarnessError(f"{sync.id} did not pass: {outcome.summary}", first.fix, first.found or "")
        return runtime_in(replace(context, venv=outcome.venv))
