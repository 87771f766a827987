"""The regular expressions of a scenario, run on text that the image chose."""

import re
from typing import TYPE_CHECKING

from harness.model.errors import HarnessError
from harness.model.units import format_duration

if TYPE_CHECKING:
    import regex

    Match = regex.Match[str] | re.Match[str]

FIX = "fix the image, or the pattern: it is a Python regular expression, and ^ and $ match at each line"
_INVISIBLE = re.compile(r"\A[\ufeff\ufffd]{1,2}|\0|\x1b\[[\d;]{0,40}[mK]")  # a BOM, the NULs of UTF-16, colours


def search(pattern: str, text: str, timeout: float) -> "Match | None":
    if not re.search(r"[*+?{]", pattern):  # with no repeat it cannot run for long, and `regex` is slow to import
        return re.search(pattern, text, re.MULTILINE)
    import regex  # unlike `re`, it can be held to a time, in any thread

    try:
        return regex.search(pattern, text, regex.MULTILINE, timeout=timeout)
    except TimeoutError:
        message = f"could not tell: the patterns took over {format_duration(timeout)} on this text"
        raise HarnessError(message, "simplify them: nested repeats, as in (a|aa)+, can run for ever") from None


def search_unwanted(pattern: str, text: str, timeout: float) -> "Match | None":
    """Also as a person would read the two: whatever is missed here passes."""
    readings = [pattern]
    if not re.search(r"[\\^$|]|\.[*+]", pattern):
        readings.append(re.escape(pattern))  # 2.4.0+cpu
    texts = dict.fromkeys([text, _INVISIBLE.sub("", text).replace("\r\n", "\n").replace("\r", "\n")])
    return next(filter(None, (search(each, text, timeout) for text in texts for each in dict.fromkeys(readings))), None)


def spellings(unwanted: str) -> tuple[str, ...]:
    """Of literal text: with CRLF too, and as UTF-16 has it."""
    return tuple(dict.fromkeys([unwanted, unwanted.replace("\n", "\r\n"), "\0".join(unwanted)]))


def line_of(found: "Match") -> int:
    return found.string.count("\n", 0, found.start()) + 1
