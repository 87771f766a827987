"""Takes an earlier run's results out of the way, so that they cannot pass for those of a command that failed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.cli.arguments import CommandLine
from harness.model.errors import HarnessError
from harness.model.interrupts import uninterrupted
from harness.model.outputs import is_same_file
from harness.report.files import begins_like, remove_earlier

DEFAULT_OUT = Path("harness-out")
DEFAULT_NIGHT = Path("harness-night")
PROBLEMS = rb'^\[(\]\n$|\n  \{\n    "kind": )'


@contextmanager
def set_aside(line: CommandLine) -> Iterator[None]:
    """Acts on the line as typed, so that a mistake in it is covered too."""
    if any(map(line.has, ("--help", "--dry-run", "--no-report"))):
        yield
    elif line.command == "nightly":
        with _last_night_archived_on_failure(line):
            yield
    else:
        if line.command in ("qualify", "lint") and (out := line.last("--out", str(DEFAULT_OUT))) is not None:
            remove_earlier(Path(out), _named(line))
        if problems := line.last("--problems"):
            _remove_problems(Path(problems))
        yield


def _named(line: CommandLine) -> list[Path]:
    return [Path(each.value) for each in line.given if each.value and each.is_file and each.option != "--out"]


def _remove_problems(file: Path) -> None:
    if begins_like(file, PROBLEMS) and not is_same_file(file, Path("/dev/stdin")):
        with suppress(OSError):  # writing it will say why
            file.resolve().unlink()


@contextmanager
def _last_night_archived_on_failure(line: CommandLine) -> Iterator[None]:
    """A night that begins does this itself. One that is unfinished is not green, and stays to be resumed."""
    out = line.last("--out", str(DEFAULT_NIGHT))
    record = Path(out or "", "night.json")
    before = None if out is None or line.has("--resume") else _identity(record)
    try:
        yield
    except BaseException:
        with uninterrupted():
            if before and _identity(record) == before:
                from harness.nightly.outputs import archive_finished

                with suppress(HarnessError):  # the command's own error is the one to tell
                    archive_finished(record.parent, _named(line))
        raise


def _identity(file: Path) -> tuple[int, int] | None:
    return (file.stat().st_ino, file.stat().st_mtime_ns) if os.path.isfile(file) else None
