"""Where an environment's native files are, and what its Python code says about loading them."""

from __future__ import annotations

import os
import re

from ..files import globs
from ..filesystem import KERNEL_FOLDERS, LIVE, head
from ..python.distributions import NATIVE, listed_paths, names_in

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

_STANDARD_LIBRARY = re.compile(r".*/lib(64)?/python3[.\dt]*(\.zip|/lib-dynload)?$")
_OPENERS = (b"CDLL", b"cdll", b"PyDLL", b"dlopen", b"LoadLibrary", b"load_lib", b"load_nvidia_dynamic_lib")
_IMPORT = re.compile(rb"^[ \t]*(?:from[ \t]+(\w+)[\w.]*[ \t]+import|import[ \t]+([\w., \t]+))", re.MULTILINE)
_ROCM_PRELOAD = re.compile(rb"\b(initialize_process|preload_libraries)\(")
_QUOTED = re.compile(rb"""["']([\w-]{3,40})["']""")
_LONGEST_SOURCE = 1 << 20


def inventory(sites: tuple[str, ...]) -> dict[str, object]:
    """Paths are relative to the site, and links are not followed. A file in no RECORD goes by its top folder."""
    packages: list[dict[str, object]] = []
    unreadable: list[str] = []
    for site in {os.path.realpath(site): None for site in sites if not _STANDARD_LIBRARY.match(site)}:
        owned: set[str] = set()
        distributions = names_in(site)
        for name, _, metadata in distributions:
            paths = listed_paths(site, metadata)
            files = [os.path.normpath(path) for path in paths if ".so" in path and NATIVE.search(path)]
            tops = {path.partition("/")[0] for path in paths if path.endswith(".py")} - {"", ".."}
            packages.append({"name": name, "site": site, "tops": sorted(tops), "files": files})
            owned.update(files)
        loose: dict[str, list[str]] = {}
        # A project's own folder may hold anything, so only what can be imported from it counts.
        for path in _walk(site, unreadable, importable_only=not site.endswith("-packages")):
            relative = path[len(site) :].lstrip("/")
            if ".so" in path and NATIVE.search(path) and relative not in owned:
                loose.setdefault(re.split("[/.]", relative.lstrip("."))[0], []).append(relative)
        packages += [{"name": top, "site": site, "tops": [top], "files": files} for top, files in loose.items()]
    return {"packages": packages, "unreadable": unreadable}


def matching(pattern: str) -> list[str]:
    """A path that is written in full is always listed. Of a glob or a folder, only libraries and programs are."""
    found = []
    for match in globs.expand(LIVE, pattern):
        if os.path.isdir(match):
            denied: list[str] = []
            found += [path for path in _walk(match, denied) if NATIVE.search(path)]
            if denied:
                raise PermissionError(13, "Permission denied", denied[0])
        elif match == pattern or NATIVE.search(match) or (os.path.isfile(match) and head(LIVE, match, 4) == b"\x7fELF"):
            found.append(match)
    return found


def habits(site: str, tops: tuple[str, ...], words: tuple[str, ...]) -> dict[str, object]:
    """Of the files that open libraries: which `words` they have. Of those and each __init__: what they import."""
    opens = False
    named: set[str] = set()
    imports: set[str] = set()
    rocm: set[str] = set()  # the short names that it may give to rocm_sdk
    for top in tops:
        start = os.path.join(site, top)
        for path in _walk(start, []) if os.path.isdir(start) else [start]:
            try:
                source = head(LIVE, path, _LONGEST_SOURCE) if path.endswith(".py") else b""
            except OSError:
                continue  # what cannot be read cannot be imported either
            is_opener = any(opener in source for opener in _OPENERS)
            if b"rocm_sdk" in source and _ROCM_PRELOAD.search(source):
                rocm.update(word.decode() for word in _QUOTED.findall(source))
            if is_opener:
                opens = True
                named.update(word for word in words if word.encode() in source)
            if is_opener or path.endswith("/__init__.py"):
                for parent, names in _IMPORT.findall(source):
                    imports.update(re.findall(r"(?:^|,)\s*(\w+)", (parent or names).decode()))
    return {
        "opens_libraries": opens,
        "names": sorted(named),
        "imports": sorted(imports)[:5000],
        "of_rocm_sdk": sorted(rocm)[:5000],
    }


def _walk(top: str, unreadable: list[str], importable_only: bool = False) -> Iterator[str]:
    folders = [top]
    for folder in folders:
        try:
            children = LIVE.children(folder)
        except PermissionError:
            unreadable.append(folder)
            continue
        except (FileNotFoundError, NotADirectoryError):
            continue
        for name, is_folder in children:
            path = f"{folder.rstrip('/')}/{name}"
            if not is_folder:
                yield path
            elif name == "__pycache__" or name.endswith(".dist-info") or path in KERNEL_FOLDERS:
                continue
            elif not importable_only or os.path.exists(f"{path}/__init__.py"):
                folders.append(path)
