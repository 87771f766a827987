"""Quotes and variables, as Docker and the shell both read them."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

UNKNOWN = "\ufffd"  # stands for text that only a build would know
_LONGEST = 100_000  # a variable that doubles on each line must not fill the memory
_NAME = re.compile(r"[A-Za-z_]\w*|\d|[@*#?$!-]", re.ASCII)
_BRACED = re.compile(r"(\w+)(:?[-+?=]|##?|%%?|//?|$)(.*)", re.DOTALL | re.ASCII)
_CLOSERS = {"(": ")", "{": "}"}


class Unbalanced(ValueError):
    """A quote or a bracket never closes."""


@dataclass(frozen=True)
class Field:
    text: str
    is_glob: bool = False


@dataclass(frozen=True)
class Expander:
    value: Callable[[str], str | None]  # None for a variable that nothing in the Dockerfile sets
    unset: Callable[[str], str]  # what such a variable reads as, where no default is given
    escape: str = "\\"
    output: Callable[[str], str] | None = None  # of $(...), which only a shell has

    def text(self, raw: str) -> str:
        return "".join(text for text, _ in self._pieces(raw))

    def document(self, raw: str) -> str:
        """A heredoc, in which quotes are plain text."""
        return "".join(text for text, _ in self._pieces(raw, quotes=False))

    def fields(self, raw: str) -> list[Field]:
        fields: list[Field] = []
        joins = False
        for text, quoted in self._pieces(raw):
            for index, part in enumerate([text] if quoted else re.split(r"\s+", text)):
                joins = joins and not index
                if part or quoted:
                    before = fields.pop() if joins else Field("")
                    fields.append(Field(before.text + part, before.is_glob or (not quoted and part_globs(part))))
                    joins = True
        return fields

    def _pieces(self, raw: str, quotes: bool = True) -> list[tuple[str, bool]]:
        pieces: list[tuple[str, bool]] = []
        plain = re.compile(rf"""[^$`'"{re.escape(self.escape)}]+|.""", re.DOTALL)
        index, size, quoted = 0, 0, not quotes
        while index < len(raw):
            letter, after = raw[index], raw[index + 1 : index + 2]
            if letter == self.escape and (not quoted or after in ("$", "`", self.escape, '"' if quotes else "$")):
                piece, index = (after, True), index + 2
            elif letter == "'" and not quoted:
                end = end_of(raw, index)
                piece, index = (raw[index + 1 : end - 1], True), end
            elif letter == '"' and quotes:
                piece, index, quoted = ("", True), index + 1, not quoted
            elif letter == "$" or (letter == "`" and self.output):
                text, index = self._substitution(raw, index)
                piece = (text, quoted)
            else:
                text = (plain.match(raw, index) or raw[index])[0]
                piece, index = (text, quoted), index + len(text)
            if (size := size + len(piece[0])) > _LONGEST + len(raw):
                return [(UNKNOWN, True)]
            pieces.append(piece)
        if quoted and quotes:
            raise Unbalanced('a " never closes')
        return pieces

    def _substitution(self, raw: str, index: int) -> tuple[str, int]:
        if self.output and (raw[index] == "`" or raw.startswith("$(", index)):
            start = index if raw[index] == "`" else index + 1
            end = end_of(raw, start)
            return self.output(raw[start + 1 : end - 1]), end
        if raw.startswith("${", index):
            end = end_of(raw, index + 1)
            return self._braced(raw[index + 2 : end - 1]), end
        if name := _NAME.match(raw, index + 1):
            return self._braced(name[0]), name.end()
        return "$", index + 1

    def _braced(self, inside: str) -> str:
        if not (found := _BRACED.fullmatch(inside)):
            return UNKNOWN
        name, operator, word = found.groups()
        value = self.value(name)
        is_set = bool(value) if operator.startswith(":") else value is not None
        if operator.endswith(("-", "=")):
            return (value or "") if is_set else self.text(word)
        if operator.endswith("+"):
            return UNKNOWN if value == UNKNOWN else self.text(word) if is_set else ""
        value = self.unset(name) if value is None else value
        return value if not operator or operator.endswith("?") else _edited(value, operator, self.text(word))


def part_globs(text: str) -> bool:
    return bool(re.search(r"[*?]|\[.+\]", text[:4096]))


def _edited(value: str, operator: str, word: str) -> str:
    if UNKNOWN in value + word or len(value) > 4096:
        return UNKNOWN
    if operator.startswith("/"):
        old, _, new = word.partition("/")
        return UNKNOWN if part_globs(old) or not old else value.replace(old, new, -1 if operator == "//" else 1)
    cuts = range(len(value) + 1) if operator in ("#", "%%") else range(len(value), -1, -1)
    if operator.startswith("#"):
        return next((value[cut:] for cut in cuts if fnmatchcase(value[:cut], word)), value)
    return next((value[:cut] for cut in cuts if fnmatchcase(value[cut:], word)), value)


def end_of(raw: str, start: int, escape: str = "\\") -> int:
    """The index after the quote or bracket that closes the one at `start`."""
    opener = raw[start]
    closer, index = _CLOSERS.get(opener, opener), start + 1
    while index < len(raw):
        letter = raw[index]
        if letter == closer:
            return index + 1
        if opener == "'":
            index += 1
        elif letter == escape:
            index += 2
        elif raw.startswith(("$(", "${"), index):
            index = end_of(raw, index + 1, escape)
        elif opener in _CLOSERS and letter in ("'", '"', opener):
            index = end_of(raw, index, escape)
        else:
            index += 1
    raise Unbalanced(f"a {opener} never closes")


def end_of_word(raw: str, index: int, stops: str = " \t\n", escape: str = "\\") -> int:
    while index < len(raw) and raw[index] not in stops:
        if raw[index] == escape:
            index += 2
        elif raw[index] in "'\"`":
            index = end_of(raw, index, escape)
        elif raw.startswith(("$(", "${"), index):
            index = end_of(raw, index + 1, escape)
        else:
            index += 1
    return min(index, len(raw))


def split(raw: str, escape: str = "\\") -> list[str]:
    """Into words, which keep their quotes."""
    words, index = [], 0
    while index < len(raw):
        end = end_of_word(raw, index, escape=escape)
        if end > index:
            words.append(raw[index:end])
        index = end + 1
    return words


def shown(text: str) -> str:
    return text.replace(UNKNOWN, "…")
