"""Guards a night's folder before the night begins: for the user's files in it, and against an older verdict."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from harness.evidence.reading import open_record
from harness.model.errors import InputError
from harness.model.night import Night
from harness.model.outputs import refuse_overwriting, step_summary
from harness.nightly.folder import NightFolder
from harness.nightly.load import LoadedPlan
from harness.scenario.load import load_scenario

_FILES = ("night.json", "index.html", "summary.md")
_FOLDERS = ("jobs", "earlier")


def protect(out: Path, history: Path, needed: Iterable[Path | None]) -> None:
    files = list(filter(None, needed))
    refuse_overwriting("--history", [history], files)
    refuse_overwriting("$GITHUB_STEP_SUMMARY", step_summary(), [history, *files])
    _require_outside(out, [history, *files])


def files_of(loaded: LoadedPlan) -> Iterator[Path | None]:
    for file, variables in {(job.file, tuple(job.variables.items())) for job in loaded.jobs if job.file}:
        yield from load_scenario(file, dict(variables), with_secrets=False).files
    yield from (image.promote.policy for image in loaded.images.values() if image.promote)
    for policy in loaded.policies.values():
        yield from (*policy.keys, *(key for scenario in policy.scenarios for key in scenario.keys))


def archive_finished(out: Path, needed: list[Path]) -> None:
    _require_outside(out, needed)
    if isinstance(last := open_record(out / "night.json"), Night) and last.state == "finished":
        with closing(NightFolder(out, lambda note: None)) as folder:
            if folder.last_night() == last:
                folder.archive(last, keep=sys.maxsize)


def _require_outside(out: Path, files: list[Path]) -> None:
    refuse_overwriting("--out", (out / name for name in _FILES), files)
    for folder in (out / name for name in _FOLDERS):
        for file in files:
            if Path(os.path.realpath(file)).is_relative_to(os.path.realpath(folder)):
                cause = f"--out would move or remove {file}, which this command needs: a nightly run clears {folder}"
                raise InputError(cause, "move the file, or choose another --out")
