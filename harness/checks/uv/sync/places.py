"""Where a sync finds its project and puts its venv."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from harness.checks.files import presence
from harness.checks.uv import project
from harness.lock.errors import MAX_BYTES
from harness.model.errors import ImageFault, InputError
from harness.model.report import Finding
from harness.targets.channel import Unanswered
from harness.targets.protocol import Session
from harness.targets.queries import Access, Claim, Entries, Scratch, Write


def new_venv(session: Session, path: str | None) -> str:
    if path is None:
        return f"{_scratch(session)}/venv"
    if not session.ask(Claim(path)):
        fix = "name a `venv` path that does not exist yet, or leave the key out"
        raise ImageFault(
            f"{path} already exists, and a sync into an old venv proves nothing about the cache",
            "a new venv",
            fix,
            code="uv-sync.venv",
            subject=path,
        )
    return path


def streamed_in(session: Session, sources: Iterable[Path]) -> str:
    """A new folder that holds these files of the host."""
    folder = _scratch(session)
    for source in sources:
        try:
            with source.open("rb") as file:
                data = file.read(MAX_BYTES + 1)
        except OSError as error:
            raise InputError(f"`project_from` cannot read {source}: {error.strerror}") from None
        if len(data) > MAX_BYTES:
            raise InputError(f"{source} is larger than the limit of {MAX_BYTES >> 20} MiB")
        session.ask(Write(f"{folder}/{source.name}", data))
    return folder


def _scratch(session: Session) -> str:
    try:
        return session.ask(Scratch())
    except Unanswered as error:
        if error.fault != "denied":
            raise
        fix = "keep /tmp writable; with `container.read_only`, mount a tmpfs there"
        raise ImageFault(
            f"{session.identity.name} has {error.cause}",
            "a place for a new venv",
            fix,
            code="uv-sync.venv",
            subject=session.identity.name,
        ) from None


def absent_files(session: Session, folder: str) -> Iterator[Finding]:
    """uv would look in the folders above, and might sync another project."""
    for path in (project.path_in(folder, name) for name in project.FILES):
        rights = session.ask(Access(path)).get(path)
        if rights and rights.readable:
            continue
        entries = session.ask(Entries(path))
        if not entries or entries[0].dangling:
            yield presence.missing(session, path)
        else:
            user, entry = session.identity.name, entries[0]
            yield Finding(
                code="file.permissions",
                subject=path,
                summary=f"{path} is not readable by {user}",
                expected=f"readable by {user}",
                found=f"owner {entry.owner or entry.uid}, mode {entry.mode:04o}",
                fix="copy it with COPY --chown, into folders that this user may enter",
            )
