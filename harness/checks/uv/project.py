"""The two files of a uv project, as the target holds them."""

from harness.lock.errors import MAX_BYTES
from harness.model.errors import ImageFault
from harness.targets.channel import Unanswered
from harness.targets.protocol import Session
from harness.targets.queries import Read

FILES = ("pyproject.toml", "uv.lock")


def path_in(project: str, name: str) -> str:
    return f"{project.rstrip('/')}/{name}"


def reading(project: str, name: str, timeout: float) -> Read:
    return Read(path_in(project, name), MAX_BYTES + 1, timeout=timeout)  # one more, so that the parser can refuse it


def read(session: Session, query: Read) -> bytes | None:
    try:
        return session.ask(query)
    except Unanswered as error:
        if "not a regular file" in error.cause:
            raise ImageFault(
                error.cause,
                "a file",
                "COPY the file itself to that path",
                code="uv-lock.unreadable",
                subject=query.path,
            ) from None
        raise
