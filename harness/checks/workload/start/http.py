"""Asks a started server over HTTP, from inside its container's network."""

import http.client
import io
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote, urlsplit

from harness.model.units import shortened
from harness.targets.started import Connection, Started

MOST_BODY = 8 << 20
_ADDRESSES = {"localhost": ("127.0.0.1", "::1"), "0.0.0.0": ("127.0.0.1",)}


@dataclass(frozen=True)
class Answer:
    status: int | None  # None if there was no answer; the body then says why
    body: str
    headers: tuple[tuple[str, str], ...] = ()
    is_cut: bool = False  # at MOST_BODY

    @property
    def described(self) -> str:
        body = shortened(" ".join(self.body[:2000].split()))
        return f"HTTP {self.status}" + (body and f": {body}") if self.status else f"no answer: {body}"


def ask(
    started: Started,
    url: str,
    method: str,
    body: bytes | None,
    seconds: float,
    headers: Mapping[str, str] | None = None,
) -> Answer:
    """No redirect is followed: it could lead anywhere."""
    parts = urlsplit(url)
    path = quote((parts.path or "/") + (parts.query and f"?{parts.query}"), safe="%/:=&?~+!$,;'@()*[]")
    if headers is None:
        headers = {} if body is None else {"Content-Type": "application/json"}
    sent = {name: value.encode() for name, value in {"Connection": "close", **headers}.items()}
    why = ""
    for address in _ADDRESSES.get(parts.hostname or "", (parts.hostname or "",)):
        try:
            with closing(started.connect(address, parts.port or 80)) as connection:
                client = http.client.HTTPConnection(parts.netloc)
                client.sock = _Socket(connection, time.monotonic() + seconds)  # the way there is not its time
                client.request(method, path, body, sent)
                response = client.getresponse()
                text = response.read(MOST_BODY)
                if response.length and len(text) < MOST_BODY:
                    return Answer(None, f"the answer ends {response.length} bytes early")
                got = tuple(response.getheaders())
                return Answer(response.status, text.decode(errors="replace"), got, len(text) == MOST_BODY)
        except TimeoutError:
            return Answer(None, "no answer in time")
        except ConnectionError as error:
            if "refused" not in str(error) and not why:  # it may have been heard, so it is not sent again
                return Answer(None, str(error))
            why = why or str(error)
        except http.client.HTTPException as error:
            return Answer(None, f"not an answer in HTTP: {type(error).__name__}")
    return Answer(None, why)


class _Socket(io.RawIOBase):
    """As much of one as http.client needs."""

    def __init__(self, connection: Connection, deadline: float) -> None:
        self._connection, self._deadline, self._unread = connection, deadline, b""

    def sendall(self, data: bytes) -> None:
        self._connection.send(data)

    def makefile(self, mode: str) -> "io.BufferedReader":
        return io.BufferedReader(_Socket(self._connection, self._deadline))

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._unread:
            if (left := self._deadline - time.monotonic()) <= 0:
                raise TimeoutError
            self._unread = self._connection.receive(max(left, 0.01))
        data, self._unread = self._unread[: len(buffer)], self._unread[len(buffer) :]
        buffer[: len(data)] = data
        return len(data)
