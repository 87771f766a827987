"""Turns the action's inputs into one command line, runs it, and turns its report into the action's outputs."""

import glob
import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import IO, NoReturn

from harness.model.report import Subject
from harness.report.text import one_line

TAKES = {
    "install": (),
    "qualify": ("image", "scenario", "baseline", "gpu", "set", "sign-key", "out", "args"),
    "lint": ("scenario", "set", "workflow", "out", "args"),
    "preflight": ("root", "matrix", "args"),
    "promote": ("report", "to", "policy", "sign-key", "apply", "args"),
    "nightly": ("plan", "history", "gpu", "set", "sign-key", "apply", "out", "args"),
    "doctor": ("gpu", "args"),
    "prewarm": ("image", "args"),
}
DEFAULTS = {"out": "harness-out", "root": "."}
RECORDS = {"qualify": "report.json", "lint": "report.json", "nightly": "night.json"}


def main() -> int:
    command, inputs = read_inputs()
    if command == "install":
        return 0
    with ExitStack() as stack:
        if key := inputs.get("sign-key"):
            file = stack.enter_context(tempfile.NamedTemporaryFile("w", dir=os.environ["RUNNER_TEMP"]))
            print(key, file=file, flush=True)
            inputs["sign-key"] = file.name
        argv = [sys.executable, "-I", "-m", "harness", command, *arguments(inputs)]
        code, outputs = preflight(argv, inputs) if command == "preflight" else reporting(argv, command, inputs)
    with open(os.environ["GITHUB_OUTPUT"], "a", encoding="utf-8") as written:
        written.writelines(f"{name}={value}\n" for name, value in {**outputs, "exit-code": code}.items())
    return code


def read_inputs() -> tuple[str, dict[str, str]]:
    """They leave the environment, so that no check can read the key there."""
    names = {"command", *(name for taken in TAKES.values() for name in taken)}
    given = {name: os.environ.pop("INPUT_" + name.upper().replace("-", "_"), "").strip() for name in sorted(names)}
    if (command := given.pop("command")) not in TAKES:
        refuse(f"command is '{command}'; choose from {', '.join(TAKES)}")
    if foreign := [name for name, value in given.items() if value and name not in TAKES[command]]:
        refuse(f"{command} does not take {', '.join(foreign)}; its inputs are: {', '.join(TAKES[command]) or 'none'}")
    return command, {name: value for name in TAKES[command] if (value := given[name] or DEFAULTS.get(name))}


def arguments(inputs: dict[str, str]) -> Iterator[str]:
    """A value is joined to its option, so that it can never be taken for another."""
    for name, value in inputs.items():
        lines = [line.strip() for line in value.split("\n") if line.strip()]
        if name == "args":
            yield from lines
        elif name == "set":
            yield from (f"--set={line}" for line in lines)
        elif name in ("report", "workflow"):
            yield from (f"--{name}={path}" for line in lines for path in matches(name, line))
        elif len(lines) > 1:
            refuse(f"{name} takes one line, and has {len(lines)}")
        elif name == "apply":
            if value.lower() not in ("true", "false"):
                refuse(f"apply is '{value}'; write true or false")
            yield from ["--apply"] * (value.lower() == "true")
        elif name != "matrix":
            yield f"--{name}={value}"


def matches(name: str, pattern: str) -> list[str]:
    found = [pattern] if os.path.exists(pattern) else sorted(glob.glob(pattern, recursive=True))
    return found or refuse(f"{name}: no file matches {pattern}")


def preflight(argv: list[str], inputs: dict[str, str]) -> tuple[int, dict[str, str]]:
    path = inputs.get("matrix") or refuse("preflight needs matrix, the file that holds it")
    try:
        with open(path, "rb") as matrix, tempfile.TemporaryFile() as passed:
            if code := wait_for(argv, matrix, passed):
                return code, {}
            passed.seek(0)
            return 0, {"matrix": json.dumps(json.load(passed), separators=(",", ":"))}
    except OSError as error:
        refuse(f"matrix: cannot read {path}: {error.strerror}")


def reporting(argv: list[str], command: str, inputs: dict[str, str]) -> tuple[int, dict[str, str]]:
    if command not in RECORDS:
        return wait_for(argv), {}
    path = Path(inputs["out"], RECORDS[command]).absolute()
    before = identity(path)
    code = wait_for(argv)
    # Bad input stops a command before it writes. What lies there then is an older run's, or the tree's own.
    if identity(path) in (before, None):
        return code, {}
    record = json.loads(path.read_bytes())
    outputs = {"out": str(path.parent)}
    if command != "lint":
        subject = Subject.model_validate(record.get("subject") or {})
        image = subject.in_registry or subject.id
        outputs |= {"verdict": record["verdict"], "scope": record["scope"], "image": image or ""}
    return code, {name: one_line(value) for name, value in outputs.items()}


def identity(path: Path) -> tuple[int, int] | None:
    return (path.stat().st_ino, path.stat().st_ctime_ns) if path.is_file() else None


def wait_for(argv: list[str], stdin: IO[bytes] | None = None, stdout: IO[bytes] | None = None) -> int:
    """A cancelled job signals only this process, and the harness has containers to remove."""
    with subprocess.Popen(argv, stdin=stdin or subprocess.DEVNULL, stdout=stdout) as process:
        for each in (signal.SIGINT, signal.SIGTERM):
            signal.signal(each, lambda number, _: process.send_signal(number))
    return process.returncode if process.returncode >= 0 else 128 - process.returncode


def refuse(message: str) -> NoReturn:
    sys.stdout.write(f"::error title=harness::{one_line(message).replace('%', '%25')}\n")
    sys.exit(2)


if __name__ == "__main__":
    sys.exit(main())
