"""Holds a venv's files against the RECORD of each wheel."""

from __future__ import annotations

import binascii
import posixpath
import re
import stat

from ..files import globs
from ..filesystem import LIVE, head, if_present
from . import file_list

_RECORD = re.compile(r"(lib(?:64)?/[^/]+/site-packages)/([^/]+)-([^/-]+)\.dist-info/RECORD")
_ALGORITHMS = ("sha256", "sha384", "sha512", "sha224", "sha1", "md5", "blake2b", "blake2s")
_LIMIT = 64 << 20
_SAMPLE = 5


def parse(text: str) -> list[tuple[str, str, int | None]]:
    """Each line's path, hash and size. A minimal Python has no `csv`."""
    rows = []
    for line in text.split("\n"):
        fields = line.rstrip("\r").rsplit(",", 2)
        if len(fields) == 3:
            path, digest, size = fields
            if path[:1] == '"':
                path = path[1:-1].replace('""', '"')
            rows.append((path, digest, int(size) if size.isdecimal() and len(size) < 20 else None))
    return rows


def wheels(files: dict[str, file_list.File]) -> list[tuple[str, str, str, str]]:
    """The name and version of each installed wheel, its site folder and its RECORD."""
    matches = (_RECORD.fullmatch(path) for path in sorted(path for path in files if path.endswith("/RECORD")))
    return [(re.sub(r"[-_.]+", "-", m.group(2)).lower(), m.group(3), m.group(1), m.group()) for m in matches if m]


def verify(venv: str, files: dict[str, file_list.File], hashes: bool, exclude: tuple[str, ...]) -> dict[str, object]:
    claims: dict[str, list[tuple[str, str, str, int | None]]] = {}
    damage: dict[str, list[dict[str, object]]] = {}
    for name, _, site, record in wheels(files):
        text = head(LIVE, f"{venv}/{record}", _LIMIT).decode("utf-8", "surrogateescape")
        if ".dist-info/METADATA" not in text:
            path = record[len(site) + 1 :]
            if not any(globs.matches(path, glob) for glob in exclude):
                damage[name] = [{"path": path, "fault": "incomplete"}]
        for path, digest, size in parse(text):
            # Bytecode is rewritten by whoever compiles next.
            if path.endswith((".pyc", "/")) or (exclude and any(globs.matches(path, glob) for glob in exclude)):
                continue
            is_plain = "./" not in path and "//" not in path and path[:1] != "/"
            place = f"{site}/{path}" if is_plain else posixpath.normpath(posixpath.join(site, path))
            claims.setdefault(place, []).append((name, path, digest, size))
    contested: dict[str, None] = {}
    for place, claimants in claims.items():
        # The file list may take one wheel's file for another's of the same name, so those are looked up again.
        file = files.get(place) if len(claimants) == 1 else None
        name, path, digest, size = claimants[0]
        if not hashes and file and file.content and file.content.st_size == size:
            continue
        fault = _fault(venv, place, file, digest, size, hashes)
        # Wheels may ship the same path, and the last one installed wins: the file must be one of theirs.
        if fault and all(_fault(venv, place, file, claim[2], claim[3], hashes) for claim in claimants[1:]):
            damage.setdefault(name, []).append({"path": path, "recorded": size, **fault})
        elif len(claimants) > 1 and len({claim[2] for claim in claimants}) > 1:
            contested[" and ".join(sorted({claim[0] for claim in claimants}))] = None
    return {
        "files": len(claims),
        "damaged": [{"name": name, "count": len(found), "sample": found[:_SAMPLE]} for name, found in damage.items()],
        "contested": [pair for pair in contested if " and " in pair][:_SAMPLE],
    }


def _fault(
    venv: str, place: str, file: file_list.File | None, digest: str, size: int | None, hashes: bool
) -> dict[str, object] | None:
    status = file.content if file else None
    if file is None and not place.startswith(("/", "../")):  # also a folder, or a path through lib64
        status = if_present(LIVE, f"{venv}/{place}", follow=True)
    if status is None or (digest and not stat.S_ISREG(status.st_mode)):
        return {"fault": "missing"}
    if size is not None and status.st_size != size and stat.S_ISREG(status.st_mode):
        return {"fault": "size", "size": status.st_size}
    if hashes and digest and not _matches(f"{venv}/{place}", digest):
        return {"fault": "hash"}
    return None


def _matches(path: str, digest: str) -> bool:
    import hashlib

    algorithm, _, recorded = digest.partition("=")
    if algorithm not in _ALGORITHMS:
        return True  # an entry need not have a hash
    found = hashlib.new(algorithm)
    for chunk in LIVE.chunks(path):
        found.update(chunk)
    # The standard is unpadded, URL-safe base64; some build tools write another base64, or hex.
    plain = binascii.b2a_base64(found.digest(), newline=False).decode().rstrip("=")
    return recorded.rstrip("=").replace("-", "+").replace("_", "/") in (plain, found.hexdigest())
