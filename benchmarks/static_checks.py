"""Time and peak memory of `elf`, `gpu-arch` and `gpu-stack` together, through the real command.

    python benchmarks/static_checks.py [IMAGE[=EXTRA,...]]...

An image's working directory must be its uv project. With no argument, the reference image is measured,
and the large one if `make test-large` has built it. Exits 1 if a limit is passed.
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import docker

REFERENCE, LARGE = "harness-trainer:cuda12=cuda12", "harness-large:working"
SECONDS_FOR_REFERENCE, SECONDS_FOR_OTHERS, MEGABYTES = 5, 30, 200
KINDS = ("elf", "gpu-arch", "gpu-stack")
RUNS = 3
# The probes are the processes that were started with -I -S -B.
PROBE_MEMORY = (
    "for p in $(grep -laP '\\x00-I\\x00-S\\x00' /proc/[0-9]*/cmdline); do grep VmHWM $(dirname $p)/status; done"
)


@dataclass(frozen=True)
class Measured:
    seconds: dict[str, float]
    host_mb: float
    probe_mb: float
    libraries: int


def measure(image: str, project: str, extras: list[str], requires: list[str]) -> Measured:
    checks = [
        {"id": "sync", "kind": "uv-sync", "project": project, "extras": extras},
        *({"id": kind, "kind": kind, "venv_from": "sync"} for kind in KINDS),
        {"id": "memory", "kind": "command", "venv_from": "sync", "run": PROBE_MEMORY, "stdout": "VmHWM"},
    ]
    checks[1 + KINDS.index("gpu-arch")]["requires"] = requires
    with tempfile.TemporaryDirectory() as folder:
        scenario = Path(folder, "scenario.yaml")
        scenario.write_text(json.dumps({"version": 1, "name": "static", "accelerator": "cuda", "checks": checks}))
        options = ["--image", image, "--scenario", scenario, "--gpu", "off", "--out", f"{folder}/out"]
        with subprocess.Popen([sys.executable, "-m", "harness", "qualify", *options], stdout=subprocess.PIPE) as run:
            output = run.stdout.read().decode()
            _, status, usage = os.wait4(run.pid, 0)
        if status:
            sys.exit(f"{image} did not qualify, so its figures would mean nothing:\n{output}")
        results = {check["id"]: check for check in json.loads(Path(folder, "out/report.json").read_text())["checks"]}
    probe_kb = sum(int(line.split()[1]) for line in results["memory"]["facts"]["stdout"].splitlines())
    seconds = {kind: results[kind]["seconds"] for kind in KINDS}
    return Measured(seconds, usage.ru_maxrss * 1024e-6, probe_kb * 1024e-6, results["elf"]["facts"]["libraries"])


def main() -> int:
    client = docker.from_env()
    subjects = sys.argv[1:] or [REFERENCE, *([LARGE] if client.images.list(name=LARGE) else [])]
    print(f"median of {RUNS} runs, on {os.cpu_count()} cores and {client.info()['Driver']}\n")
    print(f"| image | libraries | `requires` | {' | '.join(KINDS)} | together | harness + probe | within |")
    print("|---" * 9 + "|")
    is_within = True
    for subject in subjects:
        image, _, extras = subject.partition("=")
        project = client.images.get(image).attrs["Config"]["WorkingDir"]
        limit = SECONDS_FOR_REFERENCE if subject == REFERENCE else SECONDS_FOR_OTHERS
        for requires in (["sm_80", "sm_90"], []):
            runs = [measure(image, project, list(filter(None, extras.split(","))), requires) for _ in range(RUNS)]
            each = " | ".join(f"{statistics.median(run.seconds[kind] for run in runs):.2f} s" for kind in KINDS)
            total = statistics.median(sum(run.seconds.values()) for run in runs)
            peak = max(runs, key=lambda run: run.host_mb + run.probe_mb)
            fits = total < limit and peak.host_mb + peak.probe_mb < MEGABYTES
            is_within &= fits
            within = f"{limit} s, {MEGABYTES} MB: {'yes' if fits else 'NO'}"
            print(
                f"| {image} | {peak.libraries} | {', '.join(requires) or 'none'} | {each} | {total:.2f} s "
                f"| {peak.host_mb:.0f} + {peak.probe_mb:.0f} MB | {within} |",
                flush=True,
            )
    return 0 if is_within else 1


if __name__ == "__main__":
    sys.exit(main())
