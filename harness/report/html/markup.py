"""Markup that escapes whatever is not markup already.

A template engine would take longer to import than a whole page takes to write.
"""

import re
from collections.abc import Iterable
from typing import LiteralString
from urllib.parse import quote

from harness.report import text


class Html(str):
    """Only this module makes one. Any string operation on it gives plain text again."""

    __slots__ = ()


NOTHING = Html()


def fill(template: LiteralString, *values: object) -> Html:
    """Like `str.format`, with every value escaped. Attributes take double quotes, and URLs come from `address`."""
    return Html(template.format(*[value if type(value) is Html else _escaped(str(value)) for value in values]))


def joined(parts: Iterable[Html], between: LiteralString = "") -> Html:
    return Html(between.join([part if type(part) is Html else _escaped(part) for part in parts if part]))


def prose(words: str) -> Html:
    """Text in which `this` is code."""
    parts = re.split(r"`([^`\n]+)`", words)
    return joined(fill("<code>{}</code>" if place % 2 else "{}", part) for place, part in enumerate(parts))


def address(*path: str) -> str:
    """A file near the page. No name can give it a scheme or a host."""
    return "./" + quote("/".join(filter(None, path)), errors="replace")


def stylesheet(rules: str) -> Html:
    return Html(f"<style>{rules}</style>")


def _escaped(words: str) -> str:
    if not words.isprintable() or "::" in words or "##" in words:  # most text can skip the slow part
        words = text.printable(words)
    return words.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;").replace('"', "&quot;")
