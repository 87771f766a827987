"""What a sync of the reference image costs under each link mode, and what measuring it adds.

    python benchmarks/sync.py [--image TAG] [--extra NAME] [--runs N] [--mode MODE]...

Every sync runs in a new container, and neither side's time includes starting it.
"""

import argparse
import secrets
import subprocess
import time
from contextlib import closing
from pathlib import Path
from statistics import median

from harness.checks.base import Context
from harness.checks.uv.sync.check import UvSyncCheck
from harness.checks.uv.sync.trials import MODES
from harness.image.engine import Engine
from harness.image.pin import pin
from harness.model.container import Container
from harness.model.report import Status
from harness.model.units import format_size
from harness.targets.docker.backend import DockerBackend
from harness.targets.protocol import Purpose
from harness.targets.queries import Run, as_env

PROJECT = "/opt/src/trainer/runtime"
CONTEXT = Path(__file__).parents[1] / "images/trainer"


def bare(target, check, size_of_container):
    """uv alone: its seconds, and what the engine says that it wrote."""
    with closing(target.open(Purpose.SYNC)) as session:
        sync = check.invocation(session, PROJECT)
        ran = session.ask(Run(sync.argv, as_env(sync.env(session)), timeout=check.limit))
        assert ran.succeeded, ran.stderr.text
        return ran.seconds, size_of_container()


def measured(target, check):
    """The whole check: its seconds, those of them that were not uv's, and its facts."""
    with closing(target.open(Purpose.SYNC)) as session:
        started = time.monotonic()
        outcome = check.run(Context(session))
        seconds = time.monotonic() - started
    assert outcome.status is Status.PASSED, outcome.summary
    return seconds, seconds - outcome.work_seconds, outcome.facts


def row(mode, bares, checks):
    times = [seconds for seconds, _ in bares]
    alone, whole, ours = median(times), median(c[0] for c in checks), median(c[1] for c in checks)
    facts = checks[0][2]
    return (
        f"| `{mode}` | {facts['link']} | {format_size(facts['bytes_written'])} | {format_size(bares[0][1])} "
        f"| {alone:.2f} s ({min(times):.2f} to {max(times):.2f}) | {whole:.2f} s | {ours:.2f} s "
        f"| {max(0.3, 0.15 * alone):.2f} s |"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extra", default="cuda12")
    parser.add_argument("--image", help="default: harness-trainer:EXTRA, which is built if it is absent")
    parser.add_argument("--runs", type=int, default=5)
    parser.add_argument("--mode", action="append", choices=MODES)
    options = parser.parse_args()
    engine, run_id = Engine(), secrets.token_hex(6)
    image = options.image or f"harness-trainer:{options.extra}"
    if not options.image and engine.inspect_image(image) is None:
        build = ["docker", "build", "--network", "host", "--build-arg", f"EXTRA={options.extra}", "-t", image, CONTEXT]
        subprocess.run(build, check=True)

    def size_of_container():
        (running,) = engine.api.containers(size=True, filters={"label": f"harness.run={run_id}"})
        return running["SizeRw"]

    print(f"{image} on {engine.info['Driver']}, {engine.info['NCPU']} cores; medians of {options.runs}\n")
    print(
        "| mode | `link` | `bytes_written` | the engine says | bare sync | whole check | of it, measuring | allowed |"
    )
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    with closing(DockerBackend(engine, pin(engine, image, engine.inspect_image(image)), Container(), run_id)) as target:
        for mode in options.mode or MODES:
            check = UvSyncCheck(project=PROJECT, extras=(options.extra,), link_mode=mode)
            pairs = [(bare(target, check, size_of_container), measured(target, check)) for _ in range(options.runs)]
            print(row(mode, *zip(*pairs, strict=True)), flush=True)


if __name__ == "__main__":
    main()
