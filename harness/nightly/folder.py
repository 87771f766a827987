"""The --out folder of `nightly`: the current run at its top, and earlier ones beneath."""

import fcntl
import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.evidence.reading import open_record, open_report
from harness.model.errors import HarnessError, InputError, OutOfDisk, says_disk_is_full
from harness.model.night import Night
from harness.model.report import Report
from harness.nightly import summary
from harness.report.files import is_in_use
from harness.report.html import render_night

NIGHT_ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{4}")
_RECORD, _JOBS, _EARLIER = "night.json", "jobs", "earlier"
_OURS = (_JOBS, "index.html", "summary.md", _RECORD)  # the record moves last, so a move that was cut short goes on
_CHOOSE = "choose another --out"


class NightFolder:
    def __init__(self, path: Path, say: Callable[[str], None]) -> None:
        self.path = path
        with self.writing():
            path.mkdir(parents=True, exist_ok=True)
            self._held = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
            if is_in_use(self._held):
                raise HarnessError(f"another run is at work in {path}", f"wait for it, or {_CHOOSE}")
            # Each job's process holds this one too, and may outlive a nightly run that was killed.
            self.jobs_lock = os.open(path / ".jobs.lock", os.O_RDWR | os.O_CREAT, 0o666)
            if is_in_use(self.jobs_lock):
                say("waiting for the jobs of a killed nightly run to clean up")
                fcntl.flock(self.jobs_lock, fcntl.LOCK_EX)

    def last_night(self) -> Night | None:
        if not (self.path / _RECORD).exists():
            if foreign := [name for name in _OURS if (self.path / name).exists()]:
                raise InputError(f"{self.path / foreign[0]} is in the way, and belongs to no nightly run", _CHOOSE)
            return None
        try:
            record = open_record(self.path / _RECORD)
        except InputError as error:
            raise InputError(error.message, f"move {self.path} away, or {_CHOOSE}") from None
        if not isinstance(record, Night) or not NIGHT_ID.fullmatch(record.id):
            raise InputError(f"{self.path / _RECORD} is not the record of a nightly run", _CHOOSE)
        return record

    def archive(self, night: Night, keep: int) -> None:
        earlier = self.path / _EARLIER
        with self.writing():
            (earlier / night.id).mkdir(parents=True, exist_ok=True)
            for name in _OURS:
                if name == _JOBS and (self.path / name).exists():
                    shutil.rmtree(earlier / night.id / name, ignore_errors=True)
                with suppress(FileNotFoundError):
                    (self.path / name).replace(earlier / night.id / name)
            nights = [path for path in earlier.iterdir() if NIGHT_ID.fullmatch(path.name) and not path.is_symlink()]
            for path in sorted(nights, reverse=True)[keep:]:
                shutil.rmtree(path, ignore_errors=True)

    def relative(self, job: str) -> str:
        return f"{_JOBS}/{job}"

    def emptied(self, job: str) -> Path:
        path = self.path / self.relative(job)
        with self.writing():
            with suppress(FileNotFoundError):
                shutil.rmtree(path)
            path.mkdir(parents=True)
        return path

    def report(self, job: str) -> Report | None:
        try:
            return open_report(self.path / self.relative(job) / "report.json")
        except InputError:
            return None

    def read_log(self, job: str, log: str) -> str:
        with suppress(OSError):
            return (self.path / self.relative(job) / log).read_text(errors="replace")
        return ""

    def write(self, night: Night, reports: Mapping[str, Report]) -> None:
        self._replace(_RECORD, night.model_dump_json(indent=1, by_alias=True) + "\n")
        self._replace("summary.md", summary.render(night))
        self._replace("index.html", render_night(night, reports, self.path))

    def _replace(self, name: str, content: str) -> None:
        partial = self.path / f".{name}.partial"
        with self.writing():
            with partial.open("w", encoding="utf-8") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())  # a runner that loses power must find a record to resume
            partial.replace(self.path / name)

    def close(self) -> None:
        os.close(self.jobs_lock)
        os.close(self._held)

    @contextmanager
    def writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            if says_disk_is_full(str(error)):
                raise OutOfDisk(f"night.json in {self.path}") from None
            raise HarnessError(f"cannot write to {self.path}: {error.strerror}", _CHOOSE) from None
