"""The files of a run's folder, and how to tell them from a user's. It is light to import: it runs before all else."""

import fcntl
import os
import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from harness.model.errors import HarnessError
from harness.model.outputs import is_same_file, refuse_overwriting, step_summary

ENVELOPE = "report.dsse.json"
# What each has near its start, in every release.
_MARKS = {
    ENVELOPE: rb'^\{\s*"(payload|payloadType|signatures)":',
    "report.json": rb'(?s)^\{.*"verdict":\s*"(qualified|rejected|error|incomplete)"',
    "junit.xml": rb'<testsuites name="harness"',
    "summary.md": rb"^## [a-z]+: `",
    "report.html": rb"(?s)style-src \S+sha256-.*<title>[a-z]+: ",
}


def begins_like(file: Path, mark: bytes) -> bool:
    with suppress(OSError):
        if file.is_file():
            with file.open("rb") as opened:
                return bool(re.search(mark, opened.read(1024)))
    return False


def remove_earlier(folder: Path, needed: Sequence[Path] = ()) -> None:
    """So that a run that ends before its first report leaves no older one to publish or promote."""
    own = [folder / name for name, mark in _MARKS.items() if begins_like(folder / name, mark)]
    needed = [*needed, *(other / "report.json" for other in needed)]  # a folder stands for the report in it
    files = [file for file in own if not any(is_same_file(file, other) for other in needed)]
    if not files or {ENVELOPE, "report.json"} & {file.name for file in own if file not in files}:
        return  # the earlier run is an input, so this one is refused, and that must cost it nothing
    try:
        held = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            if not is_in_use(held):
                for file in files:
                    file.unlink(missing_ok=True)
        finally:
            os.close(held)
    except OSError as error:
        cause = f"cannot write to {folder}: {error.strerror}; the report in it is an earlier run's"
        raise HarnessError(cause, "choose another --out") from None


def is_in_use(folder: int) -> bool:
    """Whether another run is at work in the open folder. If not, it is ours until it is closed."""
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    except OSError:  # a network filesystem with no locks; each file is still replaced whole
        pass
    return False


def protect(needed: Iterable[Path | None], folder: Path) -> None:
    """Refuses a run whose reports would replace a file that it reads."""
    needed = list(needed)
    refuse_overwriting("--out", (folder / name for name in _MARKS), needed)
    refuse_overwriting("$GITHUB_STEP_SUMMARY", step_summary(), needed)
