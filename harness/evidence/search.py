"""Finds the reports under a folder, and whatever may be a report but cannot be read."""

import base64
import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from harness.evidence.reading import Unreadable, envelope_beside, is_envelope, parse_report, read_json, started_in_utc
from harness.model.errors import InputError
from harness.model.report import Report

_OUR_NAMES = ("report.json", "report.dsse.json")
_OUR_PREDICATES = "urn:gpu-image-harness:report:"
_OTHER = object()  # the content of a file that is plainly no report


def find_reports(folder: Path) -> tuple[dict[str, Report], list[str]]:
    """The reports by their names in the folder, and the name of each file that cannot be read, with the cause."""
    contents: dict[Path, Any] = {}
    reports, unread, root = {}, [], Path(os.path.realpath(folder))
    for path in _entries(folder):
        name = str(path.relative_to(folder))
        try:
            if not _may_be_a_report(path, root) or (content := _content(path)) is _OTHER:
                continue
            report, contents[path] = parse_report(path, content), content
            reports[name] = report.model_copy(update={"started_at": started_in_utc(path, report)})
            if contents.get(envelope_beside(path), content) != content:
                raise Unreadable(path, "it is not the report that was signed")
        except Unreadable as error:
            unread.append(f"{name} ({error.cause})")
        except OSError as error:
            _refuse(error)
    return reports, unread


def _entries(folder: Path) -> Iterator[Path]:
    """Sorted, so an envelope comes before its report."""
    for parent, folders, files in os.walk(folder, onerror=_refuse):
        paths = (Path(parent, name) for name in sorted([*folders, *files]))
        yield from (path for path in paths if path.suffix == ".json" or path.is_symlink())


def _refuse(error: OSError) -> None:
    """What cannot be opened may be the report that rejects an image."""
    raise InputError(f"{error.filename}: cannot be read: {error.strerror}") from None


def _may_be_a_report(path: Path, root: Path) -> bool:
    if not path.exists():
        raise Unreadable(path, "a link to nothing")
    if path.suffix != ".json" and not path.is_dir():
        return False
    if not Path(os.path.realpath(path)).is_relative_to(root):
        raise Unreadable(path, "a link that leads outside")
    if path.is_dir() and path.name not in _OUR_NAMES:
        return False
    if not path.is_file():
        raise Unreadable(path, "not a file")
    return True


def _content(path: Path) -> Any:
    """The report's JSON, out of its envelope if it has one."""
    has_our_name = path.name in _OUR_NAMES
    try:
        data = read_json(path)
    except Unreadable:
        if has_our_name or _begins_like_a_report(path):
            raise
        return _OTHER
    if not has_our_name and _is_something_else(data):
        return _OTHER
    if not is_envelope(data):
        return data
    from harness.evidence.signing import open_envelope

    return open_envelope(path, data)[1]


def _begins_like_a_report(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(4096).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    return b'"verdict"' in head or b'"payload"' in head or (len(head) < 100 and head[:1] in (b"", b"{"))


def _is_something_else(data: Any) -> bool:
    if not is_envelope(data):
        return not (isinstance(data, dict) and (data.get("gate") == "qualify" or {"verdict", "subject"} <= data.keys()))
    try:
        statement = json.loads(base64.b64decode(data["payload"], b"-_"))
        return not str(statement.get("predicateType")).startswith(_OUR_PREDICATES)
    except (ValueError, TypeError, AttributeError, RecursionError):
        return False
