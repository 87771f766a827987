"""Groups the tokens of a step's script into commands, each with its line."""

from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise

from harness.lint.workflow.expressions import masked, unmasked
from harness.shell.lexer import Token, Unbalanced, tokens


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
    """A subshell's brackets come back as commands of one word. Like a shell, it stops at a word that never ends."""
    read = [Token("")]
    with suppress(Unbalanced, RecursionError):
        read.extend(tokens(masked(script)))
    offsets = sorted({offset for token in read for offset in (token.start, token.document_start)})
    lines = {0: 0}
    for start, end in pairwise(offsets):
        lines[end] = lines[start] + script.count("\n", start, end)
    found = [Command(0, "\n")]
    for before, token in pairwise(read):
        command, line, text = found[-1], lines[token.start], unmasked(token.text)
        if not command.words and not command.outputs:
            command.line = line
        if token.is_redirect:
            continue
        if token.is_operator:
            command.piped = text == "|"
            if text in "()":
                found.append(Command(line, command.after, [text]))
            if text != "\n" or command.words or command.outputs:  # `&&` carries over a line's end
                found.append(Command(line, text))
        elif not before.is_redirect:
            command.words.append(text)
        elif before.is_output:
            command.outputs.append(text)
        elif before.text == "<<<":
            command.here_word = text
        elif token.document:
            command.here_expands = not token.is_quoted
            rows = unmasked(token.document).removesuffix("\n").split("\n")
            command.here_lines += enumerate(rows, lines[token.document_start])
    return tuple(command for command in found if command.words or command.outputs or command.piped)
