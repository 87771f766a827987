"""Follows a step's script: what it assigns, and what it writes to $GITHUB_ENV for later steps."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace

from harness.lint.workflow.commands import Command, commands
from harness.lint.workflow.expressions import Lookup, interpolate
from harness.lint.workflow.paths import Texts, either, joined, unknown, variable
from harness.lint.workflow.scope import Scope, Setting
from harness.lint.workflow.words import Words

_ASSIGNMENT = re.compile(r"([A-Za-z_]\w*)(\+?)=(.*)", re.DOTALL)
_ENV_LINE = re.compile(r"([A-Za-z_][\w-]*)(=|<<)(.*)")
_OPENERS = {"{": False, "(": False, "if": True, "case": True, "for": True, "while": True, "until": True}
_CLOSERS = {"}": ("{",), ")": ("(",), "fi": ("if",), "esac": ("case",), "done": ("for", "while", "until")}
_FILLERS = frozenset({"then", "else", "elif", "do", "!", "time"})
_DECLARATIONS = frozenset({"export", "declare", "typeset", "readonly", "local"})
_READS_NO_CACHE = _DECLARATIONS | {"echo", "printf", "cat", "tee", "set", "mkdir", "[", "[[", "test", "cd"}
_FILLS_THE_CACHE = frozenset({"sync", "run", "install", "add", "build"})

# A line of output: where in the script it is written, what it may be, and whether it is sure to be written.
_Line = tuple[int, Texts, bool]


class Script:
    def __init__(self, scope: Scope, lookup: Lookup, line_of: Callable[[int], int]) -> None:
        self._scope, self._lookup, self._line_of = scope, lookup, line_of
        self._words = Words(scope.read, lookup)
        self._blocks: list[tuple[str, list[_Line]]] = [("", [])]
        self._written: list[_Line] = []

    def run(self, text: str) -> Iterator[tuple[Setting, bool]]:
        """Yields what later steps inherit, and whether they are sure to."""
        piped: list[_Line] = []
        for command in commands(text):
            output = self._command(command, piped)
            targets = command.outputs + (command.words[1:] if command.words[:1] == ["tee"] else [])
            if any(variable("GITHUB_ENV") in self._words.expand(target) for target in targets):
                self._written += output or [(command.line, (unknown("output"),), False)]
            # A subshell's redirection comes as a command of its own, after the bracket.
            piped = output if command.piped or command.words == [")"] else []
            if not piped and not command.outputs:
                self._blocks[-1][1].extend(output)
        return self._inherited()

    def _command(self, command: Command, piped: list[_Line]) -> list[_Line]:
        self._scope.history.effort.spend(len(self._blocks))
        words = list(command.words)
        while words and (words[0] in _OPENERS or words[0] in _FILLERS):
            if (keyword := words.pop(0)) in _OPENERS:
                self._blocks.append((keyword, []))
            if keyword == "for" and words:
                self._assign(f"{words[0]}=$(a loop)", command, "a loop", self._scope, certain=True)
            if keyword in ("for", "case"):
                return []
        if words and words[0] in _CLOSERS:
            return self._blocks.pop()[1] if self._blocks[-1][0] in _CLOSERS[words[0]] else []
        certain = command.after not in ("&&", "||") and not any(_OPENERS.get(name) for name, _ in self._blocks)
        lasts = all(name != "(" for name, _ in self._blocks)  # what a subshell assigns ends with it
        prefix = []
        while words and (_ASSIGNMENT.fullmatch(words[0]) or words[0] in ("env", "sudo") or words[0].startswith("-")):
            prefix.append(words.pop(0))
        scope = self._scope.child() if words else self._scope
        for word in prefix:
            self._assign(word, command, "the script", scope, certain and (lasts or bool(words)))
        if not words:
            return piped
        if words[0] not in _READS_NO_CACHE:
            scope.use()
        if _fills_the_default_cache(words):
            scope.use_uv(self._line_of(command.line))
        if words[0] in ("source", ".", "eval", "read"):
            scope.history.has_unseen_settings = True
        if words[0] in _DECLARATIONS:
            for word in words[1:]:
                quote = word[0] if word[0] in "'\"" else ""
                moved = word[1:].replace("=", f"={quote}", 1) if quote else word
                self._assign(moved, command, "export", self._scope, certain and lasts)
        lines = self._output(words, command)
        return piped if lines is None else [(line, texts, certain) for line, texts in lines]

    def _assign(self, word: str, command: Command, way: str, scope: Scope, certain: bool) -> None:
        if assignment := _ASSIGNMENT.fullmatch(word):
            name, appends, value = assignment.groups()
            texts = joined([scope.read(name) if appends else ("",), self._words.expand(value)])
            scope.set(Setting(name, self._line_of(command.line), way, texts), certain)

    def _output(self, words: list[str], command: Command) -> list[tuple[int, Texts]] | None:
        """None where the command passes its input on."""
        program, *arguments = words
        if program in ("cat", "tee"):
            if command.here_word:
                return _split(command.line, self._words.expand(command.here_word))
            if command.here_expands:
                return [(line, self._words.expand(text, is_document=True)) for line, text in command.here_lines] or None
            return [(line, interpolate(text, self._lookup)) for line, text in command.here_lines]
        if program not in ("echo", "printf"):
            return []
        while arguments and re.fullmatch(r"-[neE]+|--", arguments[0]):
            arguments.pop(0)
        expanded = [self._words.expand(argument) for argument in arguments]
        if program == "echo":
            return _split(command.line, joined([part for texts in expanded for part in ((" ",), texts)][1:]))
        return _split(command.line, either(_formatted(expanded)))

    def _inherited(self) -> Iterator[tuple[Setting, bool]]:
        lines = iter(self._written)
        for line, texts, certain in lines:
            entries = [_ENV_LINE.match(text) for text in texts]
            if not all(entries):
                self._scope.history.has_unseen_settings = True
            for entry in filter(None, entries):
                setting = Setting(entry[1], self._line_of(line), "$GITHUB_ENV", (entry[3],))
                if entry[2] == "<<":
                    setting = replace(setting, texts=next(lines, (0, ("",)))[1])
                    next((True for _, ending, _ in lines if entry[3] in ending), None)
                yield setting, certain and len(entries) == 1


def _fills_the_default_cache(words: list[str]) -> bool:
    is_uv = words[0] == "uvx" or (words[0] == "uv" and not _FILLS_THE_CACHE.isdisjoint(words))
    return is_uv and not any(word.startswith(("--cache-dir", "--no-cache")) for word in words)


def _formatted(arguments: list[Texts]) -> Iterator[str]:
    for template in arguments[0] if arguments else ():
        pieces, values = re.split("%[sqb]", template), arguments[1:]
        parts: list[Texts] = []
        while True:  # printf starts its format again while arguments are left
            parts.append((pieces[0],))
            for piece in pieces[1:]:
                parts += [values.pop(0) if values else ("",), (piece,)]
            if not values or len(pieces) == 1:
                break
        yield from joined(parts)


def _split(line: int, texts: Texts) -> list[tuple[int, Texts]]:
    cut = [text.replace("\\n", "\n").rstrip("\n").split("\n") for text in texts]
    most = max(map(len, cut), default=0)
    return [(line, either(lines[index] for lines in cut if index < len(lines))) for index in range(most)]
