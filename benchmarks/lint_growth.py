"""How lint's CPU time grows with the Dockerfile. Four times the size should take about four times as long.

Usage: python benchmarks/lint_growth.py [SIZE [WORD]], where WORD picks the shapes whose name has it.
"""

import gc
import sys
import tempfile
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

from harness.model.errors import HarnessError
from tests.support.dockerfiles import SHAPES, Shape


def seconds(shape: Shape, size: int) -> float:
    with tempfile.TemporaryDirectory() as folder:
        lint = shape.lint(Path(folder), size)
        gc.collect()
        started = time.process_time()
        lint()
        return time.process_time() - started


def main(size: str = "250", word: str = "") -> None:
    gc.set_threshold(50_000)  # as the command does
    print(f"| shape | {size} | {4 * int(size)} | ratio |\n|---|--:|--:|--:|")
    for name, shape in SHAPES.items():
        if word in name:
            try:
                _, small, large = (seconds(shape, each) for each in (2, int(size), 4 * int(size)))
                print(f"| {name} | {small:.2f} s | {large:.2f} s | {large / small:.1f} |", flush=True)
            except HarnessError as error:
                print(f"| {name} | | | {error.message.rpartition('/')[2]} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
