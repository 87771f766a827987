"""What a started command prints: the two ends of it, however much there is."""

import re
import threading
from collections import deque
from collections.abc import Iterable
from itertools import chain, islice
from typing import NamedTuple

from harness.checks import patterns
from harness.model.errors import HarnessError
from harness.model.units import format_size, shortened

KEPT_AT_EACH_END = 256 << 10
_OVERLAP = 4096  # of what came before, so that a match may span two pieces
_PATTERN_SECONDS = 10
_COLOURS = re.compile(r"\x1b\[[\d;?]{0,40}[A-Za-z]")

Piece = tuple[bool, bytes]


class Line(NamedTuple):
    text: str
    is_stderr: bool = True


class Log:
    def __init__(self, awaited: str | None = None) -> None:
        """`awaited` is a pattern to look for in all of it, kept or not."""
        self.size = 0
        self._awaited = awaited
        self._found: bool | HarnessError = False
        self._before = {False: b"", True: b""}
        self._head: list[Piece] = []
        self._tail: deque[Piece] = deque()
        self._in_tail = self._dropped = 0
        self._lock = threading.Lock()

    def add(self, is_stderr: bool, data: bytes) -> None:
        with self._lock:
            if self.size < KEPT_AT_EACH_END:
                self._head.append((is_stderr, data))
            else:
                self._tail.append((is_stderr, data))
                self._in_tail += len(data)
            while self._tail and self._in_tail - len(self._tail[0][1]) >= KEPT_AT_EACH_END:
                gone = len(self._tail.popleft()[1])
                self._in_tail, self._dropped = self._in_tail - gone, self._dropped + gone
            self.size += len(data)
        if self._awaited and not self._found:
            self._search(self._awaited, is_stderr, self._before[is_stderr] + data)

    def _search(self, pattern: str, is_stderr: bool, data: bytes) -> None:
        rest = data[-_OVERLAP:]
        self._before[is_stderr] = rest if len(data) <= _OVERLAP or b"\n" not in rest else rest.partition(b"\n")[2]
        try:
            self._found = bool(patterns.search(pattern, _plain(data), _PATTERN_SECONDS))
        except HarnessError as error:
            self._found = error

    @property
    def has_match(self) -> bool:
        if isinstance(self._found, HarnessError):
            raise self._found
        return self._found

    def lines(self) -> list[Line]:
        """Lines that the cut went through are left out: half of a secret would not be recognised and masked."""
        with self._lock:
            head, tail, dropped = list(self._head), list(self._tail), self._dropped
        if not dropped:
            return _lines([*head, *tail])
        gap = Line(f"[{format_size(dropped)} not kept]")
        return [*_lines(head, is_cut_at_end=True), gap, *_lines(tail, is_cut_at_start=True)]

    def last_line(self) -> str:
        with self._lock:
            recent = list(islice(chain(reversed(self._tail), reversed(() if self._dropped else self._head)), 8))
        is_cut = sum(len(data) for _, data in recent) < self.size
        lines = _lines(reversed(recent), is_cut_at_start=is_cut)
        return shortened(next((line.text for line in reversed(lines) if line.text.strip()), ""), 100)

    @property
    def text(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines())


def _plain(data: bytes | bytearray) -> str:
    return _COLOURS.sub("", data.decode(errors="replace")).replace("\r\n", "\n")


def _lines(pieces: Iterable[Piece], is_cut_at_start: bool = False, is_cut_at_end: bool = False) -> list[Line]:
    lines: list[Line] = []
    begun, is_partial = {False: bytearray(), True: bytearray()}, dict.fromkeys((False, True), is_cut_at_start)
    for is_stderr, data in pieces:
        begun[is_stderr] += data
        if b"\n" not in data:
            continue
        *whole, begun[is_stderr] = begun[is_stderr].split(b"\n")
        lines += (Line(_plain(line).rstrip("\r"), is_stderr) for line in whole[is_partial[is_stderr] :])
        is_partial[is_stderr] = False
    unended = (side for side, rest in begun.items() if rest and not is_cut_at_end and not is_partial[side])
    return [*lines, *(Line(_plain(begun[side]), side) for side in unended)]
