"""Whole discovery of the corpus's vLLM image, against the bare work: importing every module, and starting its command.

    python benchmarks/discovery.py [--runs N]

The sides take turns. The image takes 10 GB, and is built and removed unless `make corpus ARGS="vllm --keep"` left it.
"""

import argparse
import json
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from corpus.run import HERE, build

IMPORT_ALL = """
import importlib, importlib.metadata
for name in sorted(importlib.metadata.packages_distributions()):
    if name.isidentifier() and not name.startswith("_"):
        try:
            importlib.import_module(name)
        except BaseException:
            pass
"""


def timed(status, *argv):
    started = time.perf_counter()
    done = subprocess.run(argv, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    runs = parser.parse_args().runs
    with ExitStack() as cleanup:
        out = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        build("base", HERE / "base", "", out, cleanup)
        image = build("vllm", HERE / "images/vllm", "working", out, cleanup)
        run = ("docker", "run", "--rm", "--network=none")
        sides = (
            (0, *run, "--entrypoint=python", image, "-c", IMPORT_ALL),
            (1, *run, image),
            (0, sys.executable, "-m", "harness", "qualify", "--image", image, "--gpu", "off", "--out", out / "run"),
        )
        rounds = [[timed(*side) for side in sides] for _ in range(runs + 1)][1:]  # the first warms the page cache
        (start,) = json.loads((out / "run/report.json").read_text())["not_checked"]
        assert start["facts"]["wants"] == "gpu", start
    imports, command, own = (median(side) for side in zip(*rounds, strict=True))
    print("| discovery | importing every module | its own command | result | target |\n|--:|--:|--:|---|---|")
    print(f"| {own:.1f} s | {imports:.1f} s | {command:.1f} s | {own / (imports + command):.2f}x | 1.5x |")


if __name__ == "__main__":
    main()
