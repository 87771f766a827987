"""Shows a run: a line for each step as it ends, and then the verdict with what to do about it."""

import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from harness.model.journal import Listener
from harness.model.report import PART, CheckResult, Report, Status, Step, Verdict
from harness.model.units import count, format_duration, listing
from harness.report import annotations, text

if TYPE_CHECKING:
    from rich.text import Text

_RED, _GREEN, _YELLOW, _DIM = "31", "32", "33", "2"
_STATUS_COLOURS = {Status.PASSED: _GREEN, Status.WARNED: _YELLOW, Status.SKIPPED: _YELLOW}
_VERDICT_COLOURS = {Verdict.QUALIFIED: _GREEN, Verdict.INCOMPLETE: _YELLOW}
_MOST_TIMES = 6
SILENT_SECONDS = 30  # the longest that a log, which has no spinner, goes without a line


def _times(check: CheckResult) -> Iterator[tuple[str, str]]:
    is_long = len(check.steps) > _MOST_TIMES
    steps = sorted(check.steps, key=lambda step: -step.seconds) if is_long else check.steps
    if steps:
        words = listing((f"{step.name} {format_duration(step.seconds)}" for step in steps), _MOST_TIMES)
        yield "slowest" if is_long else "times", words


class Terminal(Listener):
    ends_in_verdict = True  # then findings are told under the verdict, and not under each check

    def __init__(self) -> None:
        self._is_live = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._width = 10
        self._doing, self._detail, self._since = "", "", time.monotonic()
        self._last_plain = 0.0

    @contextmanager
    def live(self) -> Iterator[None]:
        if not self._is_live:
            threading.Thread(target=self._keep_talking, args=(over := threading.Event(),), daemon=True).start()
            try:
                yield
            finally:
                over.set()
            return
        from rich.live import Live

        with Live(get_renderable=self._status_line, transient=True, refresh_per_second=8, redirect_stderr=False):
            yield

    def _keep_talking(self, over: threading.Event) -> None:
        while not over.wait(SILENT_SECONDS / 10):
            if self._doing and (now := time.monotonic()) - self._last_plain > SILENT_SECONDS:
                self._last_plain = now
                self._print(f"  {self._doing}: still running after {format_duration(now - self._since)}")

    def expect(self, names: list[str]) -> None:
        self._width = min(32, max([self._width, *map(len, names)]))

    def begin(self, doing: str) -> None:
        self._doing, self._detail, self._since = doing, "", time.monotonic()
        self._last_plain = self._since

    def progress(self, detail: str) -> None:
        self._detail = detail
        # A log that is silent through a long pull looks dead, and some CI systems end the job.
        if not self._is_live and time.monotonic() - self._last_plain > 15:
            self._last_plain = time.monotonic()
            self._print(f"  {self._doing}: {text.one_line(detail)[:100]}")

    def step(self, step: Step, summary: str) -> None:
        self._row("·", _DIM, step.name, step.seconds, summary)

    def note(self, note: str) -> None:
        self._print(self._paint(_DIM, f"  note: {text.one_line(note)}"))

    def check(self, check: CheckResult) -> None:
        if PART in check.id and check.status is Status.PASSED:  # its check's own line has counted it
            return
        summary = check.summary
        if len(check.problems) > 1 and summary.startswith(check.problems[0].summary):
            summary = f"{count(len(check.problems), 'finding')}: {check.problems[0].summary}; …"
        if check.status in (Status.SKIPPED, Status.WARNED, Status.ERROR):
            summary = f"{check.status}: {summary}"
        self._row(text.MARKS[check.status], _STATUS_COLOURS.get(check.status, _RED), check.id, check.seconds, summary)
        is_put_off = self.ends_in_verdict and (check.problems or check.accepted)
        self._details([*_times(check), *(() if is_put_off else text.detail_rows(check))])

    def verdict(self, report: Report, folder: Path | None) -> None:
        if os.environ.get("GITHUB_ACTIONS") == "true":
            for line in annotations.render(report, os.environ.get("GITHUB_WORKSPACE") or "."):
                self._print(line)
        word = self._paint(f"1;{_VERDICT_COLOURS.get(report.verdict, _RED)}", text.verdict(report))
        self._print(f"\n{word}  {text.tally(report)} in {format_duration(report.seconds)}; {text.scope(report)}")
        rows = [("why", report.reason)] if report.verdict is not Verdict.QUALIFIED else []
        if report.subject.id:
            rows.append(("image", f"{report.subject.reference} ({report.subject.id[:19]})"))
        if folder:
            rows.append(("report", str(folder / "report.json")))
        # A suite's own findings only name the tests, whose rows have the rest.
        suites = {check.id.partition(PART)[0] for check in report.checks if PART in check.id}
        own = [check for check in report.checks if check.id not in suites or check.status is Status.ERROR]
        self._details([*rows, *text.accepted_rows([each for check in own for each in check.accepted])])
        troubled = [check for check in own if check.problems]
        for check in sorted(troubled, key=lambda check: check.status is not Status.FAILED):
            self._findings(check)
        for entry in report.not_checked:
            self._print(f"\n{self._paint(_YELLOW, '-')} {text.one_line(f'{entry.id}: not checked: {entry.summary}')}")
            self._details(list(text.not_checked_rows(entry)))

    def _findings(self, check: CheckResult) -> None:
        self._print("")
        for group in text.by_code(check.problems):
            first = group[0]
            status = Status.WARNED if first.severity == "warning" else check.status
            mark = self._paint(_STATUS_COLOURS.get(status, _RED), text.MARKS[status])
            self._print(f"{mark} {text.one_line(f'{check.id}: {text.group_line(group)}')}")
            self._details([*text.problem_rows(first), ("code", text.label(first))])
        self._details(list(text.closing_rows(check)))

    def _details(self, rows: list[tuple[str, str]]) -> None:
        if rows:
            self._print(text.details(iter(rows), "    "))

    def _row(self, mark: str, colour: str, name: str, seconds: float, summary: str) -> None:
        duration = self._paint(_DIM, f"{format_duration(seconds):>6}")
        self._print(f"{self._paint(colour, mark)} {name:<{self._width}} {duration}  {text.one_line(summary)}".rstrip())

    def _paint(self, code: str, words: str) -> str:
        return f"\x1b[{code}m{words}\x1b[0m" if self._is_live else words

    def _print(self, line: str) -> None:
        try:
            if self._is_live:
                from rich import get_console
                from rich.text import Text

                get_console().print(Text.from_ansi(line), soft_wrap=True)
            else:
                sys.stdout.write(line + "\n")
                sys.stdout.flush()
        except OSError:  # a closed pipe must cost neither the report nor the clean-up
            self._is_live = False
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())

    def _status_line(self) -> "Text":
        from rich.text import Text

        seconds = time.monotonic() - self._since
        spinner = "⠋⠙⠹⠸⠼⠴⠦⠧⠇⠏"[int(seconds * 8) % 10]
        line = f"{spinner} {self._doing:<{self._width}} {format_duration(seconds):>6}  {text.one_line(self._detail)}"
        return Text(line if self._doing else "", style="cyan", no_wrap=True, overflow="ellipsis")
