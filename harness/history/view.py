"""The history as a table, and as JSON."""

import json
from collections.abc import Iterator, Sequence

from harness.model.night import PastRun
from harness.model.units import format_duration
from harness.report import text

_HEADINGS = ("started (UTC)", "run", "image", "scenario", "target", "digest", "time", "verdict", "scope")


def table(runs: Sequence[PastRun]) -> Iterator[str]:
    rows = [_HEADINGS, *map(_cells, runs)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for run, cells in zip((None, *runs), rows, strict=True):
        yield text.printable("  ".join(map(str.ljust, cells, widths)).replace("\n", " ").rstrip())
        if run and run.verdict != "qualified":
            yield f"    why   {text.one_line(run.reason)}"
        for flag in run.flags if run else ():
            yield text.one_line(f"    {flag.kind:<5} {flag.summary}")


def _cells(run: PastRun) -> tuple[str, ...]:
    started, digest = run.started_at[:16].replace("T", " "), (run.digest or "-").removeprefix("sha256:")[:12]
    time = format_duration(run.seconds)
    return started, run.run_id, run.image, run.scenario, run.target, digest, time, run.verdict, run.scope


def as_json(runs: Sequence[PastRun]) -> str:
    listed = [
        {**{name: getattr(run, name) for name in PastRun.__slots__}, "flags": [f.model_dump() for f in run.flags]}
        for run in runs
    ]
    return json.dumps({"schema": 1, "runs": listed})
