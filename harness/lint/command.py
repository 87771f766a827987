"""A run of `harness lint`: the same record and the same views as a qualification, with no image."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from harness.lint import results as source
from harness.lint.finding import LineFinding, display, outcome_of
from harness.model.errors import InputError
from harness.model.image import Build
from harness.model.interrupts import uninterrupted
from harness.model.journal import Journal, Listener
from harness.model.report import Problem, Report, ScenarioRecord
from harness.model.secrets import Secrets
from harness.report import assembly
from harness.report.acceptance import Acceptance
from harness.report.files import protect
from harness.report.folder import OutputFolder, append_step_summary
from harness.report.results import Checked, Judge
from harness.scenario.load import DEFAULT_SCENARIO, load_scenario
from harness.scenario.schema import VERSION, Scenario


@dataclass(frozen=True)
class Options:
    scenario: Path | None
    context: Path | None
    dockerfile: Path | None
    variables: Mapping[str, str]
    workflows: Sequence[Path]
    cache_variables: Sequence[str]
    cache_roots: Sequence[str]
    out: Path
    strict: bool = False
    build_args: Mapping[str, str] = field(default_factory=dict)


def lint(options: Options, listener: Listener, secrets: Secrets) -> tuple[Report, Path]:
    """The report, and the folder that holds it."""
    if (options.cache_variables or options.cache_roots) and not options.workflows:
        raise InputError("--cache-variable and --cache-root are about workflows", "add --workflow FILE")
    path = options.scenario or (DEFAULT_SCENARIO if os.path.lexists(DEFAULT_SCENARIO) else None)
    if options.variables and not path:
        raise InputError("--set needs a scenario whose variables it sets", "add --scenario FILE")
    loaded = load_scenario(path, options.variables, with_secrets=False, known=secrets, keys_only=True) if path else None
    scenario = loaded.scenario if loaded else Scenario.model_construct(version=VERSION, name="lint")
    spec = _build_of(scenario, options)
    if spec is None and (options.scenario or not options.workflows):
        cause = f"{path} has no `build`, so there is no Dockerfile to lint" if path else "there is nothing to lint"
        raise InputError(cause, "give a scenario with `build`, or --context DIR, or --workflow FILE")
    if options.build_args:
        if spec is None:
            raise InputError("--build-arg is about a Dockerfile", "add --context DIR, or a scenario with `build`")
        spec = spec.model_copy(update={"args": {**spec.args, **options.build_args}})
    protect(
        [*options.workflows, spec.dockerfile_path if spec else None, *(loaded.files if loaded else ())], options.out
    )
    record = ScenarioRecord(name=scenario.name, sha256=loaded.sha256 if loaded else None)
    run_id, began = os.urandom(6).hex(), time.monotonic()
    with closing(OutputFolder(options.out, run_id)) as folder:
        journal = Journal(listener, secrets, folder.log)
        judge = Judge(journal, Acceptance(scenario.accept, options.strict))
        folder.write(begun := assembly.unfinished("lint", run_id, record, "source", options.strict))
        for variables in (os.environ, *scenario.named_values, spec.args if spec else {}):
            secrets.add_named(variables)
        listener.expect([check.id for check in scenario.checks])
        checked: dict[str, Checked] = {}
        errors = []
        if spec:
            errors += _collect(source.results(scenario, spec, secrets), judge, checked)
            for note in source.notes(scenario):
                journal.note(note)
        for number, workflow in enumerate(dict.fromkeys(options.workflows), 1):
            errors += _collect(_workflow(f"workflow-{number}", workflow, options), judge, checked)
        for later in errors[1:]:
            journal.note(later.summary)
        rows = [*checked.values(), *judge.unused_acceptances(list(checked.values()), is_lint=True)]
        with uninterrupted():
            folder.write(report := assembly.finished(begun, began, journal, rows, next(iter(errors), None)))
            if problem := append_step_summary(report):
                listener.note(problem)
    return report, folder.path


def _build_of(scenario: Scenario, options: Options) -> Build | None:
    spec = scenario.build
    if not options.context and not options.dockerfile:
        return spec
    context = (options.context or (spec.context if spec else Path())).absolute()
    dockerfile = spec.dockerfile if spec else "Dockerfile"
    if options.dockerfile:
        dockerfile = str(options.dockerfile.absolute())
    elif spec and not os.path.lexists(context / dockerfile):  # a script may stage only what is to be copied
        dockerfile = str(spec.dockerfile_path)
    where = {"context": context, "dockerfile": dockerfile}
    return spec.model_copy(update=where) if spec else Build.model_construct(context=context, dockerfile=dockerfile)


def _collect(results: Iterator[source.Result], judge: Judge, checked: dict[str, Checked]) -> list[Problem]:
    """Returns what stopped them, if anything did."""
    started = time.monotonic()
    try:
        for result in results:
            name = result.id + "_" * (result.id in checked)
            checked[name] = judge.check(name, result.kind, result.outcome, time.monotonic() - started)
            started = time.monotonic()
    except Exception as error:
        return [judge.journal.secrets.problem(error)]
    return []


def _workflow(check_id: str, path: Path, options: Options) -> Iterator[source.Result]:
    from harness.lint.workflow.contract import findings

    found = findings(path, options.cache_variables, options.cache_roots)
    problems = [
        LineFinding(
            each.line,
            each.summary,
            each.expected,
            each.found,
            each.fix,
            each.status == "failed",
            code="workflow.cache-path",
            subject=display(path),
        )
        for each in found
        if each.status != "passed"
    ]
    passed = "; ".join(list(dict.fromkeys(each.summary for each in found))[:4]) or "it sets no cache variable"
    yield source.Result(check_id, "workflow", outcome_of(problems, path, f"{display(path)}: {passed}"))
