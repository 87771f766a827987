"""What is installed in a Python environment, read from its metadata without importing any of it."""

from __future__ import annotations

import os
import re

from ..filesystem import names_or_empty, text_or_empty
from . import editables

NATIVE = re.compile(r"\.so(\.\d+)*$")
_EXTENSION = re.compile(r"(\.(cpython|pypy|abi3)[^/.]*\.so|(^|/)(?!lib)[^/.]+\.so)$")
_RECORD_LIMIT = 64 << 20


def names_in(site: str) -> list[tuple[str, str, str]]:
    """The name, version and metadata folder of each distribution."""
    found = []
    for entry in names_or_empty(site):
        stem, _, kind = entry.rpartition(".")
        if kind in ("dist-info", "egg-info"):
            name, version = [*stem.split("-"), ""][:2]
            found.append((re.sub(r"[-_.]+", "-", name).lower(), version, os.path.join(site, entry)))
    return found


def conda_packages(prefix: str) -> dict[str, tuple[str, str]]:
    """The version and build string of each, also where the prefix is a venv on top of a conda environment."""
    home = re.search(r"^home *= *(.+)/bin$", text_or_empty(f"{prefix}/pyvenv.cfg"), re.MULTILINE)
    is_shared = re.search(
        r"^include-system-site-packages *= *true", text_or_empty(f"{prefix}/pyvenv.cfg"), re.MULTILINE
    )
    files = names_or_empty(f"{home[1] if home and is_shared else prefix}/conda-meta")
    stems = (file[: -len(".json")].rsplit("-", 2) for file in files if file.endswith(".json"))
    return {stem[0]: (stem[1], stem[2]) for stem in stems if len(stem) == 3}


def installed(sites: tuple[str, ...]) -> list[dict[str, object]]:
    found: dict[str, dict[str, object]] = {}
    for site in sites:
        for name, version, metadata in names_in(site):
            if name not in found:
                found[name] = {
                    "name": name,
                    "version": version,
                    "site": site,
                    **_declared(metadata),
                    **_contents(name, site, metadata, sites),
                }
    return list(found.values())


def listed_paths(site: str, metadata: str) -> list[str]:
    """A distribution's files, relative to its site."""
    listing = text_or_empty(os.path.join(metadata, "RECORD"), _RECORD_LIMIT)
    return [line.rsplit(",", 2)[0].strip('"') for line in listing.splitlines()] or _paths_by_top_level(site, metadata)


def records(metadata: str) -> list[list[str]]:
    """The path, hash and size of each file in a RECORD."""
    lines = text_or_empty(os.path.join(metadata, "RECORD"), _RECORD_LIMIT).splitlines()
    return [[*line.rsplit(",", 2), "", ""][:3] for line in lines]


def _declared(metadata: str) -> dict[str, object]:
    def text(name: str) -> str:
        return text_or_empty(os.path.join(metadata, name), 1 << 20)

    headers = (text("METADATA") or text("PKG-INFO")).replace("\r\n", "\n").partition("\n\n")[0]
    version = re.search(r"^Version: *(\S{1,200})", headers, re.MULTILINE)
    return {
        **({"version": version[1]} if version else {}),
        "requires": re.findall(r"^Requires-Dist: *(.{1,1000})", headers, re.MULTILINE)[:5000],
        "installer": text("INSTALLER").strip()[:50],
        "direct_url": text("direct_url.json")[:4096],
    }


def _contents(name: str, site: str, metadata: str, sites: tuple[str, ...]) -> dict[str, object]:
    record = os.path.join(metadata, "RECORD")
    paths = listed_paths(site, metadata)
    native = [path for path in paths if ".so" in path and NATIVE.search(path)]
    # A .pth file can put a folder within the site on the path, and a module's name then starts there.
    within = sorted((other[len(site) + 1 :] + "/" for other in sites if other.startswith(site + "/")), reverse=True)

    def seen(path: str) -> str:
        return next((path[len(folder) :] for folder in within if path.startswith(folder)), path)

    source = editables.source_of(name, site, metadata, paths)
    code = [seen(path) for path in paths if path.endswith(".py") and path not in source.hooks] + source.files
    packages = {os.path.dirname(path) for path in code if path.endswith("/__init__.py")}
    extensions = {seen(path): os.path.join(site, path) for path in native if _EXTENSION.search(path)}

    def roots(files: list[str]) -> list[str]:
        return sorted({root for root in (_root(path, packages) for path in files) if root})[:100]

    loose = {
        _root(path, packages): real for path, real in extensions.items() if _root(path, packages) == _root(path, set())
    }
    return {
        "unreadable": None if _readable_or_absent(record) else record,
        "native": [os.path.realpath(os.path.join(site, path)) for path in native],
        "modules": roots([*code, *extensions]),
        "packages": roots([path for path in code if path.endswith("/__init__.py")]),
        "extension_modules": roots(list(extensions)),
        "extension_files": {root: real for root, real in loose.items() if root},
        "library_modules": roots([seen(path) for path in native if os.path.dirname(seen(path)) in packages]),
        "lost_source": source.lost,
        "lost_pth": [p for p in paths if p.endswith(".pth") and "/" not in p and not os.path.exists(f"{site}/{p}")],
    }


def _readable_or_absent(path: str) -> bool:
    return os.access(path, os.R_OK) or (
        not os.path.lexists(path)
        and (os.access(os.path.dirname(path), os.X_OK) or os.path.isfile(os.path.dirname(path)))
    )


def _paths_by_top_level(site: str, metadata: str) -> list[str]:
    """For eggs, and for Debian's and conda's packages that have no RECORD."""
    paths = []
    for top in text_or_empty(os.path.join(metadata, "top_level.txt")).split():
        if top.isidentifier():
            paths += [name for name in names_or_empty(site) if name.startswith(top + ".")]
            for folder, _, names in os.walk(os.path.join(site, top)):
                paths += [os.path.relpath(os.path.join(folder, name), site) for name in names]
    return paths


def _root(path: str, packages: set[str]) -> str | None:
    """The outermost thing on this path that has code of its own: namespaces load nothing."""
    parts = path.split("/")
    depth = next((n for n in range(1, len(parts)) if "/".join(parts[:n]) in packages), len(parts))
    names = parts[:depth] if depth < len(parts) else [*parts[:-1], parts[-1].partition(".")[0]]
    return ".".join(names) if all(name.isidentifier() for name in names) else None
