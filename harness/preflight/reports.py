"""Finds the reports under a folder, and whatever may be a report but cannot be read."""

import base64
import json
import os
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness.model.errors import InputError
from harness.model.report import Report

Named = tuple[str, Report]
_LARGEST = 64 << 20
_PLAIN, _SIGNED = "report.json", "report.dsse.json"
_PREDICATE = "urn:gpu-image-harness:report:"


class _Unreadable(Exception):
    pass


def read_reports(folder: Path) -> tuple[list[Named], list[str]]:
    """The reports, and the name of each file that cannot be read, with the cause."""
    reports: dict[str, Report] = {}
    unread, inside = [], Path(os.path.realpath(folder))
    for path in _entries(folder):
        name = str(path.relative_to(folder))
        try:
            if report := _read(path, inside):
                reports[name] = report
                if reports.get(f"{name.removesuffix('.json')}.dsse.json", report) != report:
                    raise _Unreadable("it is not the report that was signed")
        except _Unreadable as cause:
            unread.append(f"{name} ({cause})")
        except OSError as error:
            _refuse(error)
    return list(reversed(reports.items())), unread


def _entries(folder: Path) -> Iterator[Path]:
    """Sorted, so an envelope comes before its report."""
    for parent, folders, files in os.walk(folder, onerror=_refuse):
        paths = (Path(parent, name) for name in sorted([*folders, *files]))
        yield from (path for path in paths if path.suffix == ".json" or path.is_symlink())


def _refuse(error: OSError) -> None:
    """What cannot be opened may be the report that rejects an image."""
    raise InputError(f"--qualified: {error.filename} cannot be read: {error.strerror}") from None


def _read(path: Path, inside: Path) -> Report | None:
    """None for what is plainly something else."""
    is_ours = path.name in (_PLAIN, _SIGNED)
    if not path.exists():
        raise _Unreadable("a link to nothing")
    if path.suffix != ".json" and not path.is_dir():
        return None
    if not Path(os.path.realpath(path)).is_relative_to(inside):
        raise _Unreadable("a link that leads outside")
    if path.is_dir() and not is_ours:
        return None
    if not path.is_file():
        raise _Unreadable("not a file")
    with path.open("rb") as file:
        raw = file.read(_LARGEST + 1)
    try:
        data = _unwrapped(raw)
    except _Unreadable:
        if is_ours or _begins_like_a_report(raw):
            raise
        return None
    keys = data if isinstance(data, dict) else {}
    return _report(data) if is_ours or keys.get("gate") == "qualify" or {"verdict", "subject"} <= set(keys) else None


def _unwrapped(raw: bytes) -> Any:
    if len(raw) > _LARGEST:
        raise _Unreadable(f"larger than {_LARGEST >> 20} MiB")
    try:
        data = json.loads(raw)  # as bytes, so that a BOM or UTF-16 is understood
    except json.JSONDecodeError as error:
        raise _Unreadable(f"not JSON at line {error.lineno}" if raw.strip() else "empty") from None
    except (ValueError, RecursionError):
        raise _Unreadable("not JSON") from None
    if not (isinstance(data, dict) and "payload" in data):
        return data
    try:
        statement = json.loads(base64.b64decode(data["payload"], b"-_"))
        return statement["predicate"] if str(statement.get("predicateType")).startswith(_PREDICATE) else None
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise _Unreadable("a damaged envelope") from None


def _begins_like_a_report(raw: bytes) -> bool:
    head = raw[:4096].replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    return b'"verdict"' in head or b'"payload"' in head or (len(head) < 100 and head[:1] in (b"", b"{"))


def _report(data: Any) -> Report:
    if isinstance(data, dict) and data.get("schema", 1) != 1:
        raise _Unreadable(f"schema {str(data['schema'])[:20]}, and this release reads 1")
    try:
        datetime.fromisoformat((report := Report.model_validate(data)).started_at)
    except ValidationError as error:
        first = error.errors()[0]
        raise _Unreadable(f"{'.'.join(map(str, first['loc'][:6])) or 'not a report'}: {first['msg']}") from None
    except ValueError:
        raise _Unreadable("started_at is not a time") from None
    return report
