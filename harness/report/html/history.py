"""The page of past runs: how each job has fared, and then every run."""

from collections import Counter, defaultdict
from collections.abc import Sequence

from harness.model.night import PastRun
from harness.report.html.templates import render_template


def render(runs: Sequence[PastRun]) -> str:
    by_job: dict[tuple[str, str, str], list[PastRun]] = defaultdict(list)
    for run in runs:
        by_job[run.image, run.scenario, run.target].append(run)
    jobs = [by_job[job] for job in sorted(by_job, key=lambda job: (by_job[job][0].verdict == "qualified", job))]
    latest = Counter(each[0].verdict for each in by_job.values())
    return render_template("history.html", runs=runs, jobs=jobs, latest=latest, tally=_tally)


def _tally(runs: Sequence[PastRun]) -> str:
    return ", ".join(f"{number} {verdict}" for verdict, number in Counter(run.verdict for run in runs).items())
