"""Reads one word, or a heredoc, as its text, its variables and its command substitutions."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from harness.shell.lexer import Unbalanced, end_of

_NAME = re.compile(r"[A-Za-z_]\w*|\d|[@*#?$!-]", re.ASCII)
_BRACED = re.compile(r"(\w+)(:?[-+?=]|##?|%%?|//?|$)(.*)", re.DOTALL | re.ASCII)


@dataclass(frozen=True)
class Text:
    text: str
    quoted: bool
    is_literal: bool = False  # escaped, or in single quotes


@dataclass(frozen=True)
class Variable:
    """${name operator word}. It has no name in a form that is not followed, such as $@ or ${#A}."""

    source: str
    quoted: bool
    name: str = ""
    operator: str = ""
    word: str = ""

    @property
    def has_default(self) -> bool:
        return self.operator.endswith(("-", "="))

    @property
    def is_plain(self) -> bool:
        return not self.operator or self.operator.endswith("?")

    def is_set(self, value: str | None) -> bool:
        return bool(value) if self.operator.startswith(":") else value is not None


@dataclass(frozen=True)
class Substitution:
    source: str
    quoted: bool
    script: str


Part = Text | Variable | Substitution


def parts(raw: str, is_document: bool = False, escape: str = "\\", shell: bool = True) -> Iterator[Part]:
    """In a document, quotes are plain text. Docker has no ~ and no substitutions. Raises Unbalanced."""
    plain = re.compile(rf"""[^$`'"{re.escape(escape)}]+|.""", re.DOTALL)
    escapable = ("$", "`", escape, *'"' * (not is_document), *"\n" * shell)
    index, quoted = 0, is_document
    if shell and not is_document and raw[:2] in ("~", "~/"):
        yield Variable("~", True, "HOME")
        index = 1
    while (start := index) < len(raw):
        letter, after = raw[start], raw[start + 1 : start + 2]
        if letter == escape and (not quoted or after in escapable):
            index += 2
            if not shell or after != "\n":
                yield Text(after, True, is_literal=True)
        elif letter == "'" and not quoted:
            index = end_of(raw, start)
            yield Text(raw[start + 1 : index - 1], True, is_literal=True)
        elif letter == '"' and not is_document:
            index, quoted = index + 1, not quoted
            yield Text("", True)
        elif shell and raw.startswith(("`", "$("), start):
            opener = start + (letter == "$")
            index = end_of(raw, opener, shell=True)
            yield Substitution(raw[start:index], quoted, raw[opener + 1 : index - 1])
        elif raw.startswith("${", start):
            index = end_of(raw, start + 1, shell=shell)
            yield _variable(raw[start:index], raw[start + 2 : index - 1], quoted)
        elif letter == "$" and (name := _NAME.match(raw, start + 1)):
            index = name.end()
            yield _variable(raw[start:index], name[0], quoted)
        else:
            text = (plain.match(raw, start) or letter)[0]
            index += len(text)
            yield Text(text, quoted)
    if quoted and not is_document:
        raise Unbalanced('a " never closes')


def _variable(source: str, inside: str, quoted: bool) -> Variable:
    if not (found := _BRACED.fullmatch(inside)):
        return Variable(source, quoted)
    name, operator, word = found.groups()
    is_text = word.startswith("~") and (quoted or operator.startswith("/"))
    return Variable(source, quoted, name, operator, f"'~'{word[1:]}" if is_text else word)
