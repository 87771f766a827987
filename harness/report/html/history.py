"""The page of past runs: how each job has fared, and then every run."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache

from harness.model.night import PastRun
from harness.model.units import format_duration
from harness.report.html.templates import render_template


def render(runs: Sequence[PastRun]) -> str:
    by_job: dict[tuple[str, str, str], list[PastRun]] = defaultdict(list)
    for run in runs:
        by_job[run.image, run.scenario, run.target].append(run)
    jobs = [by_job[job] for job in sorted(by_job, key=lambda job: (by_job[job][0].verdict == "qualified", job))]
    latest = Counter(each[0].verdict for each in by_job.values())
    return render_template("history.html", runs=runs, jobs=jobs, latest=latest, tally=_tally, rows=_rows)


def _rows(runs: Sequence[PastRun], job_cells: Callable[..., str]) -> Iterator[tuple[str, ...]]:
    """Most rows repeat another's middle cells, and rendering those anew doubles the page's time."""
    cells = cache(job_cells)
    for run in runs:
        flags = tuple(dict.fromkeys(flag.kind for flag in run.flags))
        digest = (run.digest or "").removeprefix("sha256:")[:12]
        middle = cells(run.verdict, flags, run.scope, run.image, run.scenario, run.target)
        why = [run.reason] * (run.verdict != "qualified") + [flag.summary for flag in run.flags]
        yield run.started_at[:16].replace("T", " "), middle, digest, format_duration(run.seconds), "; ".join(why)


def _tally(runs: Sequence[PastRun]) -> str:
    return ", ".join(f"{number} {verdict}" for verdict, number in Counter(run.verdict for run in runs).items())
