"""What the layers say of an image's files, and Apptainer hides: there every file belongs to the caller."""

import posixpath
import stat
from collections.abc import Iterable, Iterator, Sequence

from harness.model.errors import HarnessError
from harness.model.report import Record

_SAMPLE = 200
_DEEPEST_LISTED = 3  # as deep as a home folder usually is


class Inventory(Record):
    unknown_since: str | None = None
    owners: dict[str, tuple[int, int]] = {}  # only of a path whose folder has another owner
    devices: dict[str, int] = {}  # their modes; a conversion makes them empty files
    users: tuple[tuple[str, int], ...] = ()
    groups: tuple[tuple[str, int], ...] = ()
    filled: frozenset[str] = frozenset()  # folders near the top that hold something
    sample: tuple[str, ...] = ()  # files from all over the image

    def may_have_files_in(self, folder: str) -> bool:
        if self.unknown_since:
            return True
        return "/".join(folder.split("/")[: _DEEPEST_LISTED + 1]) in self.filled


def take(layers: Iterable[Iterator[bytes]] | None) -> Inventory:
    from harness.targets.layer_files import LayerFilesystem

    if layers is None:
        return Inventory(unknown_since="a .sif has no layers to read them from")
    files = LayerFilesystem(keeps=lambda path: posixpath.basename(path) in ("passwd", "group"))
    try:
        for number, chunks in enumerate(layers, 1):
            files.add(chunks, str(number))
        users, groups = files.accounts("user"), files.accounts("group")
    except (HarnessError, OSError) as error:
        return Inventory(unknown_since=f"its layers were not read: {error}")
    finally:
        files.close()
    statuses = dict(files.walk())
    owners = {path: (status.st_uid, status.st_gid) for path, status in statuses.items()}
    ours = {path: status.st_mode for path, status in statuses.items() if not path.startswith("/dev/")}
    plain = [path for path, mode in ours.items() if stat.S_ISREG(mode)]
    return Inventory(
        owners={
            _text(path): owner
            for path, owner in owners.items()
            if path == "/" or owners[posixpath.dirname(path)] != owner
        },
        devices={_text(path): mode for path, mode in ours.items() if stat.S_ISCHR(mode) or stat.S_ISBLK(mode)},
        users=tuple(users),
        groups=tuple(groups),
        filled=frozenset(_text(posixpath.dirname(path)) for path in owners if path.count("/") <= _DEEPEST_LISTED + 1),
        sample=spread(plain),
    )


def spread(paths: Sequence[str]) -> tuple[str, ...]:
    return tuple(path for path in paths[:: len(paths) // _SAMPLE + 1] if path.isascii())


def _text(path: str) -> str:
    """JSON holds no name that is not UTF-8. The probe looks paths up in the same form."""
    return path.encode(errors="replace").decode()
