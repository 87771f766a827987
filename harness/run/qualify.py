"""The story of a run: prepare it, boot the image, check it, and write the report whatever happened."""

from collections.abc import Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

from harness.checks.base import Outcome, failed, finding_of
from harness.model.errors import ImageFault
from harness.model.interrupts import Interrupted, uninterrupted
from harness.model.journal import Journal, Listener
from harness.model.report import Contents, Problem, Report, Status
from harness.model.request import Request
from harness.model.secrets import Secrets
from harness.report import assembly
from harness.report.acceptance import Acceptance
from harness.report.files import protect
from harness.report.folder import OutputFolder, append_step_summary
from harness.report.results import Checked, Judge
from harness.run import accelerator, measuring
from harness.run.booted import boot
from harness.run.execution import execute
from harness.run.preparation import Prepared, prepare, require_known
from harness.scenario.schema import Scenario
from harness.targets.base import Target
from harness.targets.kinds import Start


@dataclass(frozen=True)
class Finished:
    report: Report
    folder: Path
    exit_code: int


@dataclass(frozen=True)
class Gap:
    """Something that was required and did not run, beyond skipped checks."""

    words: str


@dataclass
class _Ending:
    """What the run gave before it ended, however it ended."""

    scenario: Scenario  # with what was discovered
    checked: list[Checked] = field(default_factory=list)
    gaps: list[str] = field(default_factory=list)
    contents: Contents | None = None
    error: Problem | None = None
    exit_code: int | None = None  # of a signal


def qualify(request: Request, listener: Listener, secrets: Secrets, start: Start | None = None) -> Finished:
    """Bad input raises before anything is written. After that, every ending is in the report."""
    start, sign = start or Start(), None
    if request.sign_key is not None:
        from harness.evidence.signing import signing_with

        sign = signing_with(request.sign_key)
    prepared = prepare(request, secrets)
    protect([request.pod_file, Path(request.sign_key) if request.sign_key else None, *prepared.files], request.out)
    with closing(OutputFolder(request.out, start.run_id)) as folder:
        journal = Journal(listener, secrets, folder.log)
        if folder.path != request.out:
            journal.note(f"another run is writing to {request.out}, so this one writes to {folder.path}")
        folder.write(
            begun := assembly.unfinished("qualify", start.run_id, prepared.record, request.target, request.strict)
        )
        target = prepared.open(start, journal)
        ending = _to_its_end(prepared, target, Judge(journal, Acceptance(prepared.scenario.accept, request.strict)))
        with uninterrupted():
            runner = accelerator.as_the_driver_saw(target.runner, [each.result for each in ending.checked])
            if (seen := len(runner.gpus)) < (given := len(target.runner.gpus)):
                journal.note(f"the driver listed {seen} of the {given} GPUs passed through; the rest were not checked")
            begun = begun.model_copy(update={"subject": target.subject, "runner": runner, "contents": ending.contents})
            order, gaps = list(ending.scenario.kinds), [*target.gaps, *ending.gaps]
            report = assembly.finished(begun, start.began, journal, ending.checked, ending.error, order, gaps)
            folder.write(report, envelope := sign(report) if sign else None)
            if sign and not envelope:
                listener.note("the report is not signed: the run pinned no image by digest")
            if problem := append_step_summary(report):
                listener.note(problem)
    return Finished(report, folder.path, ending.exit_code or report.verdict.exit_code)


def _to_its_end(prepared: Prepared, target: Target, judge: Judge) -> _Ending:
    ending, why_not_run = _Ending(prepared.scenario), "the run stopped before it"
    try:
        with closing(_run(prepared, target, judge)) as events:
            for event in events:
                if isinstance(event, Checked):
                    ending.checked.append(event)
                elif isinstance(event, Gap):
                    ending.gaps.append(event.words)
                elif isinstance(event, Contents):
                    ending.contents = event
                else:
                    ending.scenario = event
        why_not_run = "not selected by --only"
    except Interrupted as interrupt:
        ending.error, ending.exit_code = Problem(summary=str(interrupt)), interrupt.exit_code
    except ImageFault as fault:
        ending.checked.append(judge.check("boot", "boot", failed(finding_of(fault))))
    except Exception as error:
        ending.error = judge.journal.secrets.problem(error)
    done = {each.result.id for each in ending.checked}
    for check_id, kind in ending.scenario.kinds.items():
        if check_id not in done:
            ending.checked.append(judge.check(check_id, kind, Outcome(Status.SKIPPED, why_not_run)))
    return ending


def _run(
    prepared: Prepared, target: Target, judge: Judge
) -> Generator[Checked | Gap | Contents | Scenario, None, None]:
    """Each result as it comes, and the scenario anew once discovery has added to it."""
    scenario, request, journal = prepared.scenario, prepared.job.request, judge.journal
    journal.listener.expect(list(scenario.kinds))
    checked = list(_lint(scenario, judge)) if prepared.job.build and target.lints_before_build else []
    yield from checked
    unproven = None
    with boot(request, target, journal) as run:
        survey = None
        if scenario.discover:
            plan = run.discover(scenario.accelerator).beside(scenario.checks, scenario.kinds)
            survey, run = plan.survey, replace(run, context=replace(run.context, wrapped=plan.environment))
            for note in plan.notes:
                journal.note(note)
            unproven = plan.nothing_to_prove if plan.nothing_to_prove in plan.gaps else None
            yield from (Gap(gap) for gap in plan.gaps if gap != unproven)
            found = {"checks": plan.checks, "accelerator": scenario.accelerator or plan.accelerator}
            yield (scenario := scenario.model_copy(update=found))
            journal.listener.expect(list(scenario.kinds))
            require_known(request, scenario)
            for check_id, outcome in plan.findings.items():
                checked.append(judge.check(check_id, "discovery", outcome))
                yield checked[-1]
        if contents := measuring.measure(run, scenario, survey):
            yield contents
        run = measuring.informed(run, prepared, contents).with_gpus(scenario.accelerator)
        yield from map(Gap, run.gaps)
        for each in execute(run, scenario, judge, checked):
            checked.append(each)
            yield each
        if unproven and not any(map(_has_served, checked)):
            yield Gap(unproven)
        if not request.only:
            yield from judge.unused_acceptances(checked)
        if request.gpu == "require" and not any(each.kernel_ran for each in checked):
            why = "no check ran a kernel on it" if run.context.has_gpu else run.context.no_gpu_because
            yield Gap(f"a GPU is required, but {why}")


def _has_served(checked: Checked) -> bool:
    """A command that only exits 0 or stays up proves no more than `true` or `sleep` would."""
    result = checked.result
    has_served = result.facts.get("state") in ("listening", "healthy") and not checked.not_checked
    return result.kind == "start" and checked.is_usable and has_served


def _lint(scenario: Scenario, judge: Judge) -> Iterator[Checked]:
    """Only warnings: the real image has the last word."""
    from harness.lint.results import warnings_before_build

    with judge.journal.step("lint"):
        warnings = warnings_before_build(scenario)
    return (judge.check(check_id, "lint", outcome) for check_id, outcome in warnings)
