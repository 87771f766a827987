"""What checks of files share: owners by name or number, and the story of a file that is missing."""

import posixpath
from collections.abc import Iterator

from harness.model.errors import HarnessError
from harness.model.report import Finding
from harness.model.units import listing
from harness.probe.files.globs import is_glob
from harness.targets.protocol import Session
from harness.targets.queries import Account, Locate


def _is_number(name: str) -> bool:
    return name.isascii() and name.isdigit()


def account_reads(owner: str | None, group: str | None) -> Iterator[Account]:
    for table, name in (("user", owner), ("group", group)):
        if name and not _is_number(name):
            yield Account(table, name)


def number_of(session: Session, table: str, name: str | None) -> int | None:
    """None if no name was given, and -1, which owns nothing, if the image does not know it."""
    if name is None:
        return None
    number = int(name) if _is_number(name) else session.ask(Account(table, name))
    return -1 if number is None else number


def chown_fix(owner: str | None, group: str | None, *numbers: int | None) -> str:
    account = f"{owner or 'USER'}:{group}" if group else owner
    create = f"create {account} in the final stage, which does not know it; then " if -1 in numbers else ""
    return f"{create}copy it with COPY --chown={account}"


def missing(session: Session, path: str) -> Finding:
    if is_glob(path):
        return Finding(
            code="file.missing",
            subject=path,
            summary=f"nothing matches {path}",
            expected="a match",
            found="none",
            fix=_copy_fix(path),
        )
    try:
        # The local target's search would wander over a whole machine for a hint.
        elsewhere = session.ask(Locate(posixpath.basename(path))) if session.is_container else ()
    except HarnessError:
        elsewhere = ()
    elsewhere = tuple(other for other in elsewhere if other != path)
    if not elsewhere:
        return Finding(
            code="file.missing",
            subject=path,
            summary=f"{path} is missing",
            expected=path,
            found="nothing there",
            fix=_copy_fix(path),
        )
    return Finding(
        code="file.missing",
        subject=path,
        summary=f"{path} is missing, but there is {elsewhere[0]}",
        expected=path,
        found=f"nothing there; the name is used at {listing(elsewhere)}",
        fix=f"if that is the one, change the COPY destination to {posixpath.dirname(path).rstrip('/')}/",
    )


def _copy_fix(path: str) -> str:
    return f"COPY it to {path} in the final stage: what only the builder stage copies is not shipped"
