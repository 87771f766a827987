"""Fills in a word's variables, as Docker and the shell both do."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from fnmatch import fnmatchcase

from harness.shell.parts import Part, Substitution, Text, Variable, parts

UNKNOWN = "\ufffd"  # stands for text that only a build or a run would know
_LONGEST = 100_000  # a variable that doubles on each line must not fill the memory


@dataclass(frozen=True)
class Field:
    text: str
    is_glob: bool = False


@dataclass(frozen=True)
class Expander:
    value: Callable[[str], str | None]  # None for a variable that nothing is known to set
    unset: Callable[[str], str]  # what such a variable reads as, where no default is given
    escape: str = "\\"
    output: Callable[[str], str] | None = None  # of $(...), which only a shell has

    def text(self, raw: str) -> str:
        return "".join(text for text, _ in self._pieces(raw))

    def document(self, raw: str) -> str:
        return "".join(text for text, _ in self._pieces(raw, is_document=True))

    def fields(self, raw: str) -> list[Field]:
        fields: list[Field] = []
        joins = False
        for text, quoted in self._pieces(raw):
            for index, part in enumerate([text] if quoted else re.split(r"\s+", text)):
                joins = joins and not index
                if part or quoted:
                    before = fields.pop() if joins else Field("")
                    fields.append(Field(before.text + part, before.is_glob or (not quoted and has_glob(part))))
                    joins = True
        return fields

    def _pieces(self, raw: str, is_document: bool = False) -> list[tuple[str, bool]]:
        pieces, size = [], 0
        for part in parts(raw, is_document, self.escape, shell=bool(self.output)):
            text = self._expanded(part)
            if (size := size + len(text)) > _LONGEST + len(raw):
                return [(UNKNOWN, True)]
            pieces.append((text, part.quoted))
        return pieces

    def _expanded(self, part: Part) -> str:
        match part:
            case Text():
                return part.text
            case Substitution() if self.output:
                return self.output(part.script)
            case Variable() if part.name:
                return self._variable(part)
        return UNKNOWN

    def _variable(self, part: Variable) -> str:
        value = self.value(part.name)
        if part.has_default:
            return (value or "") if part.is_set(value) else self.text(part.word)
        if part.operator.endswith("+"):
            return UNKNOWN if value == UNKNOWN else self.text(part.word) if part.is_set(value) else ""
        value = self.unset(part.name) if value is None else value
        return value if part.is_plain else _edited(value, part.operator, self.text(part.word))


def has_glob(text: str) -> bool:
    return bool(re.search(r"[*?]|\[.+\]", text[:4096]))


def _edited(value: str, operator: str, word: str) -> str:
    if UNKNOWN in value + word or len(value) > 4096:
        return UNKNOWN
    if operator.startswith("/"):
        old, _, new = word.partition("/")
        return UNKNOWN if has_glob(old) or not old else value.replace(old, new, -1 if operator == "//" else 1)
    cuts = range(len(value) + 1) if operator in ("#", "%%") else range(len(value), -1, -1)
    if operator.startswith("#"):
        return next((value[cut:] for cut in cuts if fnmatchcase(value[:cut], word)), value)
    return next((value[:cut] for cut in cuts if fnmatchcase(value[cut:], word)), value)


def shown(text: str) -> str:
    return text.replace(UNKNOWN, "…")
