"""The --out folder: the report, its views and the logs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.model.errors import HarnessError, OutOfDisk, says_disk_is_full
from harness.model.report import Report
from harness.report import html, junit, markdown, text
from harness.report.files import ENVELOPE, is_in_use


class OutputFolder:
    def __init__(self, path: Path, run_id: str) -> None:
        """A run that finds another at work in the folder takes a subfolder, and says so."""
        self.path = path
        self._run_id = run_id
        with self._writing():
            path.mkdir(parents=True, exist_ok=True)
            self._held = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            if is_in_use(self._held):
                self.path = path / run_id
                self.path.mkdir()

    def log(self, name: str, lines: str) -> str:
        """Appends to a log of this run, and returns its path within the folder."""
        relative = f"logs/{self._run_id}/{name}.log"
        with self._writing():
            (self.path / relative).parent.mkdir(parents=True, exist_ok=True)
            with (self.path / relative).open("a", encoding="utf-8") as file:
                file.write(text.printable(lines.replace("\0", "␀")))
        return relative

    def write(self, report: Report, envelope: str | None = None) -> None:
        with self._writing():  # first, so that an earlier run's signature never stands beside this report
            (self.path / ENVELOPE).unlink(missing_ok=True)
        views = {
            "junit.xml": junit.render(report),
            "summary.md": markdown.render(report),
            "report.html": html.render_run(report, self.path),
            "report.json": report.model_dump_json(indent=2, by_alias=True) + "\n",
            **({ENVELOPE: envelope} if envelope else {}),
        }
        for name, content in views.items():
            partial = self.path / f".{name}.{self._run_id}"
            with self._writing():
                try:
                    partial.write_text(content, encoding="utf-8")
                    partial.replace(self.path / name)
                finally:
                    with suppress(OSError):
                        partial.unlink()

    def close(self) -> None:
        os.close(self._held)

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if says_disk_is_full(str(error)):
                raise OutOfDisk(f"the report in {self.path}") from None
            raise HarnessError(f"cannot write to {self.path}: {error.strerror}", "choose another --out") from None


def append_step_summary(report: Report) -> str | None:
    """Returns a note if it could not: the verdict does not depend on it."""
    if path := os.environ.get("GITHUB_STEP_SUMMARY"):
        try:
            with open(path, "a", encoding="utf-8") as file:
                file.write(markdown.render(report) + "\n")
        except OSError as error:
            return f"cannot append to $GITHUB_STEP_SUMMARY ({path}): {error.strerror}"
    return None
