"""Finds the two sides of a diff: reports, whole nights, or runs in the history."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from harness.evidence.reading import open_record, open_report, record_file
from harness.history.store import History
from harness.model.errors import InputError
from harness.model.night import Night
from harness.model.report import Report
from harness.report.diff import Diff, NightDiff, compare


@dataclass(frozen=True)
class _OpenedNight:
    record: Night
    reports: dict[str, Report]  # of the jobs that finished


@dataclass(frozen=True)
class Sides:
    history: History

    def between(self, before: str, after: str) -> Diff | NightDiff:
        old, new = self._opened(before), self._opened(after)
        if isinstance(old, Report) and isinstance(new, Report):
            return compare(old, new)
        if isinstance(old, Report) or isinstance(new, Report):
            raise InputError("only one is a nightly run", "give two nightly runs, or a folder in its jobs/")
        return _job_by_job(old.reports, old.reports, new)

    def since_last_time(self, name: str) -> Diff | NightDiff:
        if isinstance(new := self._opened(name), Report):
            if old := self.history.before(new):
                return compare(old, new)
            raise InputError(f"{self.history.path} has no run before {name}", "name the earlier one too: diff A B")
        earlier = {job: old for job, report in new.reports.items() if (old := self.history.before(report))}
        return _job_by_job(earlier, self.history.jobs_before(new.record.id), new)

    def _opened(self, name: str) -> Report | _OpenedNight:
        if re.fullmatch(r"[0-9a-f]{4,12}", name) and not Path(name).exists():
            if report := self.history.report(name):
                return report
            raise InputError(f"{name} is neither a file nor a run in {self.history.path}", "see: harness history")
        if isinstance(record := open_record(Path(name)), Report):
            return record
        folder = record_file(Path(name)).parent
        reports = {job.name: open_report(folder / job.folder) for job in record.jobs if job.finished and job.folder}
        return _OpenedNight(record, reports)


def _job_by_job(old: dict[str, Report], last_night: Iterable[str], new: _OpenedNight) -> NightDiff:
    jobs = {job: compare(old[job], report) for job, report in new.reports.items() if job in old}
    planned = {job.name: job.finished for job in new.record.jobs}
    not_run = tuple(job for job, finished in planned.items() if not finished)
    gone = tuple(job for job in last_night if job not in planned)
    added = tuple(job for job in new.reports if job not in old)
    worse = bool(gone or not_run) or any(diff.worse for diff in jobs.values())
    return NightDiff(worse=worse, jobs=jobs, only_before=gone, only_after=added, not_run=not_run)
