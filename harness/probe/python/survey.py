"""One walk that finds the uv projects, uv caches and Python environments of an image."""

from __future__ import annotations

import os
import re

from .. import state
from ..filesystem import KERNEL_FOLDERS, LIVE, names_or_empty
from .distributions import conda_packages, names_in

_CACHE_BUCKET = re.compile(r"(archive|wheels|sdists|built-wheels|simple|interpreter)-v\d+$")
_SITE = re.compile(r"(.*)/lib(?:64)?/(python3[.\dt]*)/(?:site|dist)-packages$")
_STANDARD_LIBRARY = re.compile(r".*/lib(?:64)?/python3[.\dt]*$")
_NEVER = frozenset({".git", "node_modules", "__pycache__", "conda-meta"})
_SYSTEM = KERNEL_FOLDERS | {"/usr/include", "/usr/share/doc", "/usr/share/man", "/usr/share/locale"}


def survey(roots: tuple[str, ...], caches: tuple[str, ...]) -> dict[str, object]:
    """`caches` are folders known to be caches, whatever they hold."""
    found: dict[str, list[object]] = {"projects": [], "caches": [], "sites": [], "conda": [], "unreadable": []}
    pending = list(roots)
    seen = set(state.owned_paths)  # what this probe made is no part of the image
    while pending:
        folder = pending.pop()
        if folder in seen:
            continue
        seen.add(folder)
        try:
            children = dict(LIVE.children(folder))
        except OSError as error:
            if isinstance(error, PermissionError):
                found["unreadable"].append(folder)
            continue
        buckets = [name for name in children if _CACHE_BUCKET.match(name)]
        if folder in caches or (buckets and ("CACHEDIR.TAG" in children or "archive-v0" in children)):
            filled = any(names_or_empty(os.path.join(folder, name)) for name in buckets if "archive" in name)
            found["caches"].append({"path": folder, "empty": not filled})
            continue
        if "conda-meta" in children:
            found["conda"].append(folder)
        in_site = _SITE.match(folder)
        if not in_site and ("uv.lock" in children or "pyproject.toml" in children):
            found["projects"].append(
                {
                    "path": folder,
                    "has_lock": "uv.lock" in children,
                    "has_pyproject": "pyproject.toml" in children,
                }
            )
        if in_site or any(name.endswith(".dist-info") for name in children):
            names = {name: version for name, version, _ in names_in(folder)}
            found["sites"].append({"path": folder, "distributions": names, **_interpreter(in_site)})
        if not in_site:
            pending += _worth_entering(folder, children)
    return {**found}


def _worth_entering(folder: str, children: dict[str, bool]) -> list[str]:
    names = {name for name, is_folder in children.items() if is_folder} - _NEVER
    if _STANDARD_LIBRARY.match(folder):
        names &= {"site-packages", "dist-packages"}
    if "conda-meta" in children:
        names.discard("pkgs")  # conda's own cache of unpacked packages
    paths = [os.path.join(folder, name) for name in sorted(names, reverse=True)]
    return [path for path in paths if path not in _SYSTEM]


def _interpreter(site: re.Match[str] | None) -> dict[str, object]:
    if site is None:
        return {}
    prefix, name = site.groups()
    version = {"python_version": name[len("python") :].rstrip("t"), "conda": conda_packages(prefix)}
    if os.path.exists(f"{prefix}/pyvenv.cfg"):
        return {**version, "python": f"{prefix}/bin/python", "is_venv": True}  # even if it dangles: that is a finding
    # Debian's pip installs under /usr/local, and `pip --user` under a home, for an interpreter elsewhere.
    candidates = [f"{place}/bin/{name}" for place in (prefix, "/usr/local", "/usr")]
    return {**version, "python": next((path for path in candidates if os.path.exists(path)), None)}
