"""A second run on a converted image, side by side with the same checks on Docker. Needs root, as the tests do.

    python benchmarks/apptainer.py [--runs N]

Apptainer and Slurm are the tests' own. Their user has no Docker, and so reads the image from a registry on loopback.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import peers
from peers import IMAGE, MODULES, PROJECT, ROOT

sys.path.insert(0, str(ROOT))

from tests.support import slurm
from tests.support.registry import running_registry

MOST = 1.5


def workloads():
    commands = [{"kind": "command", "run": argv} for argv, _ in peers.COMMANDS]
    yield "40 file checks and 10 commands", peers.owned(peers.cached_files(40)) + commands
    files = peers.owned([f"{PROJECT}/pyproject.toml", f"{PROJECT}/uv.lock"])
    sync = {"id": "sync", "kind": "uv-sync", "project": PROJECT, "extras": ["cuda12"], "expect_link": "symlink"}
    yield "files, sync and imports", [*files, sync, {"kind": "imports", "venv_from": "sync", "modules": MODULES}]


def pushed(registry):
    name = f"{registry.address}/trainer:candidate"
    peers.run(["docker", "tag", IMAGE, name])
    try:
        peers.run(["docker", "push", name])
    finally:
        peers.run(["docker", "rmi", name])
    return name


def compare(runs, user, reference):
    """Yields each ratio to Docker that the limit is about."""
    as_user = ["env", "-i", *(f"{name}={value}" for name, value in user.env.items()), *user.prefix]
    as_root = ["env", f"PATH={user.env['PATH']}", f"APPTAINER_CACHEDIR={user.folder}/roots-cache"]
    print("| work | Docker | Apptainer, sandbox | Apptainer, SIF | Slurm, sandbox |\n|---|--:|--:|--:|--:|")
    for work, checks in workloads():
        scenario = peers.saved("bench.yaml", {"version": 1, "container": {"read_only": False}, "checks": checks})
        qualify = [sys.executable, "-m", "harness", "qualify", "--scenario", scenario, "--gpu", "off"]
        (docker, _), *others = peers.race(
            runs,
            [*qualify, "--image", IMAGE, "--out", "docker"],
            [*as_user, *qualify, "--image", reference, "--target", "apptainer", "--out", "sandbox"],
            [*as_root, *qualify, "--image", reference, "--target", "apptainer", "--out", "sif"],
            [*as_user, *qualify, "--image", reference, "--target", "slurm", "--out", "slurm"],
        )
        cells = (f"{seconds:.2f} s, {seconds / docker:.2f}x" for seconds, _ in others)
        print(f"| {work} | {docker:.2f} s | {' | '.join(cells)} |", flush=True)
        yield from (seconds / docker for seconds, _ in others[:2])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    runs = parser.parse_args().runs
    if subprocess.run(["docker", "image", "inspect", IMAGE], capture_output=True).returncode:
        subprocess.run(["make", "qualify"], cwd=ROOT, check=True)
    folder = Path(tempfile.mkdtemp(prefix="harness-bench-"))
    try:
        user = slurm.start(folder, owner=os.getpid()).user
        (folder / "registry").mkdir()
        with running_registry(folder / "registry", auth=None) as registry:
            os.chdir(user.new_folder())
            return int(max(compare(runs, user, pushed(registry))) > MOST)
    finally:
        slurm.stop(folder)


if __name__ == "__main__":
    sys.exit(main())
