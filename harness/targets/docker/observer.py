"""A second container in a started one's network, which sees its ports and asks its server.

Nothing is added to the container under test, and nothing is published on the runner.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from importlib.resources import files

from harness.model.errors import HarnessError
from harness.model.units import last_lines
from harness.targets import own_python
from harness.targets.docker.containers import Containers, NotAProgram
from harness.targets.docker.settings import Settings

_ANSWER_SECONDS = 60
_LONGEST_LINE = 1 << 18


class Observer:
    """Also the `Connection` that it last opened."""

    def __init__(self, containers: Containers, settings: Settings, python: tuple[str, bool] | None) -> None:
        """`python` is the image's, and whether only root can start it."""
        self._containers = containers
        script, said = files("harness.probe").joinpath("observer.py").read_text("utf-8"), ""
        for argv, user, archive in _interpreters(python, containers.engine.architecture):
            with suppress(NotAProgram):
                self._name, self._stream = containers.start(settings, [*argv, "-c", script], user, archive)
                self._unread = b""
                with suppress(HarnessError):
                    if self._line(_ANSWER_SECONDS) == "ready":
                        return
                said = last_lines(self._stream.stderr())
                self.remove()
        fix = "run the harness on Linux, on the engine's architecture, or wait for `log`, `healthy` or `exit`"
        raise HarnessError("could not tell what it listens on: no Python starts beside it", fix, said)

    def ports(self) -> frozenset[int]:
        return frozenset(int(word) for word in self._ask("ports").split() if word.isdecimal() and len(word) < 6)

    def connect(self, host: str, port: int) -> None:
        self._ask(f"connect {host} {port}")

    def send(self, data: bytes) -> None:
        self._ask(f"send {data.hex()}")

    def receive(self, seconds: float) -> bytes:
        try:
            return bytes.fromhex(self._ask(f"receive {seconds:f}", seconds))
        except ValueError:
            raise HarnessError("could not tell: the container that asks the server spoke nonsense") from None

    def close(self) -> None:
        self._ask("close")

    def remove(self) -> None:
        self._stream.close()
        self._containers.remove(self._name)

    def _ask(self, line: str, seconds: float = 0) -> str:
        with suppress(OSError):  # the missing answer says more
            self._stream.send(line.encode() + b"\n")
        if (answer := self._line(seconds + _ANSWER_SECONDS)).startswith("!"):
            raise TimeoutError if answer == "!timed out" else ConnectionError(answer[1:200])
        return answer

    def _line(self, seconds: float) -> str:
        deadline = time.monotonic() + seconds
        with suppress(OSError):
            while b"\n" not in self._unread and len(self._unread) < _LONGEST_LINE:
                if not (data := self._stream.receive(deadline - time.monotonic())):
                    break
                self._unread += data
        line, is_whole, self._unread = self._unread.partition(b"\n")
        if not is_whole:
            raise HarnessError("could not tell: the container that watches the ports was lost")
        return line.decode(errors="replace")


def _interpreters(
    python: tuple[str, bool] | None, architecture: str
) -> Iterator[tuple[Sequence[str], str | None, bytes | None]]:
    if python:
        yield [python[0], "-I", "-S", "-B"], "0" if python[1] else None, None
    if own := own_python.packed(architecture):
        yield own.argv, "65534", own.archive
