"""The native files of one session, each looked up and parsed once."""

import posixpath
import time
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from harness.binaries import elf
from harness.binaries.loader import Binary
from harness.checks.native.queries import Look, Place, Ranges
from harness.checks.native.reading import parse_all
from harness.model.errors import HarnessError
from harness.model.units import format_duration
from harness.targets.protocol import Session
from harness.targets.queries import DEFAULT_TIMEOUT

T = TypeVar("T")

_PATHS_AT_ONCE = 5000


def module_of(path: str) -> str:
    return posixpath.basename(path).partition(".")[0]


class NativeFiles:
    def __init__(self, session: Session, timeout: float = DEFAULT_TIMEOUT) -> None:
        self.session = session
        self._timeout = timeout
        self._deadline = time.monotonic() + timeout
        self._by_path: dict[str, Binary | None] = {}
        self._parsed: dict[str, elf.Elf | str] = {}

    @property
    def time_left(self) -> float:
        self.keep_time()
        return max(self._deadline - time.monotonic(), 0.001)

    def keep_time(self) -> None:
        if time.monotonic() >= self._deadline:
            message = f"could not tell: the native files were not read within {format_duration(self._timeout)}"
            raise HarnessError(message, "raise the check's `timeout`")

    def look(self, path: str) -> Binary | None:
        if path not in self._by_path:
            self.fetch([path])
        return self._by_path[path]

    def fetch(self, paths: Iterable[str]) -> list[Binary]:
        """Those that are there, in a few round trips for all. Later, `look` knows them."""
        asked = list(dict.fromkeys(paths))
        fresh = [path for path in asked if path not in self._by_path]
        for start in range(0, len(fresh), _PATHS_AT_ONCE):
            batch = tuple(fresh[start : start + _PATHS_AT_ONCE])
            places = self.session.ask(Look(batch, timeout=self.time_left))
            sizes = {p.real: p.size for p in places if p and p.state == "file" and p.real not in self._parsed}
            self._parsed.update(self.parse(sizes, _facts))
            for path, place in zip(batch, places, strict=True):
                if place and not self._by_path.get(place.path):
                    self._by_path[place.path] = self._binary(place)
                self._by_path[path] = self._by_path[place.path] if place else None
        return list(dict.fromkeys(found for path in asked if (found := self._by_path[path])))

    def parse(self, sizes: Mapping[str, int], parser: Callable[[str, elf.Read, int], T]) -> dict[str, T]:
        def in_time(path: str, read: elf.Read) -> T:
            self.keep_time()
            return parser(path, read, sizes[path])

        return parse_all(self.session, sizes, in_time, self.time_left)

    def head(self, path: str, size: int) -> bytes:
        """Empty if the user cannot read a file there."""
        (place,) = self.session.ask(Look((path,), timeout=self.time_left))
        if not place or place.state != "file":
            return b""
        return self.session.ask(Ranges(((path, 0, size),), timeout=self.time_left))[0]

    def _binary(self, place: Place) -> Binary:
        if place.state == "file":
            found = self._parsed[place.real]
            if isinstance(found, str):
                return Binary(place.path, place.real, place.size, damage=found)
            return Binary(place.path, place.real, place.size, found)
        damage = {
            "dangling": f"is a dangling link to {place.real}",
            "denied": f"is not readable by {self.session.identity.name}",
            "hidden": f"is in a folder that {self.session.identity.name} may not enter",
            "other": "is not a regular file",
        }[place.state]
        return Binary(place.path, place.real, damage=damage, opens=place.state == "other", seen=place.state != "hidden")


def _facts(path: str, read: elf.Read, size: int) -> elf.Elf | str:
    # Only its entry point tells an extension module from a plugin.
    symbol = f"PyInit_{module_of(path)}" if path.endswith(".so") else None
    try:
        return elf.parse(read, size, symbol)
    except elf.Malformed as error:
        return str(error)
