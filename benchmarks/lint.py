"""The whole `harness lint` process on the reference Dockerfile, with a 500 KB lock and with a large context.

With a commit as its argument, it runs that commit's code in turn with this tree's, and gives the ratio.
"""

import hashlib
import os
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
RUNS = 9
LIBRARIES = (
    "import gc; gc.disable(); import tomllib, packaging.markers, pydantic, typer, yaml; "
    "pydantic.create_model('Model', key=(int, pydantic.Field(ge=1))); gc.freeze()"
)


def write_project(folder: Path, size: int) -> int:
    """As uv writes a lock: most of its bytes are the URLs and hashes of wheels."""
    packages: list[str] = []
    while sum(map(len, packages)) < size:
        number = len(packages)
        wheels = "".join(
            f'    {{ url = "https://files.example.com/packages/{digest[:60]}/p{number}-1.0-cp3{minor}-linux.whl", '
            f'hash = "sha256:{digest}", size = 1234567, upload-time = "2025-01-02T03:04:05.678Z" }},\n'
            for minor in range(12)
            for digest in [hashlib.sha256(f"{number} {minor}".encode()).hexdigest()]
        )
        needs = "".join(f'    {{ name = "p{other}" }},\n' for other in range(max(number - 3, 0), number))
        packages.append(
            f'\n[[package]]\nname = "p{number}"\nversion = "1.0"\n'
            f'source = {{ registry = "https://index.example.com/simple" }}\n'
            f"dependencies = [\n{needs}]\nwheels = [\n{wheels}]\n"
        )
    last = f"p{len(packages) - 1}"
    (folder / "pyproject.toml").write_text(
        '[project]\nname = "app"\nversion = "1"\nrequires-python = ">=3.11"\ndependencies = ["p0"]\n'
        f'[project.optional-dependencies]\ncuda12 = ["{last}"]\n'
    )
    return (folder / "uv.lock").write_text(
        'version = 1\nrevision = 3\nrequires-python = ">=3.11"\n\n[[package]]\nname = "app"\nversion = "1"\n'
        'source = { virtual = "." }\ndependencies = [{ name = "p0" }]\n'
        f'[package.optional-dependencies]\ncuda12 = [{{ name = "{last}" }}]\n[package.metadata]\n'
        f"""requires-dist = [{{ name = "p0" }}, {{ name = "{last}", marker = "extra == 'cuda12'" }}]\n"""
        'provides-extras = ["cuda12"]\n' + "".join(packages)
    )


def timed(code: Path, folder: Path, args: Sequence[str]) -> tuple[float, float]:
    """By the clock, and in CPU time, which a busy machine changes less."""
    env = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    env |= {"PYTHONPATH": str(code), "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}
    started, used = time.perf_counter(), sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    subprocess.run([sys.executable, *args], cwd=folder, env=env, check=True, capture_output=True)
    return time.perf_counter() - started, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - used


def row(label: str, folder: Path, trees: Sequence[Path], *args: str) -> None:
    # An installed package has its bytecode, so the first round, which writes it, is not counted.
    rounds = [[timed(code, folder, args) for code in trees] for _ in range(RUNS + 1)][1:]
    medians = [
        [statistics.median(each[tree][clock] for each in rounds) for clock in (0, 1)] for tree in range(len(trees))
    ]
    cells = [f"{wall:.2f} s, {cpu:.2f} s of CPU" for wall, cpu in medians]
    cells += [f"{medians[0][0] / wall:.2f}, {medians[0][1] / cpu:.2f} in CPU" for wall, cpu in medians[1:]]
    print(f"| {label} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder, trees, columns = Path(name), [ROOT], ["this tree"]
        for commit in sys.argv[1:2]:
            trees.append(folder / "earlier")
            columns += [commit, "ratio"]
            subprocess.run(["git", "archive", "-o", folder / "earlier.tar", commit, "harness"], cwd=ROOT, check=True)
            shutil.unpack_archive(folder / "earlier.tar", trees[1], filter="data")
        context = shutil.copytree(ROOT / "images/trainer", folder / "images/trainer")
        shutil.copytree(ROOT / "scenarios", folder / "scenarios")
        lint = ("-m", "harness", "lint", "--scenario", "scenarios/trainer-cuda.yaml")
        print(f"| whole process, median of {RUNS} | {' | '.join(columns)} |\n|---|{'--:|' * len(columns)}")
        row("Python and lint's libraries alone", folder, trees, "-c", LIBRARIES)
        for size in (5_000, 500_000):
            row(f"a lock of {write_project(context / 'runtime', size) // 1000} KB", folder, trees, *lint)
        for number in range(20_000):
            (path := context / f"data/{number // 100}/{number}").parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        with (context / "Dockerfile").open("a") as dockerfile:
            dockerfile.write("COPY . /srv/checkout\n")
        row("the same, and `COPY .` of 20,000 files", folder, trees, *lint)


if __name__ == "__main__":
    main()
