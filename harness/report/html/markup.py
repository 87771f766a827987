"""Markup that escapes whatever is not markup already.

Every run writes its page with this, since jinja2 takes 30 ms to import. The templates share its parts.
"""

import re
from collections.abc import Iterable
from typing import LiteralString
from urllib.parse import quote

from harness.report import text


class Html(str):
    """Only this module makes one. Any string operation on it gives plain text again."""

    __slots__ = ()

    def __html__(self) -> str:
        return self


NOTHING = Html()


def fill(template: LiteralString, *values: object) -> Html:
    """Like `str.format`, with every value escaped. Attributes take double quotes, and URLs come from `address`."""
    return Html(template.format(*[_escaped(value) for value in values]))


def joined(parts: Iterable[Html], between: LiteralString = "") -> Html:
    return Html(between.join([_escaped(part) for part in parts if part]))


def prose(words: str) -> Html:
    """Text in which `this` is code."""
    parts = re.split(r"`([^`\n]+)`", words)
    return joined(fill("<code>{}</code>" if place % 2 else "{}", part) for place, part in enumerate(parts))


def address(*path: str) -> str:
    """A file near the page. No name can give it a scheme or a host."""
    return "./" + quote("/".join(filter(None, path)), errors="replace")


def stylesheet(rules: str) -> Html:
    return Html(f"<style>{rules}</style>")


def printable(value: object) -> str:
    """Markup, ours or jinja2's, as it is. Anything else as text with no control characters, yet to be escaped."""
    if isinstance(value, str) and hasattr(value, "__html__"):
        return value
    words = str(value)
    is_plain = words.isprintable() and "::" not in words and "##" not in words  # most text can skip the slow part
    return words if is_plain else text.printable(words)


def _escaped(value: object) -> str:
    if hasattr(words := printable(value), "__html__"):
        return words
    return words.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace('"', "&quot;")
