"""Cuts shell text into words and operators. Words keep their quotes, since they are expanded only when reached."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)=(.*)", re.DOTALL | re.ASCII)
_OPERATOR = re.compile(r"&&|\|\||;;|([0-9]*)(?:<<<|<<-?|>>|>&|<&|>\||[<>])|&>>?|[;&|()\n]")
_SPACE = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_QUOTING = re.compile(r"""['"\\]""")
_CLOSERS = {"(": ")", "{": "}"}


class Unbalanced(ValueError):
    """A quote or a bracket never closes."""


@dataclass
class Token:
    text: str
    start: int = 0
    is_operator: bool = False
    descriptor: str = ""  # the 2 of 2>
    document: str | None = None  # the heredoc that this word names, once its line has ended
    document_start: int = 0

    @property
    def is_redirect(self) -> bool:
        return self.is_operator and self.text.startswith(("<", ">", "&>"))

    @property
    def is_output(self) -> bool:
        return self.is_redirect and ">" in self.text and self.descriptor in ("", "1")

    @property
    def is_quoted(self) -> bool:
        return bool(_QUOTING.search(self.text))


def tokens(text: str) -> Iterator[Token]:
    """Raises Unbalanced on reaching a word that never ends."""
    heredocs: list[tuple[str, Token]] = []
    index, previous = 0, ""
    while (space := _SPACE.match(text, index)) and (start := space.end()) < len(text):
        if operator := _OPERATOR.match(text, start):
            index, descriptor = operator.end(), operator[1] or ""
            token = Token(operator[0].removeprefix(descriptor), start, is_operator=True, descriptor=descriptor)
        else:
            index = end_of_word(text, start, " \t\n;&|()<>", shell=True)
            word = text[start:index]  # single quotes keep a line continuation, so `parts` sees to such a word
            token = Token(word if "'" in word else re.sub(r"(\\\\)|\\\n", r"\1", word), start)
            heredocs += [(previous, token)] if previous in ("<<", "<<-") else []
        yield token
        if (previous := token.text) == "\n":
            for opener, name in heredocs:
                index = _read_heredoc(text, index, name, strips_tabs=opener == "<<-")
            heredocs.clear()


def _read_heredoc(text: str, start: int, name: Token, strips_tabs: bool) -> int:
    last_line = "\t*" * strips_tabs + re.escape(unquoted(name.text))
    end = re.compile(rf"^{last_line}$\n?", re.MULTILINE).search(text, start)
    body = text[start : end.start() if end else None]
    name.document, name.document_start = re.sub(r"(?m)^\t+", "", body) if strips_tabs else body, start
    return end.end() if end else len(text)


def unquoted(heredoc_name: str) -> str:
    return _QUOTING.sub("", heredoc_name)


def end_of(raw: str, start: int, escape: str = "\\", shell: bool = False) -> int:
    """The index after the quote or bracket that closes the one at `start`. Only a shell has backticks."""
    opener = raw[start]
    closer, index = _CLOSERS.get(opener, opener), start + 1
    nested = ("'\"" + opener if opener in _CLOSERS else "") + "`" * shell
    while index < len(raw) and raw[index] != closer:
        index = index + 1 if opener == "'" else _step(raw, index, nested, escape, shell)
    if index >= len(raw):
        raise Unbalanced(f"a {opener} never closes")
    return index + 1


def end_of_word(raw: str, index: int, stops: str = " \t\n", escape: str = "\\", shell: bool = False) -> int:
    while index < len(raw) and raw[index] not in stops:
        index = _step(raw, index, "'\"" + "`" * shell, escape, shell)
    return min(index, len(raw))


def _step(raw: str, index: int, openers: str, escape: str, shell: bool) -> int:
    if raw[index] == escape:
        return index + 2
    if raw[index] in openers:
        return end_of(raw, index, escape, shell)
    return end_of(raw, index + 1, escape, shell) if raw.startswith(("$(", "${"), index) else index + 1


def split(raw: str, escape: str = "\\") -> list[str]:
    """Into words, as Docker does: at spaces alone."""
    words, index = [], 0
    while index < len(raw):
        end = end_of_word(raw, index, escape=escape)
        if end > index:
            words.append(raw[index:end])
        index = end + 1
    return words
