"""Keeps a command from writing over a file that it reads or keeps."""

import os
from collections.abc import Iterable
from pathlib import Path

from harness.model.errors import InputError


def is_same_file(one: Path, other: Path) -> bool:
    """By any link or spelling, and whether or not it exists yet. A pipe or a device holds nothing to lose."""
    try:
        return os.path.samefile(one, other) and os.path.isfile(one)
    except OSError:
        return os.path.realpath(one) == os.path.realpath(other)


def refuse_overwriting(option: str, outputs: Iterable[Path], needed: Iterable[Path | None]) -> None:
    files = list(filter(None, needed))
    for output in outputs:
        for file in files:
            if is_same_file(output, file):
                spelling = "" if output == file else f" (as {output})"
                raise InputError(
                    f"{option} would overwrite {file}{spelling}, which this command needs", f"choose another {option}"
                )


def step_summary() -> list[Path]:
    return [Path(path)] if (path := os.environ.get("GITHUB_STEP_SUMMARY")) else []
