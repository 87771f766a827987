"""A pytest process's end of the bridge. A connection for each request makes it safe in threads and forks."""

import socket
from collections.abc import Generator
from contextlib import closing
from typing import Any

import pytest

from harness.checks.pytest import messages


class ContainerError(Exception):
    """The harness could not tell. It is raised, since any exit code could be just what a test expects."""

    def __init__(self, message: str, fix: str | None = None, detail: str = "", is_lost: bool = False) -> None:
        rows = (f"{label}: {words}" for label, words in (("found", detail), ("fix", fix)) if words)
        super().__init__("\n".join([message, *rows]))
        self.fix = fix
        self.is_lost = is_lost


class Client:
    def __init__(self, address: str) -> None:
        self.address = address

    def ask(self, what: str) -> dict[str, Any]:
        __tracebackhide__ = True
        with closing(self._answers({"ask": what})) as answers:
            return next(answers)

    def run(self, command: bytes, user: str | None, in_venv: bool) -> tuple[int, bytes, bytes]:
        __tracebackhide__ = True
        stdout, stderr, status = [], [], None
        with closing(self._answers({"ask": "run", "command": command, "user": user, "venv": in_venv})) as answers:
            while status is None:
                if "skip" in (answer := next(answers)):
                    pytest.skip(answer["skip"])
                stdout.append(answer["stdout"])
                stderr.append(answer["stderr"])
                status = answer["status"]
        return status, b"".join(stdout), b"".join(stderr)

    def _answers(self, request: dict[str, Any]) -> Generator[dict[str, Any], None, None]:
        __tracebackhide__ = True
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(None)  # a suite may have set a default for its own sockets
            try:
                connection.connect(self.address)
                messages.send(connection, request)
                while "error" not in (answer := messages.receive(connection)):
                    yield answer
            except (ConnectionError, FileNotFoundError):
                raise ContainerError("the process that held the container has ended", is_lost=True) from None
        raise ContainerError(answer["error"], answer["fix"], answer["detail"], answer.get("is_lost", False))
