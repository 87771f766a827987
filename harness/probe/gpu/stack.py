"""What an environment's metadata says of its GPU builds, and which driver libraries lie on the loader's path."""

from __future__ import annotations

import os

from ..files import globs, mounts
from ..filesystem import LIVE, text_or_empty
from ..python.distributions import conda_packages, names_in
from ..python.packages import overlaps

_MOST = 200


def wheels(sites: tuple[str, ...], files: tuple[str, ...], prefix: str, with_overlaps: bool) -> dict[str, object]:
    """Each distribution and conda package, the start of each of `files`, and native files that two wheels claim."""
    versions: dict[str, str] = {}
    texts: dict[str, str] = {}
    for site in sites:
        for name, version, _ in names_in(site):
            versions.setdefault(name, version)
        for path in files:
            texts[path] = texts.get(path) or text_or_empty(os.path.join(site, path), 4096)
    return {
        "versions": versions,
        "texts": texts,
        "overlaps": overlaps(sites, python_too=False) if with_overlaps else (),
        "conda": conda_packages(prefix),
    }


def libraries(folders: tuple[str, ...], names: tuple[str, ...]) -> list[dict[str, object]]:
    """In the order of `folders`, the files that match `names` and that this user's loader could open."""
    table = mounts.current()
    found = []
    for pattern in (os.path.join(folder, name) for folder in folders for name in names):
        for path in globs.expand(LIVE, pattern, ignore_denied=True)[:_MOST]:
            if os.path.isfile(path) and os.access(path, os.R_OK):
                real = os.path.realpath(path)
                mount = mounts.covering(real, table)
                is_mounted = mount is not None and mount.point != "/"
                found.append({"path": path, "real": real, "size": os.stat(real).st_size, "is_mounted": is_mounted})
    return found
