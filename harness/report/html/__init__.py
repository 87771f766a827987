"""Pages that need no network and run no script: one for a run, one for a nightly run, and one for the history.

Every run writes its page, so each is imported only when it is asked for, and only the last two use jinja2.
"""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from harness.model.report import Report

if TYPE_CHECKING:
    from harness.model.night import Night, PastRun


def render_run(report: Report, folder: Path | None = None) -> str:
    """With the run's `folder`, the page quotes the ends of its failures' logs."""
    from harness.report.html import run

    return run.render(report, folder)


def render_night(night: "Night", reports: Mapping[str, Report], folder: Path | None = None) -> str:
    """`reports` is keyed by the name of the job, and `folder` is the night's."""
    from harness.report.html import night as page

    return page.render(night, reports, folder)


def render_history(runs: Sequence["PastRun"]) -> str:
    """`runs` has the newest first."""
    from harness.report.html import history

    return history.render(runs)
