"""Paths with placeholders in them: what a value is known to be before any runner has filled it in."""

import itertools
import re
from collections.abc import Iterable
from typing import TypeAlias

# Every text that a value may turn out to be. A placeholder lies between NULs, which no YAML value can hold.
Texts: TypeAlias = tuple[str, ...]

_MOST_TEXTS = 32
_LONGEST = 4096
PLACEHOLDER = re.compile("\0([$?])([^\0]*)\0")
RUNNER_FOLDERS = frozenset(
    {"RUNNER_WORKSPACE", "GITHUB_WORKSPACE", "RUNNER_TEMP", "RUNNER_TOOL_CACHE", "GITHUB_ENV", "HOME"}
)


def variable(name: str) -> str:
    """A variable that the runner gives, and the workflow does not."""
    return f"\0${name}\0"


def unknown(source: str) -> str:
    """Something that only a run can tell. Slashes are hidden, so that it stays within one segment."""
    return "\0?" + show(source)[:80].replace("/", "\u2215") + "\0"


def show(text: str) -> str:
    return PLACEHOLDER.sub(
        lambda placeholder: (
            f"${{{placeholder[2]}}}" if placeholder[1] == "$" else placeholder[2].replace("\u2215", "/")
        ),
        text,
    )


def has_placeholders(text: str) -> bool:
    return "\0" in text


def leading_placeholder(text: str) -> tuple[str, str] | None:
    """`$` and a variable's name, or `?` and what is unknown."""
    return (placeholder[1], placeholder[2]) if (placeholder := PLACEHOLDER.match(text)) else None


def either(texts: Iterable[str]) -> Texts:
    found = tuple(dict.fromkeys(texts))
    if len(found) > _MOST_TEXTS or any(len(text) > _LONGEST for text in found):
        return (unknown("a value too large to follow"),)
    return found


def joined(parts: Iterable[Texts]) -> Texts:
    whole: Texts = ("",)
    for part in parts:
        whole = either(map("".join, itertools.product(whole, part)))
    return whole


def is_within(text: str, root: str) -> bool:
    path, folder = _segments(text), _segments(root)
    return path[: len(folder)] == folder and ".." not in path[len(folder) :]


def _segments(text: str) -> list[str]:
    # The checkout is a child of the runner's workspace, so one `..` from it is still inside that.
    text = text.replace(variable("GITHUB_WORKSPACE"), f"{variable('RUNNER_WORKSPACE')}/{variable('checkout')}")
    # A runner's folder is absolute, so it begins a segment wherever it stands.
    text = PLACEHOLDER.sub(
        lambda placeholder: (
            f"/{placeholder[0]}" if placeholder.start() and placeholder[2] in RUNNER_FOLDERS else placeholder[0]
        ),
        text,
    )
    first, *rest = text.replace("\\", "/").split("/")
    kept = [first]
    for segment in rest:
        if segment == ".." and len(kept) > 1 and kept[-1] != "..":
            kept.pop()
        elif segment not in ("", "."):
            kept.append(segment)
    return kept
