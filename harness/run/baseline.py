"""`--baseline`: reads the earlier report, and sees that a check compares with it."""

import itertools
from pathlib import Path

from harness.checks.kinds import kind_named
from harness.model.errors import InputError
from harness.model.request import Baseline, Request
from harness.scenario.schema import Scenario


def read_baseline(request: Request) -> tuple[Baseline | None, tuple[Path, ...]]:
    """With the file that it came from, which no output may replace."""
    if not isinstance(path := request.baseline, Path):
        return path, ()
    from harness.evidence.reading import open_report, record_file

    try:
        report = open_report(path)
    except InputError as error:
        raise InputError(f"--baseline {error.message}", error.fix) from None
    fix = "name the report of a run that qualified"
    if report.gate != "qualify":
        raise InputError(f"--baseline {path}: a report of {report.gate[:40]}, which ran no image", fix)
    if not report.checks or (report.error and not report.subject.id):
        raise InputError(f"--baseline {path}: that run checked no image: {report.reason[:200]}", fix)
    return Baseline(report), (record_file(path),)


def with_baseline_check(scenario: Scenario) -> Scenario:
    if "baseline" in scenario.kinds.values():
        return scenario
    names = ("baseline" + "_" * number for number in itertools.count())
    check = kind_named("baseline")(kind="baseline", id=next(name for name in names if name not in scenario.kinds))
    return scenario.model_copy(update={"checks": (*scenario.checks, check)})
