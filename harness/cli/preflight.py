"""`harness preflight`."""

import gc
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from harness.model.errors import HarnessError, InputError
from harness.model.outputs import refuse_overwriting


def preflight(
    root: Annotated[Path, typer.Option(metavar="DIR", help="The checkout that holds benchmarks/ and configs/.")],
    problems: Annotated[Path | None, typer.Option(metavar="FILE", help="Also writes the problems as JSON.")] = None,
    qualified: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Each image in the matrix must also have a qualified report in here."),
    ] = None,
) -> None:
    """Hold a benchmark matrix against its srt-slurm recipes.

    Reads the matrix on stdin. If every point binds, copies it to stdout and exits 0. Otherwise lists the
    problems on stderr and exits 1, or exits 2 if the harness could not tell.
    """
    from harness.model.waits import waiting_for
    from harness.preflight.run import preflight as run

    if sys.stdin is None or sys.stdin.isatty():
        raise InputError("preflight reads the matrix on stdin", "run: harness preflight --root DIR < matrix.json")
    if problems and os.path.isfile(problems):  # an earlier run's has been removed by now
        refuse_overwriting("--problems", [problems], _files_read(root, qualified))
    gc.disable()  # all that is read stays in use until the exit, so collecting only costs time
    with waiting_for("the matrix on stdin", quiet=15):  # the program that writes it takes its own time
        matrix = sys.stdin.buffer.read()
    found = run(matrix, root, qualified)
    records = "[]\n"
    if found:
        from harness.preflight import views

        sys.stderr.write(views.as_text(found))
        records = views.as_json(found) if problems else ""
    if problems:
        try:
            problems.parent.mkdir(parents=True, exist_ok=True)
            problems.write_text(records, encoding="utf-8")
        except OSError as error:
            raise HarnessError(f"cannot write to {problems}: {error.strerror}", "choose another --problems") from None
    if found:
        raise typer.Exit(1)
    try:
        # Not through sys.stdout, whose buffer would meet the same fault again at exit.
        with open(sys.stdout.fileno(), "wb", closefd=False) as stdout:
            stdout.write(matrix)
    except OSError as error:
        raise HarnessError(f"cannot write the matrix to stdout: {error.strerror}") from None


def _files_read(root: Path, qualified: Path | None) -> Iterator[Path]:
    from harness.preflight.tree import MULTI_NODE, RUNNERS, SINGLE_NODE

    yield from (Path("/dev/stdin"), root / RUNNERS)
    for folder in filter(None, (root / SINGLE_NODE, root / MULTI_NODE, qualified)):
        files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
        yield from (file for file in files if file.suffix in (".yaml", ".yml", ".json"))
