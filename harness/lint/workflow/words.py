"""Every text that a step's word may become, where variables and `${{ }}` may each have several values."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from harness.lint.workflow.commands import commands
from harness.lint.workflow.expressions import EXPRESSION, Lookup, interpolate, masked, unmasked
from harness.lint.workflow.paths import (
    PLACEHOLDER,
    RUNNER_FOLDERS,
    Texts,
    either,
    joined,
    leading_placeholder,
    unknown,
    variable,
)
from harness.shell.lexer import Unbalanced
from harness.shell.parts import Substitution, Text, Variable, parts

_DEEPEST = 8


@dataclass(frozen=True)
class Words:
    read: Callable[[str], Texts]
    lookup: Lookup | None  # None in text that the runner has pasted, which it does not evaluate again
    depth: int = 0

    def expand(self, raw: str, is_document: bool = False) -> Texts:
        if self.depth > _DEEPEST:
            return (unknown("a value too deep to follow"),)
        return joined(replace(self, depth=self.depth + 1)._pieces(raw, is_document))

    def _pieces(self, raw: str, is_document: bool) -> Iterator[Texts]:
        try:
            for part in parts(masked(raw, EXPRESSION if self.lookup else PLACEHOLDER), is_document):
                match part:
                    case Text():
                        yield from self._text(unmasked(part.text), part.is_literal)
                    case Variable():
                        yield self._variable(part)
                    case Substitution():
                        yield self._output(part)
        except (Unbalanced, RecursionError):
            yield (unknown(raw),)

    def _text(self, text: str, is_literal: bool) -> Iterator[Texts]:
        if not self.lookup or is_literal:
            yield interpolate(text, self.lookup) if self.lookup else (text,)
            return
        # The runner pastes each value into the script, so the shell expands what is in it.
        for index, piece in enumerate(EXPRESSION.split(text)):
            if index % 2:
                values, pasted = interpolate(f"${{{{{piece}}}}}", self.lookup), replace(self, lookup=None)
                yield either(found for value in values for found in pasted.expand(value, is_document=True))
            else:
                yield (piece,)

    def _variable(self, part: Variable) -> Texts:
        if part.name and part.is_plain:
            return self.read(part.name)
        if part.has_default:
            default = self.expand(unmasked(part.word))
            return either(found for value in self.read(part.name) for found in _or_default(part, value, default))
        if (part.operator, part.word) == ("%", "/"):
            return either(value.removesuffix("/") for value in self.read(part.name))
        if (part.operator, part.word) == ("%", "/*"):
            return either(map(_without_last_name, self.read(part.name)))
        return (unknown(unmasked(part.source)),)

    def _output(self, part: Substitution) -> Texts:
        inside = commands(part.script)
        program, *arguments = inside[0].words if len(inside) == 1 and inside[0].words else [""]
        paths = [argument for argument in arguments if not argument.startswith("-")]
        if len(paths) == 1 and program in ("dirname", "realpath", "readlink", "echo"):
            return joined([self.expand(paths[0]), ("/.." if program == "dirname" else "",)])
        if program == "mktemp" and not paths and set(arguments) <= {"-d", "--directory"}:
            return (f"{variable('TMPDIR')}/{unknown('tmp.XXXXXX')}",)
        return (unknown(unmasked(part.source)),)


def _or_default(part: Variable, value: str, default: Texts) -> Texts:
    placeholder = leading_placeholder(value)
    if placeholder and placeholder[1] not in RUNNER_FOLDERS:
        return (unknown(f"${part.name}"), *default)
    return (value,) if part.is_set(value) else default


def _without_last_name(path: str) -> str:
    return path[:-1] if path.endswith("/") else f"{path}/.."
