"""Records the reports of runs that were not part of a nightly run."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from harness.evidence.reading import open_report
from harness.history.observation import Series
from harness.history.slowness import Sensitivity
from harness.history.store import History
from harness.model.errors import InputError
from harness.model.report import Report
from harness.registry.reference import is_image_id, parse_reference
from harness.report import text


def add_reports(history: History, paths: Sequence[Path]) -> Iterator[str]:
    """Yields what to say. One bad file keeps them all out."""
    reports = {path: open_report(path) for path in paths}
    for path, report in reports.items():
        if report.gate != "qualify":
            raise InputError(f"{path} is a report of {report.gate[:40]}, which ran no image", "add those of qualify")
    for path, report in sorted(reports.items(), key=lambda item: item[1].started_at):
        judged = history.add(report, _series(report), None, Sensitivity())
        yield text.one_line(f"{'added' if judged.is_new else 'already there:'} {path}")
        yield from (text.one_line(f"    {flag.kind:<5} {flag.summary}") for flag in judged.flags)


def _series(report: Report) -> Series:
    """Without its tag, which often names the night or the commit."""
    reference = report.subject.reference or "-"
    try:
        image = "-" if is_image_id(reference) else parse_reference(reference).path.removeprefix("library/")
    except ValueError:
        image = reference
    return Series(image, report.scenario.name, report.runner.target)
