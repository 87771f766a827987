"""Finds Python's tracebacks in a log, whatever a logger has put in front of their lines."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from harness.checks.workload.start.log import Line

_HEADER = "Traceback (most recent call last)"
_FRAME = re.compile(r'File "([^"]{1,500})", line (\d{1,7})')
_EXCEPTION = re.compile(r"(?:[A-Za-z_][\w<>]*\.)*_?[A-Z]\w*(?::|$)|[a-z_][\w.]*\.\w*error:")
_CHAINED = {"was the direct cause of the following exception": True, "During handling of the above exception": False}


@dataclass(frozen=True)
class Frame:
    path: str
    line: int
    source: str


@dataclass(frozen=True)
class Traceback:
    first: int  # the places in the log of its header, and of its exception
    last: int
    exception: str
    frames: tuple[Frame, ...]
    earlier: "Traceback | None" = None  # which was being handled
    is_caused_by_earlier: bool = False

    def chain(self, only_causes: bool = False) -> Iterator["Traceback"]:
        """Itself, and then those that led to it."""
        link: Traceback | None = self
        while link:
            yield link
            link = link.earlier if link.is_caused_by_earlier or not only_causes else None

    @property
    def shown(self) -> list[str]:
        """Where it was raised, and what."""
        own = [frame for frame in self.frames if not frame.path.startswith("<frozen")][-1:]
        places = [f'File "{frame.path}", line {frame.line}' + (frame.source and f": {frame.source}") for frame in own]
        return [*places, self.exception]


def tracebacks(lines: Sequence[Line]) -> list[Traceback]:
    found: list[Traceback] = []
    frames: list[Frame] = []
    first, margin, link = None, 0, None
    for place, (text, is_stderr) in enumerate(lines):
        if (column := text.find(_HEADER, 0, 300)) >= 0:
            # rich draws a box around the frames, and prints the exception at the margin.
            first, margin, frames = place, 0 if "─" in text[:column] else column, []
        elif first is None:
            link = next((is_cause for words, is_cause in _CHAINED.items() if words in text), link)
        elif is_stderr != lines[first].is_stderr:
            continue
        elif frame := _FRAME.search(text, 0, 1000):
            after = lines[place + 1].text[margin : margin + 300] if place + 1 < len(lines) else ""
            frames.append(Frame(frame[1], int(frame[2]), after.strip() if after.startswith("    ") else ""))
        elif said := _exception_in(text, margin, bool(frames) and _FRAME.match(lines[first + 1].text.lstrip())):
            earlier = found[-1] if found and link is not None else None
            found.append(Traceback(first, place, said, tuple(frames), earlier, bool(link)))
            first = link = None
    return found


def _exception_in(text: str, margin: int, has_bare_frames: object) -> str | None:
    """Some loggers put their prefix only in front of the header."""
    rest = text[0 if has_bare_frames else margin :][:2000]
    return rest if _EXCEPTION.match(rest) else None
