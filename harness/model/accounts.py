"""Finds the `user:password` in front of a host. People do not percent-encode it, so it may hold any of `@/:?#`."""

import re
from collections.abc import Iterator

# Each repeat is possessive or bounded, and each match is consumed, since the text may be an image's.
_WORD_WITH_AT = re.compile(r"(?<!\S)[^\s@]*+@\S*+")
_END_OF_URL = r"""["`]|'(?:[,:;)\]}]|$)|[,;|=/(&'][A-Za-z][\w+]{1,20}://"""
_IN_TEXT = re.compile(
    rf"://(?P<url>(?=[^/:@]*+[:@])(?:(?!{_END_OF_URL}).)++)"
    r"""|(?<![^'"=(,\[])(?P<bare>[\w.@+$%-]++:(?:(?!://)[^/'"])++/?)"""
)
_USER = re.compile(r"(?!(?:k8s|mailto):)[^\s/:=\[]*+:")  # a cluster's context is often named like admin@prod
_PORT = re.compile(r"\d{1,5}[/?#]")
_DIGEST = re.compile(r"sha\d++:|[0-9a-f]{12,}+$")
_SURE_HOST = re.compile(
    r"(?:[\w.-]{1,253}\.[A-Za-z]{2,63}|\d{1,3}(?:\.\d{1,3}){3}|localhost|\[[\w:]{2,45}\]|[\w.-]{1,253}:\d{1,5})(?![\w@-])"
)
_HOST_AND_MORE = re.compile(r"[\w.-]++(?::\d|/)")


def spans(text: str) -> Iterator[tuple[int, int]]:
    """Where accounts stand in any text. With no scheme, one counts only before a host with a port or a path."""
    for word in _WORD_WITH_AT.finditer(text):
        for found in _IN_TEXT.finditer(word[0]):
            kind = "url" if found["url"] else "bare"
            if length := _in_url(found[kind]) if kind == "url" else _in_bare(found[kind]):
                yield (start := word.start() + found.start(kind)), start + length


def replaced(text: str, by: str) -> str:
    """`by` stands for each account and its `@`."""
    pieces, position = [], 0
    for start, end in spans(text):
        pieces += [text[position:start], by]
        position = end + 1
    return "".join([*pieces, text[position:]])


def in_value(value: str) -> str:
    """The account in what is known to be one URL or image reference. Nothing else ends it: no space, and no quote."""
    if scheme := re.match(r"[A-Za-z][\w+]*+://", value):
        rest = value[scheme.end() :]
        return rest[: _in_url(rest)]
    if not (user := _USER.match(value)) or not (ends := _ends(value, user.end())):
        return ""
    return "" if _PORT.match(value, user.end()) and "/" not in value[ends[-1] :] else value[: ends[-1]]


def _ends(text: str, start: int) -> list[int]:
    return [at.start() for at in re.compile("@").finditer(text, start) if not _DIGEST.match(text, at.end())]


def _in_url(rest: str) -> int:
    """The length of the account, or 0. `rest` follows the `://`."""
    authority = rest.partition("/")[0]
    plain = max((end for end in _ends(rest, 0) if end < len(authority)), default=0)
    user, colon, _ = authority.partition(":")
    if not colon or "[" in user:
        return plain
    ends = _ends(rest, len(user))
    sure = [end for end in ends if _SURE_HOST.match(rest, end + 1)]
    if _PORT.match(rest, len(user) + 1):  # host:8443/a@b, unless `host` reads more like a user, and `b` like a host
        is_host = "@" not in user and ("." in user or user == "localhost")
        return (sure or (ends if "@" in user else ()) or [plain])[-1] if not is_host else plain
    return (sure or ends or [plain])[-1]


def _in_bare(word: str) -> int:
    user = _USER.match(word)
    ends = _ends(word, user.end()) if user else []
    return next((end for end in reversed(ends) if _HOST_AND_MORE.match(word, end + 1)), 0)
