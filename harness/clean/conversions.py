"""Finds the images that were converted for Apptainer and are no longer used, and conversions that never ended."""

import os
import re
import time
from collections.abc import Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from harness.clean.leftovers import removed, span
from harness.clean.record import Item
from harness.model.errors import HarnessError
from harness.targets.apptainer import store
from harness.targets.docker import lease

_OURS = re.compile(
    rf"(?P<entry>sha\d+-[0-9a-f]+\.(sif|sandbox)|python-[0-9a-f]{{16}})"
    rf"(?P<unfinished>{re.escape(store.UNFINISHED)}[0-9a-f]{{8}})?"
)


def sweep(unused_for: float, dry_run: bool) -> Iterator[Item]:
    """The empty lock files stay: a run may have one open, and would then lock another file than the next run."""
    try:
        paths = sorted(store.folder().iterdir())
    except FileNotFoundError:
        return
    except OSError as error:
        raise HarnessError(f"{store.folder()} cannot be read: {error.strerror}", "see APPTAINER_CACHEDIR") from None
    for path in paths:
        with suppress(FileNotFoundError):  # a conversion has just ended
            is_own_folder = path.lstat().st_uid == os.geteuid() and path.is_dir() and not path.is_symlink()
            if is_own_folder and (name := _OURS.fullmatch(path.name)):
                yield _swept(path, name["entry"], bool(name["unfinished"]), unused_for, dry_run)


def _swept(path: Path, name: str, is_unfinished: bool, unused_for: float, dry_run: bool) -> Item:
    with closing(store.Entry(name)) as entry:
        if not entry.is_free():
            is_over, reason = False, "a run has locked it"
        else:
            age = time.time() - path.stat().st_mtime
            is_over, reason = _is_abandoned(path, age) if is_unfinished else _is_unused(age, unused_for)
        kind = "conversion" if is_unfinished else "image"
        item = Item.model_validate(
            {"kind": kind, "name": str(path), "status": "planned" if is_over else "kept", "reason": reason}
        )
        return removed(item, partial(_remove, path, name)) if is_over and not dry_run else item


def _is_unused(age: float, unused_for: float) -> tuple[bool, str]:
    return age > unused_for, f"it was last used {span(age)} ago"


def _is_abandoned(path: Path, age: float) -> tuple[bool, str]:
    """A free lock is no proof: on Lustre or NFS, one machine may not see another's."""
    lives = None
    with suppress(OSError, ValueError):
        lives = lease.is_alive((path / store.OWNER).read_text())
    if lives is not None:
        return not lives, "its run is alive" if lives else "its run's process has ended"
    left = lease.LIFE_SECONDS - age
    return left < 0, f"its run expired {span(-left)} ago" if left < 0 else f"its run expires in {span(left)}"


def _remove(path: Path, name: str) -> None:
    """Under another name, so that no run takes what an interrupted removal leaves for a whole image."""
    going = path.with_name(f"{name}{store.UNFINISHED}{os.urandom(4).hex()}")
    try:
        path.rename(going)
    except OSError as error:
        raise HarnessError(error.strerror or str(error)) from None
    store.remove(going)
    if going.exists():
        raise HarnessError(f"some of its files stay in {going}")
