"""Runs the real-GPU tests, and writes their results as a few files that are easy to carry back."""

import json
import os
import signal
import subprocess
import sys
import zipfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from kit import machine, summary
from kit.unpack import KIT, STOPS


def run(out: Path, options: Sequence[str], work: Path) -> int:
    (out / "machine.json").write_text(json.dumps(machine.facts(), indent=2) + "\n")
    status = _pytest(out, options, work)
    # pytest links NAMEcurrent to each folder that it makes.
    folders = [folder for folder in work.glob("*") if not folder.is_symlink()]
    with zipfile.ZipFile(out / "reports.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for pattern in ("scenario-*.yaml", "out-*/**/*"):
            for path in sorted(path for folder in folders for path in folder.glob(pattern)):
                archive.write(path, path.relative_to(work))
    reports = [json.loads(path.read_bytes()) for folder in folders for path in folder.glob("out-*/report.json")]
    tests = summary.read_junit(out / "junit.xml")
    code, text = summary.judge(status, tests, reports, os.environ.get("HARNESS_HOST_ROOT"))
    (out / "summary.txt").write_text(text, encoding="utf-8")
    _show(f"\n{text}\nThe results are in {out}\n".encode(errors="replace"))
    return code


def _pytest(out: Path, options: Sequence[str], work: Path) -> int:
    argv = [
        *(sys.executable, "-I", "-B", "-u", "-m", "pytest", "-m", "gpu", "-v", "--tb=short", "--no-header"),
        *("-p", "no:cacheprovider", "--continue-on-collection-errors", f"--basetemp={work}"),
        *(f"--junitxml={out / 'junit.xml'}", *options),
    ]
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    if "/" in (python := env["HARNESS_TEST_PYTHON"]):  # the tests run in other folders
        env["HARNESS_TEST_PYTHON"] = os.path.abspath(python)
    # In a session of its own, any stop reaches pytest once, as Ctrl-C, and it still writes what it has.
    with (
        (out / "log.txt").open("wb", buffering=0) as log,
        subprocess.Popen(
            argv,
            cwd=KIT,
            env=env,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        ) as process,
    ):
        for stop in STOPS:
            if signal.getsignal(stop) != signal.SIG_IGN:
                signal.signal(stop, lambda *_: process.send_signal(signal.SIGINT))
        while process.stdout and (chunk := os.read(process.stdout.fileno(), 1 << 16)):
            log.write(chunk)
            _show(chunk)
    return process.returncode


def _show(output: bytes) -> None:
    """A terminal that has gone must not cost the results."""
    with suppress(OSError):
        os.write(sys.stdout.fileno(), output)
