"""The report as GitHub Actions annotations, for the problems that have a file and a line."""

import os
from collections.abc import Iterator

from harness.model.report import Report, Status
from harness.report import text


def render(report: Report, workspace: str) -> Iterator[str]:
    for check in report.checks:
        places = check.facts.get("locations")
        level = "error" if check.status is Status.FAILED else "warning"
        for problem, place in zip(check.problems, places if isinstance(places, list) else (), strict=False):
            if isinstance(place, dict):
                file, line = str(place.get("file")), str(place.get("line"))
                properties = {"file": os.path.relpath(file, workspace), "line": line, "title": f"lint: {check.id}"}
                listed = ",".join(f"{key}={_property(value)}" for key, value in properties.items())
                rows = [problem.summary.removeprefix(f"{file}:{line}: "), text.details(text.problem_rows(problem))]
                yield f"::{level} {listed}::" + _message("\n".join(rows))


def _message(words: str) -> str:
    """The tree's text must not end the command, nor begin another."""
    return text.printable(words).replace("%", "%25").replace("\n", "%0A")


def _property(words: str) -> str:
    return _message(words).replace(":", "%3A").replace(",", "%2C")
