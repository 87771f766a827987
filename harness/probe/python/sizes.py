"""Each package's size, as its installer recorded it: to ask the filesystem for each file would take seconds."""

from __future__ import annotations

import re

from ..filesystem import names_or_empty, text_or_empty
from .distributions import conda_packages, names_in

_LIMIT = 64 << 20
_RECORDED = re.compile(r",(\d{1,15})\r?$", re.MULTILINE)
_CONDA_FILE = re.compile(r"\{[^{}]*\}")
_CONDA_SIZE = re.compile(r'"size_in_bytes": *(\d{1,15})')


def packages(sites: tuple[str, ...], prefixes: tuple[str, ...], caches: tuple[str, ...]) -> list[dict[str, object]]:
    """`prefixes` are conda's, and `caches` uv's."""
    found = []
    for site in sites:
        for name, version, metadata in names_in(site):
            is_condas = text_or_empty(f"{metadata}/INSTALLER").strip() == "conda"  # and counted there
            found.append(_package(name, version, "python", site, 0 if is_condas else _recorded(metadata)))
    for prefix in prefixes:
        for name, (version, build) in conda_packages(prefix).items():
            files = _CONDA_FILE.findall(text_or_empty(f"{prefix}/conda-meta/{name}-{version}-{build}.json", _LIMIT))
            # A link is listed with the size of what it leads to.
            sizes = _CONDA_SIZE.findall("".join(file for file in files if '"softlink"' not in file))
            found.append(_package(name, version, "conda", prefix, sum(map(int, sizes))))
    for cache in caches:
        for bucket in (f"{cache}/{name}" for name in names_or_empty(cache) if name.startswith("archive-v")):
            for wheel in names_or_empty(bucket):
                for name, version, metadata in names_in(f"{bucket}/{wheel}"):
                    found.append(_package(name, version, "uv-cache", cache, _recorded(metadata)))
    return found


def _package(name: str, version: str, manager: str, place: str, size: int) -> dict[str, object]:
    return {"name": name, "version": version, "manager": manager, "place": place, "size": size or None}


def _recorded(metadata: str) -> int:
    return sum(map(int, _RECORDED.findall(text_or_empty(f"{metadata}/RECORD", _LIMIT))))
