"""Rewrites one of Go's regular expressions as a scenario's, which then matches the same texts.

The two differ where they look alike: in Go ^ and $ are the ends of the whole text, and \\d, \\w, \\s and \\b
know only ASCII.
"""

import re
import sys
from collections.abc import Iterator
from dataclasses import dataclass

Ranges = list[tuple[int, int]]

_NAMED = {  # each pair of characters is a range
    "alnum": "09AZaz",
    "alpha": "AZaz",
    "ascii": "\x00\x7f",
    "blank": "\t\t  ",
    "cntrl": "\x00\x1f\x7f\x7f",
    "digit": "09",
    "graph": "!~",
    "lower": "az",
    "print": " ~",
    "punct": "!/:@[`{~",
    "space": "\t\r  ",
    "upper": "AZ",
    "word": "09AZ__az",
    "xdigit": "09AFaf",
}
_PERL = {"d": _NAMED["digit"], "s": "\t\n\f\r  ", "w": _NAMED["word"]}
_CONTROLS = {"a": 7, "f": 12, "n": 10, "r": 13, "t": 9, "v": 11}
_ASSERTIONS = {"A": r"\A", "z": r"\Z", "b": r"(?a:\b)", "B": r"(?!(?a:\b))"}
_IN_A_LINE = r"(?:(?!\Z)|(?<=.))"  # no line follows the last line break, and an empty text has none
_NEWLINE = 10
_MOST_REPEATS = 1000
_DEEPEST = 100
_REPEAT = re.compile(r"(?:[*+?]|\{(0|[1-9][0-9]*)(?:,(0|[1-9][0-9]*)?)?\})\??")
_GROUP = re.compile(r"\((?:\?P?<\w+>|\?([imsU]*)(?:-([imsU]+))?([:)])|(?!\?))", re.ASCII)
_CODE = re.compile(r"\\(?:(0[0-7]{0,2}|[1-7][0-7]{1,2})|x([0-9a-fA-F]{2})|x\{([0-9a-fA-F]+)\})")
_POSIX = re.compile(r"\[:(\^?)(.*?):\]", re.DOTALL)


class Untranslatable(Exception):
    pass


def _invalid(what: str) -> Untranslatable:
    return Untranslatable(f"{what} is not valid in Go's regular expressions, so this test could never pass")


@dataclass
class _Atom:
    text: str
    folds: bool = False
    is_bare: bool = False  # a repeat cannot follow it without a group around it


def quoted(text: str) -> str:
    return "".join(_spelt(ord(character)) for character in text)


def translate(pattern: str, by_line: bool = False) -> str:
    """`by_line` is for one that Go tries on each line, without its line end."""
    folds = pattern.startswith("(?i)")
    reader = _Reader(pattern, folds, by_line)
    text = reader.alternatives(frozenset(), 0)
    if reader.at < len(pattern):
        raise _invalid("a ) with no (")
    if by_line and re.search(text, ""):
        text = f"{_IN_A_LINE}(?:{text})"
    return "(?i)" * folds + text or "(?:)"


