"""Facts about a whole folder, as counts and samples, so that the answer stays small for any tree."""

from __future__ import annotations

import posixpath
import stat

from ..filesystem import KERNEL_FOLDERS, LIVE, Filesystem, if_present
from . import globs
from .paths import type_of

_SAMPLE = 20


class Tally:
    def __init__(self) -> None:
        self.count = 0
        self.sample: dict[str, int] = {}

    def add(self, label: str) -> None:
        self.count += 1
        if label in self.sample or len(self.sample) < _SAMPLE:
            self.sample[label] = self.sample.get(label, 0) + 1


def summarise(
    path: str,
    only: tuple[str, ...] | None,
    forbid: tuple[str, ...],
    uid: int | None,
    gid: int | None,
    fs: Filesystem = LIVE,
) -> dict[str, object] | None:
    top = if_present(fs, path, follow=True)
    if top is None:
        return None
    listed = set(only or ())
    listed_folders = {name[:index] for name in listed for index, letter in enumerate(name) if letter == "/"}
    missing = set(listed)
    unexpected, forbidden, owners, groups = Tally(), Tally(), Tally(), Tally()
    files = size = 0
    # Each item: a folder's path below the top, its entries, the outermost folder that `only` does not know,
    # and whether it is inside a forbidden one. The top itself comes first, as an entry with no name.
    pending = [("", iter([("", top)]), "", False)]
    while pending:
        prefix, entries, stray, inside_banned = pending[-1]
        for name, status in entries:
            relative, banned = prefix + name, inside_banned
            is_folder = stat.S_ISDIR(status.st_mode)
            if uid is not None and status.st_uid != uid:
                owners.add(f"{relative or '.'} ({fs.user_name(status.st_uid) or status.st_uid})")
            if gid is not None and status.st_gid != gid:
                groups.add(f"{relative or '.'} ({fs.group_name(status.st_gid) or status.st_gid})")
            if forbid and relative and not banned and any(globs.matches(relative, pattern) for pattern in forbid):
                banned = True
                forbidden.add(relative + "/" * is_folder)
            if not is_folder:
                files += 1
                size += status.st_size
                if only is not None:
                    missing.discard(relative)
                    if relative not in listed:
                        unexpected.add(stray or relative)
                continue
            full = posixpath.join(path, relative) if relative else path
            if not relative or full not in KERNEL_FOLDERS:
                below = relative + "/" if relative else ""
                outermost = stray or (below if relative not in listed_folders else "")
                pending.append((below, iter(fs.statuses(full)), outermost, banned))
                break
        else:
            pending.pop()
    return {
        "type": type_of(top),
        "files": files,
        "size": size,
        "missing": sorted(missing),
        "unexpected": vars(unexpected),
        "forbidden": vars(forbidden),
        "wrong_owner": vars(owners),
        "wrong_group": vars(groups),
    }
