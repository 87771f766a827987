"""Parses the shell that RUN lines use."""

from dataclasses import dataclass, field
from typing import Literal

from harness.shell.lexer import Token, Unbalanced, tokens

_CLOSERS = ("}", ")", "fi", "done", "esac", ";;", "")
_SEPARATORS = (";", "&", "\n", "then", "else", "elif", "do")


@dataclass(frozen=True)
class Command:
    """Words, or else a body. A `loop` has its variable and then its values as words."""

    kind: Literal["simple", "group", "subshell", "branch", "loop"]
    words: tuple[str, ...] = ()
    body: "Script" = ()
    redirects: list[tuple[Token, Token]] = field(default_factory=list)


Pipeline = tuple[Command, ...]
Chain = tuple[tuple[str, Pipeline], ...]  # each with the && or || before it
Script = tuple[Chain, ...]


def parse(text: str) -> Script:
    """Raises Unbalanced for all that it cannot read."""
    return _Parser(list(tokens(text))).script("")


class _Parser:
    def __init__(self, tokens: list[Token]) -> None:
        self._pending = [Token("", is_operator=True), *reversed(tokens)]

    @property
    def _next(self) -> Token:
        return self._pending[-1]

    def _take(self) -> Token:
        if len(self._pending) == 1:
            raise Unbalanced("it ends too soon")
        return self._pending.pop()

    def _skip(self, *texts: str) -> None:
        while self._next.text in texts:
            self._take()

    def script(self, *closers: str) -> Script:
        chains = []
        self._skip(*_SEPARATORS)
        while self._next.text not in _CLOSERS:
            chain = [("&&", self._pipeline())]
            while self._next.text in ("&&", "||"):
                chain.append((self._take().text, self._pipeline()))
            chains.append(tuple(chain))
            self._skip(*_SEPARATORS)
        if self._next.text not in closers:
            raise Unbalanced("a block never closes")
        if self._next.text not in ("", "esac"):
            self._take()
        return tuple(chains)

    def _pipeline(self) -> Pipeline:
        commands = [self._command()]
        while self._next.text == "|":
            self._take()
            commands.append(self._command())
        return tuple(commands)

    def _command(self) -> Command:
        self._skip("\n")
        command, words = self._compound(), []
        redirects = []
        while not self._next.is_operator or self._next.is_redirect:
            if self._next.is_operator:
                redirects.append((self._take(), self._take()))
            elif command:
                break
            else:
                words.append(self._take().text)
        if len(words) == 1 and self._next.text == "(":  # a function, which may be called at any time
            self._skip("(", ")")
            return Command("branch", body=((("&&", (self._command(),)),),))
        if command:
            command.redirects.extend(redirects)
        elif not words and not redirects:
            raise Unbalanced("a command is missing")
        return command or Command("simple", tuple(words), redirects=redirects)

    def _compound(self) -> Command | None:
        if self._next.text not in ("(", "{", "if", "while", "until", "for", "case"):
            return None
        match self._take().text:
            case "(":
                return Command("subshell", body=self.script(")"))
            case "{":
                return Command("group", body=self.script("}"))
            case "if":
                return Command("branch", body=self.script("fi"))
            case "for":
                words = []
                while not self._next.is_operator:
                    words.append(self._take().text)
                return Command("loop", (*words[:1], *words[2:]), self.script("done"))
            case "case":
                return Command("branch", body=self._cases())
        return Command("branch", body=self.script("done"))

    def _cases(self) -> Script:
        body: list[Chain] = []
        while self._next.text != "esac":
            while self._take().text != ")":
                pass
            body += self.script(";;", "esac")
            self._skip("\n")
        self._take()
        return tuple(body)
