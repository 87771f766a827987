"""Runs the real command in a scratch folder, with an environment that owes little to the machine."""

import itertools
import json
import os
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from textwrap import dedent, indent

from harness.model.codes import codes

_PASSED_ON = ("PATH", "HOME", "DOCKER_HOST", "DOCKER_CONTEXT", "DOCKER_CONFIG", "DOCKER_CERT_PATH", "DOCKER_TLS_VERIFY")


def assert_coded(check):
    """Holds in every report that any test reads."""
    severity = {"failed": "error", "warned": "warning"}.get(check["status"])
    assert not severity or severity in [problem["severity"] for problem in check["problems"]], check
    assert all(problem["code"] in codes() and problem["subject"] for problem in check["problems"]), check


@dataclass
class Run:
    code: int
    stdout: str
    stderr: str
    out: Path

    @cached_property
    def report(self):
        report = json.loads((self.out / "report.json").read_text())
        for check in report["checks"]:
            assert_coded(check)
        return report

    @property
    def statuses(self):
        return {check["id"]: check["status"] for check in self.report["checks"]}

    @property
    def failed(self):
        return [name for name, status in self.statuses.items() if status == "failed"]

    def __getitem__(self, check_id):
        return next(check for check in self.report["checks"] if check["id"] == check_id)

    def says(self, check_id):
        """All that a reader is told about a check."""
        check = self[check_id]
        words = [text for problem in check["problems"] for text in problem.values()]
        return "\n".join(filter(None, [check["summary"], check["hint"], *words]))

    def everything(self):
        files = [path.read_text() for path in self.out.rglob("*") if path.is_file()]
        return "\n".join([self.stdout, self.stderr, *files])

    def expect(self, code):
        assert self.code == code, f"exit {self.code}\n{self.stdout}\n{self.stderr}"
        assert "a bug in harness" not in self.stdout + self.stderr
        assert "Traceback" not in self.stderr
        return self


class Harness:
    def __init__(self, folder):
        self.folder = folder
        self.command = [sys.executable, "-m", "harness"]
        self.env = {name: os.environ[name] for name in _PASSED_ON if name in os.environ}
        # The machine's own GPUs must not change what a test sees.
        self.env.update(HARNESS_HOST_ROOT=str(folder / "host"), LC_ALL="C.UTF-8")
        self._numbers = itertools.count(1)

    def write(self, name, content):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return path

    def scenario(self, checks, top=""):
        """`checks` is the YAML list, and `top` any other top-level keys."""
        body = f"version: 1\nname: test\n{dedent(top)}\nchecks:\n{indent(dedent(checks), '  ')}\n"
        return self.write(f"scenario-{next(self._numbers)}.yaml", body.encode())

    def start(self, *args, env=None, **options):
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
        argv = [*self.command, *map(str, args)]
        return subprocess.Popen(argv, cwd=self.folder, env={**self.env, **(env or {})}, text=True, **options)

    def finish(self, process, out="harness-out"):
        try:
            stdout, stderr = process.communicate(timeout=900)
        finally:
            process.kill()
        return Run(process.returncode, stdout, stderr, self.folder / out)

    def run(self, *args, env=None):
        return self.finish(self.start(*args, env=env))

    def qualify(self, image=None, checks=None, *args, top="", env=None):
        """With no image, the scenario names it; with no checks, they are discovered."""
        out = f"out-{next(self._numbers)}"
        options = [
            *(["--image", image] if image else []),
            *(["--scenario", self.scenario(checks, top)] if checks else []),
        ]
        return self.finish(self.start("qualify", *options, "--out", out, *args, env=env), out)

    def local(self, checks, *args, **options):
        return self.qualify(None, checks, "--target", "local", *args, **options)


def eventually(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.1)
    return result
