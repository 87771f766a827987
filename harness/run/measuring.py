"""Records what takes the image's space, so that any report can serve as a later run's baseline."""

from collections.abc import Sequence
from contextlib import ExitStack, closing
from dataclasses import replace

from harness.checks.size.commands import shown
from harness.model.errors import HarnessError
from harness.model.report import CheckResult, Contents, Package, Report
from harness.model.units import count, format_size, listing
from harness.report import assembly
from harness.run import accelerator
from harness.run.booted import Run
from harness.run.preparation import Prepared
from harness.scenario.schema import Scenario
from harness.targets.answers import Surveyed
from harness.targets.protocol import Purpose
from harness.targets.queries import Survey

_SURVEY_SECONDS = 900
_MOST_LAYERS = 500


def measure(run: Run, scenario: Scenario, survey: Surveyed | None) -> Contents | None:
    """Layers cost one call. Packages cost a walk of the image, unless discovery has made its `survey`."""
    contents = _layers(run)
    if scenario.discover or any(check.only_measures for check in scenario.checks):
        with run.journal.step("measure") as step:
            contents = (contents or Contents()).model_copy(update={"packages": _packages(run, survey)})
            step.text = _summary(contents)
    return contents and Contents.model_validate(run.journal.secrets.mask_all(contents.model_dump()))


def informed(run: Run, prepared: Prepared, contents: Contents | None) -> Run:
    """Gives checks the run's own report so far, and the one to compare it with."""

    def report(results: Sequence[CheckResult]) -> Report:
        target, begun = run.target, assembly.unfinished("qualify", "", prepared.record, "", False)
        runner = accelerator.as_the_driver_saw(target.runner, results)
        known = {"subject": target.subject, "runner": runner, "contents": contents, "checks": tuple(results)}
        return begun.model_copy(update=known)

    return replace(
        run, context=replace(run.context, report=report, baseline=prepared.baseline, waste=run.backend.waste)
    )


def _layers(run: Run) -> Contents | None:
    try:
        contents = run.backend.layers()
    except HarnessError as error:
        run.journal.note(f"the image's layers were not listed: {error.message}")
        return None
    if not contents or not contents.layers:
        return contents
    layers = tuple(
        layer.model_copy(update={"command": shown(layer.command)}) for layer in contents.layers[:_MOST_LAYERS]
    )
    return contents.model_copy(update={"layers": layers})


def _packages(run: Run, survey: Surveyed | None) -> tuple[Package, ...] | None:
    from harness.checks.size import inventory

    session, backend = run.context.session, run.backend
    try:
        with ExitStack() as stack:
            if backend.has_mounts:  # what they hold is no part of the image
                session, survey = stack.enter_context(closing(backend.open(Purpose.UNMOUNTED))), None
            if survey is None and session.identity.python:
                survey = session.ask(Survey(backend.search_roots, timeout=_SURVEY_SECONDS))
            return inventory.packages(session, survey)
    except HarnessError as error:
        run.journal.note(f"the image's packages were not listed: {error.message}")
        return None


def _summary(contents: Contents) -> str:
    parts = []
    if contents.size is not None and contents.layer_count is not None:
        size = format_size(contents.size) + " compressed" * contents.compressed
        parts.append(f"{size} in {count(contents.layer_count, 'layer')}")
    if largest := [f"{each.name} {format_size(each.size)}" for each in (contents.packages or ())[:3] if each.size]:
        parts.append(f"largest packages: {listing(largest)}")
    return "; ".join(parts)
