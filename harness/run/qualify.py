"""The story of a run: pin the image, boot it, check it, clean up, and write the report whatever happened."""

import os
import secrets
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from harness.checks.base import Context, Outcome, failed, finding_of
from harness.model.errors import HarnessError, ImageFault, internal_error
from harness.model.interrupts import Interrupted, uninterrupted
from harness.model.kubernetes import context_of
from harness.model.report import Report, ScenarioRecord, Status, Subject
from harness.model.units import count
from harness.report.acceptance import Acceptance
from harness.report.files import protect
from harness.report.folder import OutputFolder, append_step_summary
from harness.report.recorder import Listener, Recorder
from harness.run import accelerator, request, selection
from harness.run.execution import Execution
from harness.run.options import Options
from harness.scenario.schema import VERSION, Scenario
from harness.targets.docker.early_start import EarlyStart
from harness.targets.protocol import Purpose, Session, Target


@dataclass(frozen=True)
class Finished:
    report: Report
    folder: Path
    exit_code: int


def qualify(options: Options, listener: Listener, early_start: EarlyStart | None = None) -> Finished:
    """Bad input raises before anything is written. After that, every ending is in the report."""
    loaded = request.scenario_for(options)
    protect([*options.also_read, *(loaded.files if loaded else ())], options.out)
    scenario = loaded.scenario if loaded else Scenario(version=VERSION, name="discovered", discover=True)
    record = ScenarioRecord(name=scenario.name, sha256=loaded.sha256 if loaded else None, discovered=scenario.discover)
    run_id, began = (early_start.run_id, early_start.began) if early_start else (secrets.token_hex(6), None)
    with closing(OutputFolder(options.out, run_id)) as folder:
        recorder = Recorder(
            run_id, folder, listener, record, options.target, Acceptance(scenario.accept, options.strict), began=began
        )
        if folder.path != options.out:
            recorder.note(f"another run is writing to {options.out}, so this one writes to {folder.path}")
        folder.write(recorder.unfinished())
        run = Run(options, scenario, recorder, early_start)
        interrupt = run.to_its_end()
        with uninterrupted():
            report = recorder.report(list(run.kinds))
            envelope = options.sign(report) if options.sign else None
            folder.write(report, envelope)
            if options.sign and not envelope:
                listener.note("the report is not signed: the run pinned no image by digest")
            if problem := append_step_summary(report):
                listener.note(problem)
    return Finished(report, folder.path, interrupt.exit_code if interrupt else report.verdict.exit_code)


