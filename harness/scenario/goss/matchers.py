"""goss's matchers, as the values and the patterns of a scenario."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from harness.documents.document import Literal, Value
from harness.scenario import re2

_TRUTHS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}
_ANYTHING = "(?s:.)"
_AROUND = {"equal": (True, True), "have-prefix": (True, False), "have-suffix": (False, True)}


class Unconvertible(Exception):
    """The message says why."""


class Pattern(NamedTuple):
    text: str
    is_wanted: bool = True


def _named(matcher: Value) -> tuple[str, Value]:
    """A bare value means `equal`, and a bare list `contain-elements`."""
    if not isinstance(matcher, dict):
        return "contain-elements" if isinstance(matcher, list) else "equal", matcher
    if len(matcher) != 1:
        raise Unconvertible("goss takes one matcher at each level; join several with `and`")
    return next(iter(matcher.items()))


def _no_equal(name: str) -> Unconvertible:
    return Unconvertible(f"no check takes the matcher `{name[:40]}` there")


def _text(value: Value) -> str:
    if not isinstance(value, str):
        raise Unconvertible("expected a single value")
    return value


def items(value: Value) -> list[Value]:
    if not isinstance(value, list):
        raise Unconvertible("expected a list")
    return value


def _all_of(matcher: Value) -> Iterator[tuple[str, Value]]:
    name, argument = _named(matcher)
    if name == "and":
        yield from (each for item in items(argument) for each in _all_of(item))
    else:
        yield name, argument


def plain(matcher: Value) -> str:
    """The one value that it matches."""
    name, argument = _named(matcher)
    if name != "equal":
        raise _no_equal(name)
    return _text(argument)


def truth(matcher: Value) -> bool:
    name, argument = _named(matcher)
    if name == "not":
        return not truth(argument)
    if (word := plain(matcher).lower()) not in _TRUTHS:
        raise Unconvertible("expected true or false")
    return _TRUTHS[word]


def number(matcher: Value) -> int:
    if not re.fullmatch(r"[0-9]{1,18}(\.0+)?", text := plain(matcher)):
        raise Unconvertible("expected a whole number")
    return int(text.partition(".")[0])


def bounds(matcher: Value) -> tuple[int, int | None]:
    """The least and the greatest number that it matches."""
    lows, highs = [0], []
    for name, argument in _all_of(matcher):
        if name not in ("equal", "gt", "ge", "lt", "le"):
            raise _no_equal(name)
        lows += [number(argument) + (name == "gt")] if name in ("equal", "gt", "ge") else []
        highs += [number(argument) - (name == "lt")] if name in ("equal", "lt", "le") else []
    if highs and min(highs) < max(lows):
        raise Unconvertible("no number matches it")
    return max(lows), min(highs, default=None)


def members(matcher: Value) -> tuple[list[str], list[str], list[str] | None]:
    """Of a list: what must be in it, what must not, and all that it may hold if that is said."""
    wanted: list[str] = []
    unwanted, only = list[str](), None
    for name, argument in _all_of(matcher):
        if name in ("contain-elements", "contain-element"):
            wanted += map(plain, [argument] if name == "contain-element" else items(argument))
        elif name == "consist-of" and only is None:
            only = [plain(item) for item in items(argument)]
        elif name == "not" and (inner := members(argument))[1:] == ([], None) and len(inner[0]) == 1:
            unwanted += inner[0]
        else:
            raise _no_equal(name)
    return wanted, unwanted, only


def of_stream(matcher: Value) -> list[Pattern]:
    """For output, a file or a body. A list is tried line by line; anything else is held against the whole text."""
    return list(_of_lines(matcher)) if isinstance(matcher, list) else of_text(matcher)


def _of_lines(patterns: list[Value]) -> Iterator[Pattern]:
    for pattern in filter(None, map(_text, patterns)):
        is_wanted = not pattern.startswith("!")
        if pattern.startswith(("/", "!/")) and pattern.endswith("/"):
            yield Pattern(_translated(pattern.removeprefix("!")[1:-1], by_line=True), is_wanted)
        elif "\n" in pattern:
            raise Unconvertible("goss looks in one line at a time, so it never finds a pattern with a line break")
        else:
            yield Pattern(re2.quoted(pattern.lstrip("\\/!")) or _ANYTHING, is_wanted)


def of_text(matcher: Value) -> list[Pattern]:
    """All must hold."""
    found: list[Pattern] = []
    for name, argument in _all_of(matcher):
        if name == "not":
            inner = _as_one(of_text(argument))
            found.append(Pattern(inner.text, not inner.is_wanted))
        elif name == "or":
            either = "|".join(_ahead(_as_one(of_text(item))) for item in items(argument))
            found.append(Pattern(rf"\A(?:{either or '(?!)'})"))
        elif name == "have-patterns":
            found += _of_lines(items(argument))
        elif name == "contain-element":
            found.append(Pattern(_simple(*_named(argument), is_a_line=True)))
        elif name == "contain-elements":
            lines = [plain(item) for item in items(argument)]
            if len(set(lines)) < len(lines):
                raise Unconvertible("no check counts how often a line occurs")
            found += (Pattern(_simple("equal", line, is_a_line=True)) for line in lines)
        else:
            found.append(Pattern(_simple(name, argument, is_a_line=False)))
    return found


def _simple(name: str, argument: Value, is_a_line: bool) -> str:
    if name not in (*_AROUND, "contain-substring", "match-regexp"):
        raise _no_equal(name)
    text = _text(argument)
    if name == "match-regexp":
        return _translated(text, is_a_line)
    if name == "equal" and isinstance(text, Literal):
        raise Unconvertible(f"without quotes, goss does not compare {text} as text")
    if is_a_line and "\n" in text:
        raise Unconvertible("no line holds a line break")
    (starts, ends), (start, end) = _AROUND.get(name, (False, False)), "^$" if is_a_line else (r"\A", r"\Z")
    return start * starts + re2.quoted(text) + end * ends or "(?:)"


def _as_one(patterns: list[Pattern]) -> Pattern:
    return patterns[0] if len(patterns) == 1 else Pattern(r"\A" + "".join(map(_ahead, patterns)))


def _ahead(pattern: Pattern) -> str:
    """Holds at the start of a text if the pattern holds of it."""
    group = f"(?i:{pattern.text[4:]})" if pattern.text.startswith("(?i)") else f"(?:{pattern.text})"
    return f"(?{'=' if pattern.is_wanted else '!'}{_ANYTHING}*?{group})"


def _translated(pattern: str, by_line: bool) -> str:
    try:
        return re2.translate(pattern, by_line)
    except re2.Untranslatable as error:
        raise Unconvertible(str(error)) from None
