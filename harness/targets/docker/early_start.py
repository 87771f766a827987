"""Boots the first container while the harness is still loading its libraries, which takes as long.

It is a guess, made with the standard library alone, for the usual case: a local image, a local engine and
no container settings. The run takes the container only if it would have asked for the very same one. When
anything goes wrong here, the ordinary path does the work again and explains the fault.
"""

import json
import os
import socket
import threading
import time
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import Any
from urllib.parse import quote

from harness.model.interrupts import uninterrupted
from harness.targets.docker.plain import plain_request
from harness.targets.docker.reaper import Reaper
from harness.targets.launch import probe_command

_SECONDS = 30
_MOST_PEEKED = 4 << 20
_FAULTS = (OSError, HTTPException, ValueError, KeyError, TypeError)


@dataclass
class Booted:
    name: str
    request: dict[str, Any]
    attached: socket.socket
    seconds: float  # that the boot took
    as_root: socket.socket | None = None  # a second probe, for file facts


class EarlyStart:
    def __init__(self, run_id: str, socket_path: str, image: str) -> None:
        self.run_id = run_id
        self._engine = _Engine(socket_path)
        self._name = f"harness-{self.run_id}-0"
        self._info: dict[str, Any] | None = None
        self._booted: Booted | None = None
        self._is_ours = False  # to remove
        self._reaper = Reaper(self.run_id)
        self._thread = threading.Thread(target=self._try, args=(image,), daemon=True)
        self._thread.start()

    def engine_info(self) -> dict[str, Any] | None:
        self._thread.join()
        return self._info

    def take(self, request: dict[str, Any]) -> Booted | None:
        self._thread.join()
        if self._booted is None or self._booted.request != request:
            self.close()
            return None
        booted, self._booted, self._is_ours = self._booted, None, False
        return booted

    def close(self) -> None:
        """If the removal fails, the reaper is left to try again once the harness has ended."""
        with uninterrupted(), suppress(*_FAULTS):
            self._thread.join()
            if booted := self._booted:
                for stream in filter(None, (booted.attached, booted.as_root)):
                    stream.close()
            self._booted = None
            if self._is_ours:
                self._engine.remove(self._name)
                self._is_ours = False
            self._reaper.dismiss()

    def _try(self, image: str) -> None:
        with suppress(*_FAULTS):
            self._boot(image)

    def _boot(self, image: str) -> None:
        engine = self._engine
        inspected = engine.call("GET", f"/images/{quote(image, safe='')}/json")
        self._info = engine.call("GET", "/info")
        config = inspected["Config"] or {}
        if config.get("Volumes") or "nvidia" in self._info["DefaultRuntime"]:
            return
        began, user, argv = time.monotonic(), config.get("User") or "", probe_command("python3")
        request = plain_request(inspected["Id"], argv, user, self.run_id)
        self._is_ours = True
        engine.call("POST", f"/containers/create?name={self._name}", request)
        attached = engine.hijack(f"/containers/{self._name}/attach?stream=1&stdin=1&stdout=1&stderr=1")
        try:
            engine.call("POST", f"/containers/{self._name}/start")
        except BaseException:
            attached.close()
            raise
        self._booted = Booted(self._name, request, attached, time.monotonic() - began)
        if user.partition(":")[0] not in ("", "0", "root"):
            streams = dict.fromkeys(("AttachStdin", "AttachStdout", "AttachStderr"), True)
            created = engine.call("POST", f"/containers/{self._name}/exec", {"Cmd": argv, "User": "0", **streams})
            self._booted.as_root = engine.hijack(f"/exec/{created['Id']}/start", {"Detach": False, "Tty": False})


def where_it_fits(run_id: str, image: str, scenario: Path) -> EarlyStart | None:
    """Never where the scenario might confine the container, or the user might mean another engine."""
    host = os.environ.get("DOCKER_HOST") or "unix:///var/run/docker.sock"
    config = Path(os.environ.get("DOCKER_CONFIG") or os.path.expanduser("~/.docker"), "config.json")
    has_context = os.environ.get("DOCKER_CONTEXT") or _may_say(config, [b"currentContext"])
    if not host.startswith("unix:///") or (has_context and not os.environ.get("DOCKER_HOST")):
        return None
    if _may_say(scenario, [b"container", b"extend"]):
        return None
    return EarlyStart(run_id, host.removeprefix("unix://"), image)


def _may_say(path: Path, words: Sequence[bytes]) -> bool:
    try:
        if not path.is_file():  # a pipe can be read only once
            return path.exists()
        with path.open("rb") as file:
            text = file.read(_MOST_PEEKED)
    except (OSError, ValueError):
        return True
    return len(text) == _MOST_PEEKED or any(word in text.replace(b"\0", b"") for word in words)


class _Engine:
    """Just enough of the Engine API, on a Unix socket."""

    def __init__(self, path: str) -> None:
        self._path = path

    def call(self, method: str, path: str, body: object = None, also_fine: Sequence[int] = ()) -> Any:
        with closing(self._ask(method, path, body, {})) as connection:
            response = connection.getresponse()
            data = response.read()
        if response.status >= 300 and response.status not in also_fine:
            raise HTTPException(response.status)
        return json.loads(data) if data else None

    def hijack(self, path: str, body: object = None) -> socket.socket:
        with closing(self._ask("POST", path, body, {"Connection": "Upgrade", "Upgrade": "tcp"})) as connection:
            stream: socket.socket = connection.sock
            head = b""
            while not head.endswith(b"\r\n\r\n"):  # not a byte further: the rest is the container's
                ahead = stream.recv(4096, socket.MSG_PEEK)
                if not ahead or len(head) > 1 << 16:
                    raise HTTPException("no answer")
                end = (head + ahead).find(b"\r\n\r\n")
                head += stream.recv(end + 4 - len(head) if end >= 0 else len(ahead))
            if head.split()[1:2] not in ([b"101"], [b"200"]):
                raise HTTPException(head)
            return stream.dup()

    def remove(self, name: str) -> None:
        self.call("DELETE", f"/containers/{name}?force=1&v=1", also_fine=(404, 409))
        self.call("POST", f"/containers/{name}/wait?condition=removed", also_fine=(404,))

    def _ask(self, method: str, path: str, body: object, headers: dict[str, str]) -> HTTPConnection:
        connection = HTTPConnection("localhost")
        connection.sock = socket.socket(socket.AF_UNIX)
        try:
            connection.sock.settimeout(_SECONDS)
            connection.sock.connect(self._path)
            data = None if body is None else json.dumps(body).encode()
            connection.request(method, path, data, {"Content-Type": "application/json", **headers})
        except BaseException:
            connection.close()
            raise
        return connection