class Run:
    def __init__(
        self, options: Options, scenario: Scenario, recorder: Recorder, early_start: EarlyStart | None = None
    ) -> None:
        self._early_start = early_start
        self._options = options
        self._scenario = scenario
        self._recorder = recorder
        self.target: Target | None = None

    @property
    def kinds(self) -> dict[str, str]:
        checks = {check.id: check.kind for check in self._scenario.checks}
        return {**checks, **{budget.id: "budget" for budget in self._scenario.budgets}}

    def to_its_end(self) -> Interrupted | None:
        recorder, interrupt = self._recorder, None
        unrun = "not selected by --only"
        for stage in (self._check, self._clean_up):
            try:
                stage()
                continue
            except Interrupted as error:
                interrupt = error
                recorder.stop(HarnessError(str(error)))
            except ImageFault as fault:
                recorder.result("boot", "boot", failed(finding_of(fault)))
            except Exception as error:
                recorder.stop(error if isinstance(error, HarnessError) else internal_error(error))
            unrun = "the run stopped before it"
        for check_id, kind in self.kinds.items():
            if check_id not in recorder.results:
                recorder.result(check_id, kind, Outcome(Status.SKIPPED, unrun))
        self._record_devices()
        return interrupt

    def _check(self) -> None:
        recorder, options = self._recorder, self._options
        self._learn_secrets()
        recorder.listener.expect(list(self.kinds))
        if self._scenario.build and options.target == "docker" and not options.image:
            self._lint()
        target = self.target = self._make_target()
        with recorder.step("boot") as step:
            session = target.open(Purpose.INSPECT)
            recorder.secrets.add_named(session.identity.env)
            step.text = f"as {session.identity.name}" + (f" on {node}" if (node := recorder.runner.node) else "")
            step.earlier = self._early_start.seconds if self._early_start else 0
        for note in target.notes:
            recorder.note(note)
        if recorder.scenario.discovered:
            self._discover(target, session)
        context, no_gpu_because = self._with_gpu(target, session)
        in_turns = context.has_gpu and bool(context_of(options.target))
        Execution(target, context, recorder, no_gpu_because, in_turns).run(self._scenario, options.only)
        if not options.only:
            recorder.unused_acceptances()
        if options.gpu == "require" and not recorder.kernel_ran:
            why = "no check ran a kernel on it" if context.has_gpu else no_gpu_because
            recorder.gaps.append(f"a GPU is required, but {why}")

    def _learn_secrets(self) -> None:
        scenario = self._scenario
        named = [
            os.environ,
            scenario.vars,
            scenario.container.env,
            scenario.build.args if scenario.build else {},
        ]
        for variables in (*named, *(check.variables() for check in scenario.checks)):
            self._recorder.secrets.add_named(variables)

    def _lint(self) -> None:
        """Only warnings: the real image has the last word."""
        from harness.lint.results import warnings_before_build

        with self._recorder.step("lint"):
            warnings = warnings_before_build(self._scenario)
        for check_id, outcome in warnings:
            self._recorder.result(check_id, "lint", outcome)

    def _make_target(self) -> Target:
        recorder = self._recorder
        if self._options.target == "local":
            from harness.targets.local import LocalTarget

            return LocalTarget(self._scenario.container)
        if context := context_of(self._options.target):
            from harness.run import cluster

            return cluster.make_target(context, self._options, self._scenario, recorder)
        from harness.image.engine import Engine
        from harness.run import subject
        from harness.targets.docker.target import DockerTarget

        recorder.subject = Subject(reference=subject.reference_of(self._options, self._scenario))
        engine = Engine(info=self._early_start.engine_info() if self._early_start else None)
        told = {"engine": engine.version, "cpus": engine.info.get("NCPU"), "storage": engine.info.get("Driver")}
        recorder.runner = recorder.runner.model_copy(update=told)
        image = subject.obtain(engine, self._options, self._scenario, recorder)
        recorder.subject = image.subject
        recorder.secrets.add_named({**image.config.labels, **image.config.env})
        return DockerTarget(engine, image, self._scenario.container, recorder.run_id, self._early_start)

    def _discover(self, target: Target, session: Session) -> None:
        from harness.run.discovery.plan import discover

        recorder, scenario = self._recorder, self._scenario
        with recorder.step("discover") as step:
            plan = discover(target, session, self._options.accelerator or scenario.accelerator)
            step.text = plan.summary
        plan = plan.beside(scenario.checks, self.kinds)
        for note in plan.notes:
            recorder.note(note)
        recorder.gaps += plan.gaps
        accelerator = scenario.accelerator or plan.accelerator
        self._scenario = scenario.model_copy(update={"checks": plan.checks, "accelerator": accelerator})
        recorder.listener.expect(list(self.kinds))
        request.require_known(self._options, self._scenario)
        for check_id, outcome in plan.findings.items():
            recorder.result(check_id, "discovery", outcome)

    def _with_gpu(self, target: Target, session: Session) -> tuple[Context, str]:
        """The context for checks, and why there is no GPU in it, if there is none."""
        recorder, options = self._recorder, self._options
        wanted = options.accelerator or self._scenario.accelerator
        wanted = wanted or accelerator.by_variables(target.config.env if target.config else ())
        passthrough = None
        if options.gpu == "off" or wanted == "none":
            because = "--gpu is off" if options.gpu == "off" else "the accelerator is `none`"
        else:
            because = f"this runner has no {f'{wanted} ' if wanted else ''}GPU"
            passthrough = accelerator.passthrough_for(wanted, target.hardware(session))
        if passthrough:
            passthrough = replace(selection.narrowed(passthrough, options.gpus), route=options.passthrough)
            wanted = passthrough.accelerator
            found = {"accelerator": wanted, "gpus": passthrough.gpus, "driver": passthrough.driver}
            recorder.runner = recorder.runner.model_copy(update=found)
            with recorder.step("passthrough") as step:
                step.text = f"{wanted}, {count(len(passthrough.gpus), 'GPU')}"
                means = target.attach(passthrough)
                step.text += f" ({means})"
            recorder.runner = recorder.runner.model_copy(update={"passthrough": means})
        elif options.gpus != selection.Selection():
            recorder.gaps.append(f"--gpus asks for GPUs, but {because}")
        context = Context(session, target.config, target.search_roots, wanted or "none", bool(passthrough))
        return replace(context, open_restricted=target.open_restricted, history=target.history), because

    def _record_devices(self) -> None:
        recorder, attached = self._recorder, len(self._recorder.runner.gpus)
        recorder.runner = accelerator.as_the_driver_saw(recorder.runner, recorder.results.values())
        if (seen := len(recorder.runner.gpus)) < attached:
            recorder.note(f"the driver listed {seen} of the {attached} GPUs passed through; the rest were not checked")

    def _clean_up(self) -> None:
        if self.target:
            with uninterrupted(), self._recorder.step("cleanup"):
                self.target.close()
