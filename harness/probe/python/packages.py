"""What `packages` needs beyond the list of distributions: the files that two of them claim, and their commands."""

from __future__ import annotations

import os
import re

from ..filesystem import LIVE, text_or_empty
from .distributions import NATIVE, names_in, records

_MOST_OVERLAPS = 200  # for one set of rivals
_SCRIPT_SECTION = re.compile(r"^\[(?:console|gui)_scripts\]\s*$(.*?)(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
_ENTRY = re.compile(r"^[ \t]*([^\s=]+)[ \t]*=[ \t]*([\w.]+)[ \t]*(?::[ \t]*([\w.]+))?[ \t]*\r?$", re.MULTILINE)
_IMPORT = re.compile(r"^(?:import|from) +([\w.]+)", re.MULTILINE)
_QUOTED_MODULE = re.compile(r"""['"](\w+(?:\.\w+)+)['"]""")
_MOST_BUILT_IN = 5  # a file that names more holds a choice of back ends, of which a user needs one
_NAMESPACE_STUB = 2048  # bytes: a licence and a line


def overlaps(sites: tuple[str, ...], python_too: bool = True) -> list[dict[str, object]]:
    """The code files that several distributions install, each with other bytes."""
    claims: dict[str, dict[str, tuple[str, str]]] = {}
    for site in sites:
        for name, _, metadata in names_in(site):
            for path, digest, size in records(metadata):
                if (".so" in path and NATIVE.search(path)) or (python_too and path.endswith(".py")):
                    claims.setdefault(f"{site}/{path}", {})[name] = digest, size
    by_rivals: dict[tuple[str, ...], list[str]] = {}
    for path, owners in claims.items():
        if len(set(owners.values())) > 1 and not _is_shared_namespace(path, claims):
            by_rivals.setdefault(tuple(sorted(owners)), []).append(path)
    return [
        {"path": path, "claimed_by": rivals, "written_by": _writer(path, claims[path])}
        for rivals, paths in by_rivals.items()
        for path in paths[:_MOST_OVERLAPS]
    ]


def _is_shared_namespace(path: str, claims: dict[str, dict[str, tuple[str, str]]]) -> bool:
    """A small __init__.py over a folder in which each distribution has code of its own."""
    owners, folder = claims[path], path[: -len("__init__.py")]
    if not path.endswith("/__init__.py") or any(
        size.isdigit() and int(size) > _NAMESPACE_STUB for _, size in owners.values()
    ):
        return False
    return owners.keys() <= {
        name for other, own in claims.items() if len(own) == 1 and other.startswith(folder) for name in own
    }


def _writer(path: str, owners: dict[str, tuple[str, str]]) -> str | None:
    """Whose bytes are there. The size nearly always tells, which saves hashing a gigabyte."""
    import base64
    import hashlib

    if not os.access(path, os.R_OK):
        return None
    names = [name for name, (_, size) in owners.items() if size == str(os.stat(path).st_size)]
    if len(names) > 1:
        digest = hashlib.sha256()
        for chunk in LIVE.chunks(path):
            digest.update(chunk)
        recorded = "sha256=" + base64.urlsafe_b64encode(digest.digest()).decode().rstrip("=")
        names = [name for name in names if owners[name][0] == recorded]
    return names[0] if names else None


def commands(site: str, name: str) -> list[dict[str, object]]:
    """Its entry points that need no extra, and for a script that it ships whole, what that imports first."""
    found: list[dict[str, object]] = []
    for metadata in [metadata for known, _, metadata in names_in(site) if known == name][:1]:
        declared = text_or_empty(os.path.join(metadata, "entry_points.txt"))
        for command, module, function in _ENTRY.findall("\n".join(_SCRIPT_SECTION.findall(declared))):
            found.append({"name": command, "module": module, "function": function})
        for path, _, _ in records(metadata):
            command = os.path.basename(path)
            if re.match(r"(\.\./)*bin/[^/]+$", path) and not re.search(
                rf"^\s*{re.escape(command)}\s*=", declared, re.MULTILINE
            ):
                text = text_or_empty(os.path.join(site, path))
                if re.match(r"#!(.*python|/bin/sh\n'{3}exec)", text):
                    found += [{"name": command, "module": module, "function": ""} for module in _IMPORT.findall(text)]
    return found[:200]


def plugins(site: str, name: str, module: str) -> list[str]:
    """The distribution's modules that a command's module, or one that it imports, loads by name as it runs."""
    files = {
        re.sub(r"(/__init__)?\.py$", "", path).replace("/", "."): os.path.join(site, path)
        for known, _, metadata in names_in(site)
        if known == name
        for path, _, _ in records(metadata)
        if path.endswith(".py")
    }
    found: list[str] = []
    for near in dict.fromkeys([module, *_IMPORT.findall(text_or_empty(files[module]))] if module in files else []):
        text = text_or_empty(files[near]) if near in files else ""
        named = sorted(set(_QUOTED_MODULE.findall(text)) & files.keys() - {near})
        if re.search(r"\b(__import__|import_module)\(", text) and len(named) <= _MOST_BUILT_IN:
            found += named
    return found[:200]


def strays(site: str, module: str) -> list[str]:
    """Code in a module's own folder that no RECORD lists."""
    folder = module.replace(".", "/")
    owned = {path for _, _, metadata in names_in(site) for path, _, _ in records(metadata) if path.startswith(folder)}
    paths = (
        [f"{folder}/{child}" for child, _ in LIVE.children(f"{site}/{folder}")]
        if owned and os.path.isdir(f"{site}/{folder}")
        else []
    )
    return [path for path in paths if path.endswith((".py", ".so")) and path not in owned][:20]
