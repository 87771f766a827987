"""Shows a nightly run as it goes. It is mostly read in a CI log, so it is plain lines."""

import os
import shlex
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from harness.model.night import Job, Night, Prewarm, Promotion
from harness.model.report import Report, Status, Verdict
from harness.model.units import count, format_duration, listing
from harness.nightly import summary
from harness.nightly.load import LoadedPlan
from harness.nightly.plan import SLURM
from harness.report import text

_QUIET_SECONDS = 60  # a log that is silent for long looks dead, and some CI systems end the job
_MOST_CHECKS = 3
_COLOURS = {"✓": "32", "✗": "31", "?": "31", "-": "33", "!": "33", "·": "2"}


class NightTerminal:
    def __init__(self, loaded: LoadedPlan, folder: Path) -> None:
        self._loaded, self._folder = loaded, folder
        self._width = min(60, max(len(job.name) for job in loaded.jobs))
        self._has_colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        self._last_line = time.monotonic()

    def plan(self) -> None:
        for job in self._loaded.jobs:
            gpus = f"{count(job.gpus, 'GPU')}, --gpu {job.gpu}" if job.gpus else f"no GPU, --gpu {job.gpu}"
            self._line("·", f"{job.name:<{self._width}}  {self._loaded.images[job.image].image}  {gpus}")
        for where in {job.where.name: job.where for job in self._loaded.jobs if job.where.kind == SLURM}.values():
            spec, most = where.spec, self._loaded.plan.parallel
            srun = ["srun", *[f"--partition={name}" for name in spec.target.split(":")[1:]], *where.srun_args]
            limits = (
                f"up to {min(spec.parallel or most, most)} at once, {format_duration(spec.queue_timeout)} in the queue"
            )
            self._line(
                "·", f"{where.name}: {shlex.join(srun)}; {limits}, and {count(spec.retries + 1, 'attempt')} each"
            )
        for name, image in self._loaded.images.items():
            if promote := image.promote:
                contexts = listing(prewarm.context for prewarm in promote.prewarm)
                self._line("·", f"promote {name} to {promote.to}" + (f", and prewarm {contexts}" if contexts else ""))
        self._print(
            f"\n{count(len(self._loaded.jobs), 'job')}, up to {self._loaded.plan.parallel} at once; none was run"
        )

    def event(self, words: str) -> None:
        self._line("·", words)

    def note(self, note: str) -> None:
        self._print(f"  note: {text.one_line(note)}")

    def still(self, doing: Sequence[str], waiting: int) -> None:
        if time.monotonic() - self._last_line > _QUIET_SECONDS:
            self.event(f"still at {listing(doing, 4)}; {count(waiting, 'job')} waiting")

    def job(self, job: Job, report: Report) -> None:
        result = f"{job.verdict}, {job.scope}" if job.verdict is Verdict.QUALIFIED else f"{job.verdict}: {job.reason}"
        words = f"{job.name:<{self._width}} {format_duration(job.seconds):>6}  {result}"
        self._line(summary.MARKS[job.verdict], words + (" (from before the resume)" if job.resumed else ""))
        rows = [(flag.kind, flag.summary) for flag in job.flags]
        if job.verdict is not Verdict.QUALIFIED:
            bad = [check for check in report.checks if check.status in (Status.FAILED, Status.ERROR)]
            for check in bad[:_MOST_CHECKS]:
                rows.append((check.status, f"{check.id}: {check.summary}"))
                rows += (row for row in text.detail_rows(check) if row[0] != "log")  # a path within the job's folder
            rows += text.problem_rows(report.error) if report.error else ()
            rows += [("changed", line) for line in job.changes if not line.startswith(("verdict", "check"))]
            rows += [("report", f"{self._folder}/{job.folder}/report.html")] if report.checks else []
        self._details(rows)

    def promotion(self, promotion: Promotion) -> None:
        mark = {"promoted": "✓", "unchanged": "✓", "planned": "·", "withheld": "-", "refused": "✗", "error": "?"}
        self._line(mark[promotion.status], summary.promotion_line(promotion))
        self._details(list(summary.promotion_details(promotion)))

    def prewarms(self, prewarms: Sequence[Prewarm]) -> None:
        self._details(list(summary.prewarm_details(prewarms)))

    def verdict(self, night: Night) -> None:
        self._print(f"\n{self._paint(summary.MARKS[night.verdict], night.verdict)}  {summary.tally(night)}")
        rows = [("why", night.reason)] if night.verdict is not Verdict.QUALIFIED or ";" in night.reason else []
        rows += [(flag.kind, f"{job.name}: {flag.summary}") for job in night.jobs for flag in job.flags]
        rows += [("resume", "run the same command again")] if night.state == "interrupted" else []
        self._details([*rows, ("report", str(self._folder / "index.html"))])

    def _details(self, rows: list[tuple[str, str]]) -> None:
        if rows:
            self._print(text.details(iter(rows), "    "))

    def _line(self, mark: str, words: str) -> None:
        self._print(f"{self._paint(mark, mark)} {text.one_line(words)}")

    def _paint(self, mark: str, words: str) -> str:
        return f"\x1b[{_COLOURS[mark]}m{words}\x1b[0m" if self._has_colour else words

    def _print(self, line: str) -> None:
        self._last_line = time.monotonic()
        try:
            sys.stdout.write(line + "\n")
            sys.stdout.flush()
        except OSError:  # a closed pipe must not end the run
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
