"""Splits a Dockerfile into instructions."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass

from harness.shell.lexer import Unbalanced, end_of_word, split, unquoted

_KEYWORDS = frozenset({
    "ADD", "ARG", "CMD", "COPY", "ENTRYPOINT", "ENV", "EXPOSE", "FROM", "HEALTHCHECK", "LABEL", "MAINTAINER",
    "ONBUILD", "RUN", "SHELL", "STOPSIGNAL", "USER", "VOLUME", "WORKDIR",
})  # fmt: skip
_DIRECTIVE = re.compile(r"#\s*(syntax|escape|check)\s*=\s*(\S.*)", re.IGNORECASE)
_HEREDOC = re.compile(r"\d*<<(-?)([^<]+)")


class Malformed(Exception):
    """No builder would accept this line."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(cause)
        self.line = line
        self.cause = cause


@dataclass(frozen=True)
class Heredoc:
    opener: str
    name: str
    body: str
    expands: bool


@dataclass(frozen=True)
class Instruction:
    line: int
    keyword: str
    flags: tuple[tuple[str, str], ...]
    text: str
    heredocs: tuple[Heredoc, ...] = ()

    @property
    def json(self) -> list[str] | None:
        try:
            value = json.loads(self.text) if self.text.startswith("[") else None
        except (ValueError, RecursionError):
            return None
        return value if isinstance(value, list) and all(isinstance(item, str) for item in value) else None

    def flag(self, name: str) -> list[str]:
        return [value for key, value in self.flags if key == name]


@dataclass(frozen=True)
class Dockerfile:
    escape: str
    instructions: tuple[Instruction, ...]


def parse(text: str) -> Dockerfile:
    rows, escape = text.split("\n"), "\\"
    for row in rows:
        if not (directive := _DIRECTIVE.fullmatch(row.strip())):
            break
        if directive[1].lower() == "escape" and directive[2] == "`":
            escape = "`"
    lines = enumerate(rows, 1)
    instructions = []
    for number, row in lines:
        if not _is_blank(row):
            instructions.append(_instruction(number, _joined(row, lines, escape), lines))
    return Dockerfile(escape, tuple(instructions))


def _is_blank(row: str) -> bool:
    return row.lstrip()[:1] in ("", "#")


def _joined(row: str, lines: Iterator[tuple[int, str]], escape: str) -> str:
    pieces = []
    while row.rstrip(" \t").endswith(escape):
        pieces.append(row.rstrip(" \t")[:-1])
        row = next((row for _, row in lines if not _is_blank(row)), "")
    return "".join([*pieces, row]).strip()


def _instruction(line: int, whole: str, lines: Iterator[tuple[int, str]]) -> Instruction:
    keyword, text = [*whole.split(None, 1), "", ""][:2]
    keyword = keyword.upper()
    if keyword not in _KEYWORDS:  # the word is not repeated: this may be no Dockerfile, and hold anything
        raise Malformed(line, "this is not an instruction; is a \\ missing on the line before?")
    if keyword == "ONBUILD":
        inner = _instruction(line, text, lines)
        return Instruction(line, f"ONBUILD {inner.keyword}", inner.flags, inner.text, inner.heredocs)
    flags = []
    while text.startswith("--"):
        try:
            end = end_of_word(text, 0)
        except Unbalanced as error:
            raise Malformed(line, str(error)) from None
        name, _, value = text[2:end].partition("=")
        flags.append((name, value))
        text = text[end:].lstrip()
    if not text and keyword not in ("CMD", "ENTRYPOINT", "RUN"):
        raise Malformed(line, f"{keyword} needs an argument")
    heredocs = _heredocs(line, text, lines) if keyword in ("RUN", "COPY", "ADD") and "<<" in text else ()
    return Instruction(line, keyword, tuple(flags), text, tuple(heredocs))


def _heredocs(line: int, text: str, lines: Iterator[tuple[int, str]]) -> Iterator[Heredoc]:
    try:
        words = split(text)
    except Unbalanced:
        return
    for opener in filter(None, map(_HEREDOC.fullmatch, words)):
        name, body = unquoted(opener[2]), []
        for _, row in lines:
            row = row.lstrip("\t") if opener[1] else row
            if row == name:
                break
            body.append(row + "\n")
        else:
            raise Malformed(line, f"the heredoc {name} never ends")
        yield Heredoc(opener[0], name, "".join(body), expands=name == opener[2])
