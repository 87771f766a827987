"""Asks the target for the numbers of accounts, and for where a missing file may be."""

import posixpath
from collections.abc import Iterator

from harness.checks.files import rules
from harness.model.errors import HarnessError
from harness.model.report import Finding
from harness.probe.files.globs import is_glob
from harness.targets.protocol import Session
from harness.targets.queries import Account, Locate


def _is_number(name: str) -> bool:
    return name.isascii() and name.isdigit()


def account_reads(owner: str | None, group: str | None) -> Iterator[Account]:
    for table, name in (("user", owner), ("group", group)):
        if name and not _is_number(name):
            yield Account(table, name)


def numbers_of(session: Session, owner: str | None, group: str | None) -> tuple[int | None, int | None]:
    return _number_of(session, "user", owner), _number_of(session, "group", group)


def _number_of(session: Session, table: str, name: str | None) -> int | None:
    """None if no name was given, and -1, which owns nothing, if the image does not know it."""
    if name is None:
        return None
    number = int(name) if _is_number(name) else session.ask(Account(table, name))
    return -1 if number is None else number


def missing(session: Session, path: str) -> Finding:
    if is_glob(path):
        return Finding(
            code="file.missing",
            subject=path,
            summary=f"nothing matches {path}",
            expected="a match",
            found="none",
            fix=rules.copy_fix(path),
        )
    try:
        # The local target's search would wander over a whole machine for a hint.
        elsewhere = session.ask(Locate(posixpath.basename(path))) if session.is_container else ()
    except HarnessError:
        elsewhere = ()
    return rules.missing(path, [other for other in elsewhere if other != path])
