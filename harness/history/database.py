"""The history's SQLite file: its tables, its version, and its errors."""

import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from harness.model import interrupts
from harness.model.errors import HarnessError, InputError, OutOfDisk
from harness.model.waits import GLANCE_SECONDS, Abandoned, waiting_for

VERSION = 1
_APPLICATION = 0x47494848  # "GIHH"
_WAIT_SECONDS = 120
# Reports are kept apart, so that a listing reads none of them.
_TABLES = (
    """CREATE TABLE runs (
        id INTEGER PRIMARY KEY, run_id TEXT NOT NULL UNIQUE, started_at TEXT NOT NULL, night TEXT,
        image TEXT NOT NULL, scenario TEXT NOT NULL, target TEXT NOT NULL, digest TEXT, runner TEXT NOT NULL,
        verdict TEXT NOT NULL, scope TEXT NOT NULL, reason TEXT NOT NULL, seconds REAL NOT NULL, flags TEXT,
        scenario_sha256 TEXT, driver TEXT)""",
    """CREATE TABLE details (
        run INTEGER PRIMARY KEY REFERENCES runs (id) ON DELETE CASCADE,
        timings TEXT NOT NULL, statuses TEXT NOT NULL, report BLOB NOT NULL)""",
    "CREATE INDEX by_time ON runs (started_at)",
    "CREATE INDEX by_series ON runs (image, scenario, target, started_at)",
    "CREATE INDEX by_digest ON runs (digest, started_at)",
    f"PRAGMA application_id = {_APPLICATION}",
    f"PRAGMA user_version = {VERSION}",
)


@contextmanager
def transaction(path: Path, writing: bool) -> Iterator[sqlite3.Connection]:
    """All or nothing. The rollback journal is used, not WAL: the history stays one file, and needs no shared memory.

    A writer takes its lock first, so that it waits its turn where a reader that then writes would fail at once.
    """
    if not writing and not path.exists():
        raise InputError(f"there is no history at {path}", "run harness nightly first, or name one with --history")
    if path.is_fifo():
        raise InputError(f"{path} is a pipe, not a history", "name a file with --history")
    try:
        if writing:
            path.parent.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(path.absolute(), timeout=GLANCE_SECONDS, isolation_level=None)) as connection:
            _locking(connection, "BEGIN IMMEDIATE" if writing else "BEGIN", path)
            _locking(connection, "SELECT count(*) FROM sqlite_master", path)  # a reader locks at its first read
            _make_ready(connection, path, writing)
            yield connection
            _locking(connection, "COMMIT", path)
    except OSError as error:
        raise HarnessError(f"cannot use the history at {path}: {error.strerror}", "choose another --history") from None
    except sqlite3.DatabaseError as error:
        raise _explained(error, path) from None


def _locking(connection: sqlite3.Connection, statement: str, path: Path) -> None:
    """In short tries, since SQLite's own wait is silent and hears no signal."""
    deadline, what = time.monotonic() + _WAIT_SECONDS, f"another process to unlock the history at {path}"
    with waiting_for(what):
        while True:
            try:
                connection.execute(statement).fetchall()
                return
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                    raise
            if interrupts.received():
                raise Abandoned(f"a signal ended the wait for {what}")


def _make_ready(connection: sqlite3.Connection, path: Path, writing: bool) -> None:
    (application,), (version,), (tables,) = (
        connection.execute(query).fetchone()
        for query in ("PRAGMA application_id", "PRAGMA user_version", "SELECT count(*) FROM sqlite_master")
    )
    if not tables and not application:
        # A reader may come upon the empty file of a first writer that was killed.
        for statement in _TABLES if writing else (table.replace("TABLE", "TEMP TABLE") for table in _TABLES[:2]):
            connection.execute(statement)
    elif application != _APPLICATION:
        raise InputError(f"{path} is another program's database, not a history", "choose another --history")
    elif version > VERSION:
        message = f"{path} is a history of version {version}, and this release reads up to {VERSION}"
        raise InputError(message, "upgrade gpu-image-harness, or choose another --history")


def _explained(error: sqlite3.DatabaseError, path: Path) -> HarnessError:
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    if code == sqlite3.SQLITE_FULL:
        return OutOfDisk(f"the history at {path}")
    fixes = {
        sqlite3.SQLITE_BUSY: f"another process has held it for {_WAIT_SECONDS}s: end that one",
        sqlite3.SQLITE_NOTADB: "name a history with --history, or move this file away to start a new one",
        sqlite3.SQLITE_CORRUPT: "restore it, salvage it with sqlite3's .recover, or move it away to start a new one",
    }
    fix = fixes.get(code, "--history takes a file in a folder that this user can write to")
    return HarnessError(f"cannot use the history at {path}: {error}", fix)
