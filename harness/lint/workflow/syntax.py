"""Cuts a step's script into commands. Words keep their quotes, and `${{ }}` stays whole within them."""

import re
from dataclasses import dataclass, field
from functools import lru_cache

from harness.lint.workflow.expressions import EXPRESSION

_BLANK = re.compile(r"(?:[ \t]|\\\n)*(?:#[^\n]*)?")
_REDIRECT = re.compile(r"(\d?)(<<<|<<-?|&?>>|>&|<&|&?>\|?|<)")
_SEPARATOR = re.compile(r"&&|\|\||;;|[\n;&|()]")
_CLOSERS = {"$(": ")", "${": "}", '"': '"', "`": "`"}


@dataclass
class Command:
    line: int  # from 0, within the script
    after: str  # the operator before it
    words: list[str] = field(default_factory=list)
    outputs: list[str] = field(default_factory=list)
    here_word: str | None = None
    here_lines: list[tuple[int, str]] = field(default_factory=list)
    here_expands: bool = True
    piped: bool = False


@lru_cache(maxsize=256)
def commands(script: str) -> tuple[Command, ...]:
    """A subshell's brackets come back as commands of one word."""
    found = [Command(0, "\n")]
    waiting: list[tuple[Command, str]] = []
    at = line = counted = 0
    while (at := _skip_blank(script, at)) < len(script):
        line, counted = line + script.count("\n", counted, at), at
        command = found[-1]
        if not command.words and not command.outputs:
            command.line = line
        if redirect := _REDIRECT.match(script, at):
            start = _skip_blank(script, redirect.end())
            at = _word_end(script, start)
            target = script[start:at]
            if redirect[2] == "<<<":
                command.here_word = target
            elif redirect[2].startswith("<<"):
                delimiter = re.sub(r"""['"\\]""", "", target)
                command.here_expands = delimiter == target
                waiting.append((command, delimiter))
            elif ">" in redirect[2] and redirect[1] in ("", "1"):
                command.outputs.append(target)
        elif separator := _SEPARATOR.match(script, at):
            at, operator = separator.end(), separator[0]
            command.piped = operator == "|"
            if operator in "()":
                found.append(Command(line, command.after, [operator]))
            if operator != "\n" or command.words or command.outputs:  # `&&` carries over a line's end
                found.append(Command(line, operator))
            if operator == "\n":
                at = _read_here_documents(script, at, line + 1, waiting)
        else:
            start, at = at, _word_end(script, at)
            command.words.append(script[start:at])
    return tuple(command for command in found if command.words or command.outputs or command.piped)


def construct_end(text: str, start: int) -> int:
    """Just past the quote, escape, expression or substitution that opens at `start`."""
    closers: list[str] = []
    at = start
    while at < len(text):
        inside = closers[-1] if closers else ""
        if expression := EXPRESSION.match(text, at):
            at = expression.end()
        elif text[at] == inside:
            closers.pop()
            at += 1
        elif inside == "'":
            at += 1
        elif text[at] == "\\":
            at += 2
        elif opener := next((opener for opener in _CLOSERS if text.startswith(opener, at)), None):
            closers.append(_CLOSERS[opener])
            at += len(opener)
        else:
            if (text[at] == "'" and inside != '"') or (text[at] == "(" and inside == ")"):
                closers.append("'" if text[at] == "'" else ")")
            at += 1
        if not closers:
            break
    return min(at, len(text))


def _word_end(script: str, at: int) -> int:
    while at < len(script) and script[at] not in " \t\n;&|()<>":
        at = construct_end(script, at)
    return at


def _skip_blank(script: str, at: int) -> int:
    blank = _BLANK.match(script, at)
    return blank.end() if blank else at


def _read_here_documents(script: str, at: int, line: int, waiting: list[tuple[Command, str]]) -> int:
    for command, delimiter in waiting:
        while at < len(script):
            end = script.find("\n", at) % (len(script) + 1)
            text, at, line = script[at:end].lstrip("\t"), end + 1, line + 1
            if text == delimiter:
                break
            command.here_lines.append((line - 1, text))
    waiting.clear()
    return at
