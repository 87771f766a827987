"""Expands a shell word into the texts that it may become. Nothing is run."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from harness.lint.workflow.expressions import EXPRESSION, Lookup, as_text, evaluate, interpolate
from harness.lint.workflow.paths import RUNNER_FOLDERS, Texts, either, joined, leading_hole, unknown, variable
from harness.lint.workflow.syntax import commands, construct_end

_PLAIN = re.compile(r"[^\\'\"$`\0]+|\0[^\0]*\0")
_NAME = re.compile(r"\$([A-Za-z_]\w*|[\d@*#?$!])")
_BRACED = re.compile(r"\$\{([A-Za-z_]\w*)(?:(:?[-=?]|%)(.*))?\}", re.DOTALL)
_DEEPEST = 8


@dataclass(frozen=True)
class Words:
    read: Callable[[str], Texts]
    lookup: Lookup
    depth: int = 0

    def expand(self, word: str) -> Texts:
        if word == "~" or word.startswith("~/"):
            word = "${HOME}" + word[1:]
        return joined(self._parts(word, quoted=False))

    def expand_quoted(self, text: str) -> Texts:
        return joined(self._parts(text, quoted=True))

    def _parts(self, text: str, quoted: bool) -> Iterator[Texts]:
        if self.depth > _DEEPEST:
            yield (unknown("a value too deep to follow"),)
            return
        inner = replace(self, depth=self.depth + 1)
        at = 0
        while at < len(text):
            if simple := _PLAIN.match(text, at) or _NAME.match(text, at):
                at = simple.end()
                yield self.read(simple[1]) if simple.lastindex else (simple[0],)
            elif quoted and text[at] in "'\"":
                at += 1
                yield (text[at - 1],)
            else:
                start, at = at, construct_end(text, at)
                yield inner._construct(text[start:at], quoted)

    def _construct(self, text: str, quoted: bool) -> Texts:
        if expression := EXPRESSION.fullmatch(text):
            # The runner pastes the value into the script, so the shell expands what is in it.
            pasted = either(map(as_text, evaluate(expression[1], self.lookup)))
            return either(found for value in pasted for found in replace(self, lookup=_no_context).expand_quoted(value))
        if text.startswith("'"):
            return interpolate(text[1:-1], self.lookup)
        if text.startswith('"'):
            return self.expand_quoted(text[1:-1])
        if text.startswith("\\"):
            return ("" if text == "\\\n" else text if quoted and text[1:] not in '$`"\\' else text[1:],)
        if braced := _BRACED.fullmatch(text):
            default = self.expand(braced[3] or "")
            return either(found for value in self.read(braced[1]) for found in _modified(value, braced, default))
        if text.startswith(("$(", "`")):
            return self._substitution(text)
        return (text if text == "$" else unknown(text),)

    def _substitution(self, text: str) -> Texts:
        inside = commands(text.removeprefix("$")[1:-1])
        program, *arguments = inside[0].words if len(inside) == 1 and inside[0].words else [""]
        paths = [argument for argument in arguments if not argument.startswith("-")]
        if len(paths) == 1 and program in ("dirname", "realpath", "readlink", "echo"):
            return joined([self.expand(paths[0]), ("/.." if program == "dirname" else "",)])
        if program == "mktemp" and not paths and set(arguments) <= {"-d", "--directory"}:
            return (f"{variable('TMPDIR')}/{unknown('tmp.XXXXXX')}",)
        return (unknown(text),)


def _modified(value: str, braced: re.Match[str], default: Texts) -> Texts:
    operator, operand = braced[2], braced[3]
    if operator == "%":
        return {"/": (value.removesuffix("/"),), "/*": (f"{value}/..",)}.get(operand, (unknown(braced[0]),))
    if not operator or operator.endswith("?"):
        return (value,)
    hole = leading_hole(value)
    if hole and hole[1] not in RUNNER_FOLDERS:
        return (unknown(f"${braced[1]}"), *default)
    return (value,) if value else default


def _no_context(context: str, key: str) -> None:
    """What the runner has pasted, it does not evaluate again."""
