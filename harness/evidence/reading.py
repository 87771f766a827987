"""Reads a report.json or a night.json."""

import json
import os
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from harness.model.errors import InputError
from harness.model.night import Night
from harness.model.report import Report
from harness.model.waits import waiting_for

_MOST_BYTES = 64 << 20
_LARGEST_NUMBER = 1e30
_FIX = "name a report that harness wrote, or its folder"


class Unreadable(InputError):
    """The file opens, but what it holds cannot be used."""

    def __init__(self, place: Path | str, cause: str, fix: str = _FIX) -> None:
        super().__init__(f"{place}: {cause}", fix)
        self.cause = cause


def open_record(path: Path) -> Report | Night:
    """A folder stands for the record in it, and a signed report for what it holds, whoever signed it."""
    if is_envelope(data := read_json(file := record_file(path))):
        from harness.evidence.signing import open_envelope

        data = open_envelope(file, data)[1]
    record = _parse_record(file, data)
    return record.model_copy(update={"started_at": started_in_utc(file, record)})


def open_report(path: Path) -> Report:
    return _only_report(record_file(path), open_record(path))


def record_file(path: Path) -> Path:
    if not os.path.isdir(path):
        return path
    return path / "night.json" if os.path.exists(path / "night.json") else path / "report.json"


def envelope_beside(file: Path) -> Path:
    return file.parent / f"{file.name.removesuffix('.json')}.dsse.json"


def is_envelope(data: Any) -> bool:
    return isinstance(data, dict) and "payload" in data


def read_json(file: Path) -> Any:
    try:
        with waiting_for(f"{file} to be read"), file.open("rb") as opened:
            raw = opened.read(_MOST_BYTES + 1)
    except OSError as error:
        raise InputError(f"{file}: cannot be read: {error.strerror}", _FIX) from None
    if len(raw) > _MOST_BYTES:
        raise Unreadable(file, f"larger than the limit of {_MOST_BYTES >> 20} MiB")
    try:  # as bytes, so that a BOM or UTF-16 is understood
        return json.loads(raw, parse_float=_bounded(float), parse_int=_bounded(int), parse_constant=_bounded(float))
    except json.JSONDecodeError as error:
        if raw.strip():
            raise Unreadable(f"{file}:{error.lineno}:{error.colno}", f"not valid JSON: {error.msg}") from None
        cause = "is empty"
    except RecursionError:
        cause = "nested too deeply to be a report"
    except UnicodeError:
        cause = "not valid UTF-8"
    except ValueError:
        cause = "holds a number that is out of range"
    raise Unreadable(file, cause)


def _bounded(kind: type[float] | type[int]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not abs(value := kind(text)) < _LARGEST_NUMBER:  # which is also true of NaN
            raise ValueError
        return value

    return number


def parse_report(file: Path, data: Any) -> Report:
    """As it was written, so that it can be compared with what was signed."""
    return _only_report(file, _parse_record(file, data))


def _only_report(file: Path, record: Report | Night) -> Report:
    if isinstance(record, Night):
        raise Unreadable(file, "the record of a nightly run, not a report", "name a folder in its jobs/")
    return record


def _parse_record(file: Path, data: Any) -> Report | Night:
    if not isinstance(data, dict) or not data.keys() & {"schema", "verdict"}:
        raise Unreadable(file, "not a report: it has no `schema` and no `verdict`")
    if (version := data.get("schema", 1)) != 1:
        cause = f"this release reads schema 1, not {json.dumps(version)[:20]}"
        raise Unreadable(file, cause, "upgrade gpu-image-harness")
    try:
        record = (Night if data.get("gate") == "nightly" else Report).model_validate(data)
        record.model_dump_json()  # a lone surrogate passes as JSON and as a str, and fails only here
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:6]))
        raise Unreadable(file, f"not a valid report: {place}: {first['msg']}") from None
    except ValueError as error:
        raise Unreadable(file, f"not a valid report: {str(error)[:200]}") from None
    return record


def started_in_utc(file: Path, record: Report | Night) -> str:
    """In a form that sorts as text. A time with no zone is taken as UTC."""
    try:
        started = datetime.fromisoformat(record.started_at)
        started = started.astimezone(UTC) if started.tzinfo else started
    except (ValueError, OverflowError):
        raise Unreadable(file, f"not a valid report: started_at: '{record.started_at[:80]}' is not a time") from None
    return f"{started:%Y-%m-%dT%H:%M:%SZ}"
