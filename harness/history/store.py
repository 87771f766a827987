"""Adds runs to the history, judging each against those before it, and finds them again."""

import hashlib
import json
import sqlite3
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from harness.history import flips, slowness
from harness.history.database import transaction
from harness.history.observation import Observation, Series, identity, observe
from harness.model.comparable import runner_class
from harness.model.errors import InputError
from harness.model.night import Flag, PastRun, Trend
from harness.model.report import Report

_FLAGS = TypeAdapter(tuple[Flag, ...])
_LISTED = "run_id, started_at, night, image, scenario, target, digest, runner, verdict, scope, reason, seconds, flags"
_SERIES = "image = :image AND scenario = :scenario AND target = :target"
# By when they started, so that a run which is added late, or twice, is judged by the same past.
_EARLIER = "(started_at, id) < (:started_at, coalesce((SELECT id FROM runs WHERE run_id = :run_id), 1 << 62))"
_NEWEST_FIRST = "ORDER BY started_at DESC, id DESC"


@dataclass(frozen=True)
class Judged:
    flags: tuple[Flag, ...]
    trends: tuple[Trend, ...]
    previous: Report | None  # the last run of the series that checked anything
    is_new: bool


@dataclass(frozen=True)
class Filter:
    """The names are globs."""

    image: str | None = None
    scenario: str | None = None
    target: str | None = None
    night: str | None = None
    digest: str | None = None
    verdict: str | None = None
    since: str | None = None
    flagged: bool = False


class History:
    def __init__(self, path: Path) -> None:
        self.path = path

    def create(self) -> None:
        with transaction(self.path, writing=True):
            pass

    def add(self, report: Report, series: Series, night: str | None, sensitivity: slowness.Sensitivity) -> Judged:
        """Adding a run again changes nothing."""
        with transaction(self.path, writing=True) as connection:
            return add_run(connection, report, series, night, sensitivity)

    def runs(self, wanted: Filter, limit: int | None) -> list[PastRun]:
        """Newest first."""
        conditions = {
            "image GLOB ?": wanted.image,
            "scenario GLOB ?": wanted.scenario,
            "target GLOB ?": wanted.target,
            "night GLOB ?": wanted.night,
            "instr(digest, ?)": wanted.digest,
            "verdict = ?": wanted.verdict,
            "started_at >= ?": wanted.since,
            "(flags IS NOT NULL) = ?": wanted.flagged or None,
        }
        given = {condition: value for condition, value in conditions.items() if value is not None}
        query = f"SELECT {_LISTED} FROM runs WHERE {' AND '.join(given) or 1} {_NEWEST_FIRST} LIMIT ?"
        with transaction(self.path, writing=False) as connection:
            rows = connection.execute(query, (*given.values(), limit or -1)).fetchall()
        return [PastRun(*row[:-1], flags=_flags(row[-1])) for row in rows]  # type: ignore[misc]

    def report(self, run_id: str) -> Report | None:
        """Of the run whose id begins so."""
        query = "SELECT report FROM runs JOIN details ON run = id WHERE instr(run_id, ?) = 1 LIMIT 2"
        with transaction(self.path, writing=False) as connection:
            rows = connection.execute(query, (run_id,)).fetchall()
        if len(rows) > 1:
            raise InputError(f"several runs in {self.path} begin with {run_id}", "give more of the id")
        return _unpacked(rows[0][0]) if rows else None

    def before(self, report: Report) -> Report | None:
        """The same job's last run before this one."""
        with transaction(self.path, writing=False) as connection:
            connection.row_factory = sqlite3.Row
            row = connection.execute("SELECT * FROM runs WHERE run_id = ?", (report.run_id,)).fetchone()
            if row is None:
                message = f"the run {report.run_id} is not in {self.path}"
                raise InputError(message, "name its history with --history, or the earlier run too: diff A B")
            return _previous(connection, dict(row))

    def last_qualified(self, series: Series, digests: Sequence[str] = ()) -> Report | None:
        """Of any image, or of one that has one of these digests."""
        among = {f"digest{place}": digest for place, digest in enumerate(digests)}
        condition = f"AND digest IN ({', '.join(f':{name}' for name in among)})" if among else ""
        query = (
            f"SELECT report FROM runs JOIN details ON run = id WHERE {_SERIES} AND verdict = 'qualified' {condition}"
        )
        with transaction(self.path, writing=False) as connection:
            row = connection.execute(f"{query} {_NEWEST_FIRST} LIMIT 1", {**asdict(series), **among}).fetchone()
        return _unpacked(row[0]) if row else None

    def jobs_before(self, night: str) -> list[str]:
        """Those of the last night before this one that had a job in common with it: several plans may share a file."""
        query = """SELECT DISTINCT image || '/' || scenario || '/' || target FROM runs WHERE night = (
            SELECT old.night FROM runs AS new JOIN runs AS old USING (image, scenario, target)
            WHERE new.night = :night AND old.night != :night AND (old.started_at, old.id) < (new.started_at, new.id)
            ORDER BY old.started_at DESC, old.id DESC LIMIT 1)"""
        with transaction(self.path, writing=False) as connection:
            return [name for (name,) in connection.execute(query, {"night": night})]

    def forget(self, before: str) -> int:
        self.runs(Filter(), 1)  # a mistyped path is an error, not a new history with nothing to forget
        with transaction(self.path, writing=True) as connection:
            connection.execute("DELETE FROM details WHERE run IN (SELECT id FROM runs WHERE started_at < ?)", (before,))
            return connection.execute("DELETE FROM runs WHERE started_at < ?", (before,)).rowcount