class _Reader:
    def __init__(self, pattern: str, folds: bool, by_line: bool) -> None:
        self.at = 0
        self._by_line = by_line
        self._pattern = pattern
        self._folds = folds  # as the whole of the Python pattern does

    def alternatives(self, flags: frozenset[str], depth: int) -> str:
        if depth > _DEEPEST:
            raise Untranslatable(f"groups are nested deeper than the limit of {_DEEPEST}")
        branches: list[list[_Atom]] = [[]]
        was_repeat = False
        while self.at < len(self._pattern) and not self._ahead(")"):
            atoms = branches[-1]
            if repeat := self._take(_REPEAT):
                if not atoms or was_repeat or not _is_possible(repeat):
                    raise _invalid(f"the repeat {repeat[0]} at character {repeat.start() + 1}")
                last = atoms[-1]
                atoms[-1] = _Atom((f"(?:{last.text})" if last.is_bare else last.text) + repeat[0], last.folds, True)
            elif self._skip("|"):
                branches.append([])
            elif self._ahead("("):
                if not (group := self._take(_GROUP)):
                    raise _invalid(self._pattern[self.at : self.at + 4] + "…")
                changed = flags.union(group[1] or "").difference(group[2] or "")
                if group[3] == ")":
                    flags = changed
                else:
                    inner = self.alternatives(changed, depth + 1)
                    if not self._skip(")"):
                        raise _invalid("a ( with no )")
                    atoms.append(_Atom(f"({inner})", self._folds))
            else:
                atoms += self._atoms(flags)
            was_repeat = bool(repeat)
        return "|".join(self._joined(atoms, is_outermost=not depth) for atoms in branches)

    def _joined(self, atoms: list[_Atom], is_outermost: bool) -> str:
        # A search needs no .* in front, and Python's would take time by the square of a line's length.
        if is_outermost and len(atoms) > 1 and atoms[0].text in (".*", ".*?", "(?s:.)*"):
            atoms = atoms[1:]
        text, folds = "", self._folds
        for atom in [*atoms, _Atom("", self._folds)]:
            if atom.folds != folds:
                text += ")" if atom.folds == self._folds else "(?i:" if atom.folds else "(?-i:"
            text, folds = text + atom.text, atom.folds
        return text

    def _atoms(self, flags: frozenset[str]) -> Iterator[_Atom]:
        folds, escaped = "i" in flags, self._pattern[self.at + 1 : self.at + 2] if self._ahead("\\") else ""
        if self._by_line and (self._skip("^") or self._skip(r"\A")):
            yield _Atom("^", folds, True)
        elif self._by_line and (self._skip("$") or self._skip(r"\z")):
            yield _Atom(r"(?=\r?$)", folds, True)
        elif self._skip("^"):
            yield _Atom("^" if "m" in flags else r"\A", folds, True)
        elif self._skip("$"):
            yield _Atom("$" if "m" in flags else r"\Z", folds, True)
        elif self._skip("."):
            yield _Atom("(?s:.)" if "s" in flags and not self._by_line else ".", folds)
        elif self._skip("["):
            yield _Atom(self._set(folds), folds)
        elif self._skip(r"\Q"):
            text = self._pattern[self.at :].partition(r"\E")[0]
            self.at += len(text)
            self._skip(r"\E")
            yield from (_Atom(self._one(ord(character)), folds) for character in text)
        elif escaped in _ASSERTIONS:
            self.at += 2
            yield _Atom(_ASSERTIONS[escaped], folds, True)
        elif escaped.lower() in _PERL:
            self.at += 2
            yield _Atom(self._any_of(_ranges(_PERL[escaped.lower()]), escaped.isupper()), folds)
        else:
            yield _Atom(self._one(self._character()), folds)

    def _set(self, folds: bool) -> str:
        negated = self._skip("^")
        ranges: Ranges = []
        while not (ranges and self._skip("]")):
            escaped = self._pattern[self.at + 1 : self.at + 2] if self._ahead("\\") else ""
            if posix := self._take(_POSIX):
                if posix[2] not in _NAMED:
                    raise _invalid(posix[0])
                ranges += _outside(_NAMED[posix[2]], folds) if posix[1] else _ranges(_NAMED[posix[2]])
            elif escaped.lower() in _PERL:
                self.at += 2
                ranges += _outside(_PERL[escaped.lower()], folds) if escaped.isupper() else _ranges(_PERL[escaped])
            else:
                low = self._character()
                high = self._character() if not self._ahead("-]") and self._skip("-") else low
                if high < low:
                    raise _invalid(f"the range {chr(low)}-{chr(high)}")
                ranges.append((low, high))
        return self._any_of(ranges, negated)

    def _one(self, code: int) -> str:
        return self._any_of([(code, code)], negated=False) if self._by_line and code == _NEWLINE else _spelt(code)

    def _any_of(self, ranges: Ranges, negated: bool) -> str:
        if not self._by_line or negated == any(low <= _NEWLINE <= high for low, high in ranges):
            return _bracketed(ranges, negated)
        if negated:
            return _bracketed([*ranges, (_NEWLINE, _NEWLINE)], negated)
        sides = (side for low, high in ranges for side in ((low, min(high, 9)), (max(low, 11), high)))
        kept = [(low, high) for low, high in sides if low <= high]
        return _bracketed(kept, negated) if kept else r"[^\s\S]"

    def _character(self) -> int:
        if code := self._take(_CODE):
            number = int(code[1], 8) if code[1] else int(code[2] or code[3], 16)
            if number > sys.maxunicode:
                raise _invalid(code[0])
            return number
        is_escape = self._skip("\\")
        character = self._pattern[self.at : self.at + 1]
        self.at += 1
        if not character:
            raise _invalid("a \\ at the end" if is_escape else "a [ with no ]")
        if is_escape and character in "pP":
            raise Untranslatable(f"Python has no Unicode classes such as \\{character}L; list the characters instead")
        if is_escape and character not in _CONTROLS and (character.isalnum() or not character.isascii()):
            raise _invalid(f"\\{character}")
        return _CONTROLS.get(character, ord(character)) if is_escape else ord(character)

    def _ahead(self, text: str) -> bool:
        return self._pattern.startswith(text, self.at)

    def _skip(self, text: str) -> bool:
        if found := self._ahead(text):
            self.at += len(text)
        return found

    def _take(self, syntax: re.Pattern[str]) -> re.Match[str] | None:
        if found := syntax.match(self._pattern, self.at):
            self.at = found.end()
        return found


def _is_possible(repeat: re.Match[str]) -> bool:
    bounds = [int(number[:9]) for number in repeat.groups() if number]
    return bounds == sorted(bounds) and max(bounds, default=0) <= _MOST_REPEATS


def _ranges(pairs: str) -> Ranges:
    return [(ord(low), ord(high)) for low, high in zip(pairs[::2], pairs[1::2], strict=True)]


def _outside(pairs: str, folds: bool) -> Ranges:
    """Go folds case before it negates. A few letters outside ASCII fold to letters inside it."""
    has_letters = any(chr(code).isalpha() for low, high in _ranges(pairs) for code in range(low, high + 1))
    ranges: Ranges = []
    start = 0
    for low, high in sorted(_ranges(pairs + "AZaz\u0130\u0131\u017f\u017f\u212a\u212a" * (folds and has_letters))):
        ranges += [(start, low - 1)] if start < low else []
        start = max(start, high + 1)
    return [*ranges, (start, sys.maxunicode)]


def _bracketed(ranges: Ranges, negated: bool) -> str:
    inside = ("-".join(_spelt(code, "\\]^-[&~|") for code in dict.fromkeys(ends)) for ends in ranges)
    return f"[{'^' * negated}{''.join(inside)}]"


def _spelt(code: int, special: str = "\\.^$*+?{}[]|()") -> str:
    character = chr(code)
    return (
        "\\" + character if character in special else character if character.isprintable() else ascii(character)[1:-1]
    )
