"""Opens a report.json or a night.json that someone names."""

import json
from collections.abc import Callable
from datetime import UTC, datetime
from pathlib import Path

from pydantic import ValidationError

from harness.model.errors import InputError
from harness.model.night import Night
from harness.model.report import Report
from harness.model.waits import waiting_for

_MOST_BYTES = 256 << 20
_LARGEST_NUMBER = 1e30
_FIX = "name a report.json or a night.json, or its folder"


def open_record(path: Path) -> Report | Night:
    """A folder stands for the record in it."""
    path = _file(path)
    try:
        with waiting_for(f"{path} to be read"), path.open("rb") as file:
            content = file.read(_MOST_BYTES + 1)
        if len(content) > _MOST_BYTES:
            raise InputError(f"{path}: larger than the limit of {_MOST_BYTES >> 20} MiB", _FIX)
        data = json.loads(content, parse_float=_bounded(float), parse_int=_bounded(int), parse_constant=_bounded(float))
    except OSError as error:
        raise InputError(f"{path}: cannot be read: {error.strerror}", _FIX) from None
    except UnicodeDecodeError:
        raise InputError(f"{path}: not JSON: it is not UTF-8 text", _FIX) from None
    except json.JSONDecodeError as error:
        raise InputError(f"{path}:{error.lineno}:{error.colno}: not JSON: {error.msg}", _FIX) from None
    except (RecursionError, ValueError):
        raise InputError(f"{path}: not a report: it is nested too deeply, or a number is out of range", _FIX) from None
    if not isinstance(data, dict) or "schema" not in data:
        raise InputError(f"{path}: not a report: it has no `schema`", _FIX)
    if data["schema"] != 1:
        message = f"{path}: this release reads schema 1, not {json.dumps(data['schema'])[:20]}"
        raise InputError(message, "upgrade gpu-image-harness")
    try:
        record = (Night if data.get("gate") == "nightly" else Report).model_validate(data)
        record.model_dump_json()  # a lone surrogate passes as JSON and as a str, and fails only here
        started = datetime.fromisoformat(record.started_at)
        started = started.astimezone(UTC) if started.tzinfo else started
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}: not a report: {'.'.join(map(str, first['loc']))}: {first['msg']}", _FIX) from None
    except (ValueError, OverflowError) as error:
        raise InputError(f"{path}: not a report: {str(error)[:200]}", _FIX) from None
    return record.model_copy(update={"started_at": f"{started:%Y-%m-%dT%H:%M:%SZ}"})  # history orders it as text


def _bounded(kind: type[float] | type[int]) -> Callable[[str], float]:
    def number(text: str) -> float:
        if not abs(value := kind(text)) < _LARGEST_NUMBER:  # which is also true of NaN
            raise ValueError
        return value

    return number


def open_report(path: Path) -> Report:
    if isinstance(record := open_record(path), Night):
        raise InputError(f"{_file(path)} is the record of a night, not a report", "name a folder in its jobs/")
    return record


def reports_of(night: Night, path: Path) -> dict[str, Report]:
    """By job, for the night that `path` names."""
    return {job.name: open_report(_file(path).parent / job.folder) for job in night.jobs if job.finished and job.folder}


def _file(path: Path) -> Path:
    if not path.is_dir():
        return path
    return path / "night.json" if (path / "night.json").exists() else path / "report.json"
