"""The whole `harness history` process on 10,000 runs: 500 nights of 20 jobs, with some failures and slow steps."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

from harness.history.database import transaction
from harness.history.observation import Series
from harness.history.slowness import Sensitivity
from harness.history.store import History, add_run
from harness.model.report import Report

ROOT = Path(__file__).resolve().parent.parent
NIGHTS, JOBS, RUNS = 500, 20, 7


def runs(nights: range):
    sample, noise = Report.model_validate_json((ROOT / "tests/stored/report-1.json").read_text()), random.Random(0)
    for night in nights:
        started = datetime(2024, 1, 1, 2, tzinfo=UTC) + timedelta(days=night)
        for job in range(JOBS):
            broke, slowed = noise.random() < 0.05, noise.random() < 0.02
            checks = [
                {"id": f"check-{n}", "kind": "command", "summary": "exit 0", "seconds": n * noise.uniform(0.9, 1.1)}
                | {"status": "failed" if broke and n == 3 else "passed"}
                | ({"seconds": 60} if slowed and n == 5 else {})
                for n in range(12)
            ]
            fields = {
                "run_id": f"{noise.getrandbits(32):08x}{night:04x}",
                "started_at": f"{started + timedelta(minutes=job):%Y-%m-%dT%H:%M:%SZ}",
                "verdict": "rejected" if broke else "qualified",
                "reason": "check-3 failed" if broke else "every check in scope passed",
                "subject": {"digest": f"sha256:{noise.getrandbits(256):064x}", "platform": "linux/amd64"},
                "checks": checks,
            }
            report = Report.model_validate({**sample.model_dump(by_alias=True), **fields})
            yield report, Series(f"image-{job // 4}", f"scenario-{job % 4}", "docker"), f"{started:%Y%m%d-%H%M%S}-0000"


def row(label: str, folder: Path, *args: str) -> None:
    # An installed package has its bytecode, so the first run, which writes it, is not counted.
    env = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    walls, cpus = [], []
    for _ in range(RUNS + 1):
        started, used = time.perf_counter(), os.times()
        command = [sys.executable, "-m", "harness", "history", "--history", "history.db", *args]
        subprocess.run(command, cwd=folder, env=env, check=True, capture_output=True)
        walls.append(time.perf_counter() - started)
        cpus.append(sum(os.times()[2:4]) - sum(used[2:4]))
    print(f"| {label} | {statistics.median(walls[1:]):.2f} s | {statistics.median(cpus[1:]):.2f} s |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        history = History(folder / "history.db")
        with transaction(history.path, writing=True) as connection:
            for run in runs(range(NIGHTS)):
                add_run(connection, *run, Sensitivity())
        print(f"| {NIGHTS * JOBS:,} runs, median of {RUNS} | whole process | its CPU time |\n|---|--:|--:|")
        row("`history`, the newest 50", folder)
        row("`history --limit 0`", folder, "--limit", "0")
        row("`history --json`", folder, "--json")
        row("`history --html`", folder, "--html", "history.html")
        more, started = list(runs(range(NIGHTS, NIGHTS + 1))), time.perf_counter()
        for run in more:
            history.add(*run, Sensitivity())
        print(f"\nadding and judging one more run: {(time.perf_counter() - started) / JOBS * 1000:.0f} ms")
        sizes = [(folder / file).stat().st_size / 1e6 for file in ("history.db", "history.html")]
        print(f"the file: {sizes[0]:.0f} MB; the page: {sizes[1]:.1f} MB")


if __name__ == "__main__":
    main()
