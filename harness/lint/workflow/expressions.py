"""Evaluates `${{ }}` as far as the file alone allows. A result is every value that it may have."""

import itertools
import json
import re
from collections.abc import Callable
from typing import Any

from harness.lint.workflow.paths import Texts, either, has_placeholders, joined, unknown

EXPRESSION = re.compile(r"\$\{\{((?:'[^']*'|[^'}$])*+)\}\}")
_TOKEN = re.compile(r"'(?:[^']|'')*'|[\w-]+|&&|\|\||[=!<>]=|\S")
_MASK = {code: 0xF0000 + code for code in range(1, 128)}  # to private-use characters, which mean nothing to a shell
_UNMASK = {mask: code for code, mask in _MASK.items()}
_MOST_TOKENS = 200
_MOST_VALUES = 32
_TESTS: dict[str, Callable[[Any, Any], bool]] = {
    "==": lambda left, right: _folded(left) == _folded(right),
    "!=": lambda left, right: _folded(left) != _folded(right),
    "startswith": lambda left, right: _folded(left).startswith(_folded(right)),
    "endswith": lambda left, right: _folded(left).endswith(_folded(right)),
    "contains": lambda left, right: _folded(right) in (map(_folded, left) if isinstance(left, list) else _folded(left)),
}

# Given a context and a key, such as `matrix` and `runner`; None where only a run can tell.
Lookup = Callable[[str, str], list[Any] | None]


class _Unreadable(Exception):
    pass


def evaluate(source: str, lookup: Lookup) -> list[Any]:
    placeholder = unknown(f"${{{{ {source.strip()} }}}}")
    try:
        return _Parser(_TOKEN.findall(source), lookup, placeholder).whole()
    except _Unreadable:
        return [placeholder]


def interpolate(text: str, lookup: Lookup) -> Texts:
    pieces = EXPRESSION.split(text)
    return joined(
        either(map(as_text, evaluate(piece, lookup))) if index % 2 else (piece,) for index, piece in enumerate(pieces)
    )


def masked(text: str, pattern: re.Pattern[str] = EXPRESSION) -> str:
    """Hides each match from the shell lexer, which then keeps it whole. Offsets stay as they are."""
    return pattern.sub(lambda found: found[0].translate(_MASK), text)


def unmasked(text: str) -> str:
    return text.translate(_UNMASK)


def truths(condition: object, lookup: Lookup) -> set[bool]:
    """What an `if:` may come to."""
    if not isinstance(condition, str):
        return {True}
    whole = EXPRESSION.fullmatch(condition.strip())
    return {truth for value in evaluate(whole[1] if whole else condition, lookup) for truth in _truths(value)}


def as_text(value: object) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value)


def _folded(value: object) -> str:
    return as_text(value).lower()


def _is_open(value: object) -> bool:
    return isinstance(value, str) and has_placeholders(value)


def _truths(value: object) -> set[bool]:
    if isinstance(value, str) and re.fullmatch("\0[?][^\0]*\0", value):
        return {True, False}
    return {bool(value) and value != "false"}  # the loader keeps a matrix's `false` as text


class _Parser:
    def __init__(self, tokens: list[str], lookup: Lookup, placeholder: str) -> None:
        if len(tokens) > _MOST_TOKENS:
            raise _Unreadable
        self._tokens, self._lookup, self._placeholder = tokens[::-1], lookup, placeholder

    def whole(self) -> list[Any]:
        values = self._or()
        if self._tokens:
            raise _Unreadable
        return values

    def _or(self) -> list[Any]:
        values = self._and()
        while self._accept("||"):
            right = self._and()
            falls_through = any(False in _truths(value) for value in values)
            values = [value for value in values if True in _truths(value)] + (right if falls_through else [])
        return values

    def _and(self) -> list[Any]:
        values = self._comparison()
        while self._accept("&&"):
            right = self._comparison()
            possible = {truth for value in values for truth in _truths(value)}
            values = ([False] if False in possible else []) + (right if True in possible else [])
        return values

    def _comparison(self) -> list[Any]:
        values = self._operand()
        while operator := self._accept("==", "!=", "<", ">", "<=", ">="):
            values = self._call(operator, [values, self._operand()])
        return values

    def _operand(self) -> list[Any]:
        token = self._next()
        values: list[Any]
        if token == "!":
            return list({not truth for value in self._operand() for truth in _truths(value)})
        if token.startswith("'"):
            return [token[1:-1].replace("''", "'")]
        if token in ("true", "false", "null") or token.isdigit():
            return [{"true": True, "false": False, "null": None}.get(token, token)]
        if token == "(":
            values = self._or()
            self._expect(")")
        elif self._accept("("):
            arguments = []
            while not self._accept(")"):
                arguments.append(self._or())
                self._accept(",")
            values = self._call(token.lower(), arguments)
        else:
            key = self._key()
            values = (key and self._lookup(token.lower(), key)) or [self._placeholder]
        while key := self._key():
            values = [
                value.get(key) if isinstance(value, dict) else None if value is None else self._placeholder
                for value in values
            ]
        return values

    def _key(self) -> str | None:
        if self._accept("."):
            return self._next()
        if self._accept("["):
            key = self._next()
            self._expect("]")
            if not key.startswith("'"):
                raise _Unreadable
            return key[1:-1]
        return None

    def _call(self, name: str, arguments: list[list[Any]]) -> list[Any]:
        cases = list(itertools.islice(itertools.product(*arguments), _MOST_VALUES + 1))
        if len(cases) > _MOST_VALUES:
            raise _Unreadable
        return [value for case in cases for value in self._apply(name, case)]

    def _apply(self, name: str, arguments: tuple[Any, ...]) -> list[Any]:
        if name == "format" and arguments:
            filled = {f"{{{index}}}": as_text(value) for index, value in enumerate(arguments[1:])}
            return list(joined((filled.get(piece, piece),) for piece in re.split(r"(\{\d+\})", as_text(arguments[0]))))
        if name in ("always", "success"):
            return [True]
        if any(map(_is_open, arguments)):
            return [self._placeholder]
        if name in _TESTS and len(arguments) == 2:
            return [_TESTS[name](*arguments)]
        if name == "fromjson" and len(arguments) == 1 and "\\u0000" not in as_text(arguments[0]):
            try:
                return [json.loads(as_text(arguments[0]))]
            except (ValueError, RecursionError):
                raise _Unreadable from None
        return [self._placeholder]

    def _next(self) -> str:
        if not self._tokens:
            raise _Unreadable
        return self._tokens.pop()

    def _accept(self, *wanted: str) -> str | None:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in wanted else None

    def _expect(self, wanted: str) -> None:
        if not self._accept(wanted):
            raise _Unreadable