def add_run(
    connection: sqlite3.Connection, report: Report, series: Series, night: str | None, sensitivity: slowness.Sensitivity
) -> Judged:
    now, text = observe(report), report.model_dump_json(by_alias=True).encode()
    row = {
        "run_id": report.run_id or hashlib.sha256(text).hexdigest()[:12],
        "started_at": report.started_at,
        "night": night,
        **asdict(series),
        "digest": identity(report),
        "runner": runner_class(report),
        "verdict": report.verdict.value,
        "scope": report.scope,
        "reason": report.reason,
        "seconds": report.seconds,
        "scenario_sha256": report.scenario.sha256,
        "driver": report.runner.driver,
    }

    def earlier(condition: str) -> list[Observation]:
        query = f"""SELECT started_at, scenario_sha256, driver, timings, statuses, flags
            FROM runs JOIN details ON run = id WHERE {condition} AND runner = :runner AND statuses != '{{}}'
            AND {_EARLIER} {_NEWEST_FIRST} LIMIT {2 * sensitivity.window}"""
        return [_observation(*found) for found in reversed(connection.execute(query, row).fetchall())]

    timed = list(slowness.judge(now, earlier(_SERIES), sensitivity))
    same = earlier("digest = :digest AND scenario_sha256 IS :scenario_sha256 AND target = :target")
    flags = (*(flag for _, flag in timed if flag), *flips.find(now, same))
    try:
        previous = _previous(connection, row)
    except InputError:  # or one damaged report would keep every later run of its job out
        previous = None
    row["flags"] = _FLAGS.dump_json(flags, exclude_none=True).decode() if flags else None
    values = ", ".join(f":{name}" for name in row)
    added = connection.execute(f"INSERT OR IGNORE INTO runs ({', '.join(row)}) VALUES ({values})", row)
    if added.rowcount:
        details = (added.lastrowid, json.dumps(now.timings), json.dumps(now.statuses), zlib.compress(text))
        connection.execute("INSERT OR REPLACE INTO details VALUES (?, ?, ?, ?)", details)
    return Judged(flags, tuple(trend for trend, _ in timed), previous, bool(added.rowcount))


def _previous(connection: sqlite3.Connection, run: Mapping[str, object]) -> Report | None:
    query = f"SELECT report FROM runs JOIN details ON run = id WHERE {_SERIES} AND statuses != '{{}}' AND {_EARLIER}"
    row = connection.execute(f"{query} {_NEWEST_FIRST} LIMIT 1", run).fetchone()
    return _unpacked(row[0]) if row else None


def _flags(text: str | None) -> tuple[Flag, ...]:
    return _FLAGS.validate_json(text) if text else ()


def _observation(
    started_at: str, sha256: str | None, driver: str | None, timings: str, statuses: str, flags: str | None
) -> Observation:
    slow = frozenset(flag.step for flag in _flags(flags) if flag.kind == "slow")
    return Observation(started_at, sha256, driver, json.loads(timings), json.loads(statuses), slow)


def _unpacked(blob: bytes) -> Report:
    try:
        return Report.model_validate_json(zlib.decompress(blob))
    except (zlib.error, ValueError):
        raise InputError("a report in the history is damaged", "restore the history, or start a new one") from None
