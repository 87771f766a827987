"""Puts the values of `vars` and --set where `${NAME}` stands."""

import re
from collections.abc import Iterator, Mapping
from itertools import starmap

from harness.documents.document import Document, KeyPath, Value
from harness.documents.yaml_loader import MAX_CHARACTERS, MAX_DEPTH
from harness.model.errors import InputError, did_you_mean
from harness.model.secrets import name_in
from harness.model.spec import derived

NAME = re.compile(r"[A-Za-z_]\w*", re.ASCII)
_USE = re.compile(r"\$\$\{|\$\{([^{}]{0,200})\}|\$\{")
_LITERAL = "write $${ for a literal ${"
_PATTERNS = ("matches", "not_matches", "header_matches", "not_header_matches")
_OUTPUT_PATTERNS = ("stdout", "stderr", "not_stdout", "not_stderr")


def literal(text: str) -> str:
    """`text`, written so that it reads as itself."""
    return text.replace("${", "$${")


def _shown(name: str, value: str) -> str:
    """A value that was given with no name may still hold a `=`, or end in one as base64 does."""
    return name if NAME.fullmatch(name) and value.strip("=") else name_in(name)


def substitute(
    document: Document, data: dict[str, Value], overrides: Mapping[str, str], secrets: Mapping[str, str] | None = None
) -> dict[str, Value]:
    declared = data.get("vars") or {}
    if not isinstance(declared, dict):
        raise InputError(document.describe(("vars",), "expected a mapping of names to values"))
    resolver = _Resolver(document, declared, overrides, secrets or {})
    resolver.negative_globs = set(_negative_globs(data.get("checks")))
    result = {key: resolver.value(item, (key,)) for key, item in data.items() if key != "vars"}
    # A variable with no value must be given with --set, but only if something uses it.
    for name in (name for name, value in declared.items() if value is not None):
        resolver.variable(name, ("vars", name))
    if unused := sorted(set(overrides) - set(declared) - set(resolver.resolved) - set(secrets or ())):
        nearest = did_you_mean(unused[0], {*declared, *resolver.resolved})
        raise InputError(
            f"--set {_shown(unused[0], overrides[unused[0]])}: {document.name} has no such variable; {nearest}"
        )
    result["vars"] = dict(resolver.resolved)
    return result


def _is_pattern(path: KeyPath) -> bool:
    section, *keys = (key for key in path if isinstance(key, str))
    return section == "checks" and bool(keys) and (keys[0] in _OUTPUT_PATTERNS or keys[-1] in _PATTERNS)


def _negative_globs(checks: Value) -> Iterator[KeyPath]:
    for index, check in enumerate(checks if isinstance(checks, list) else ()):
        is_absent = isinstance(check, dict) and str(check.get("exists")).lower() in (
            "false",
            "no",
            "off",
            "n",
            "f",
            "0",
        )
        yield from (("checks", index, key) for key in ("forbid", "not_volumes", *["path"] * is_absent))


class _Resolver:
    def __init__(
        self, document: Document, declared: dict[str, Value], overrides: Mapping[str, str], secrets: Mapping[str, str]
    ) -> None:
        self.resolved: dict[str, str] = {}
        self.negative_globs: set[KeyPath] = set()
        # As `--set DIR=$UNSET` leaves one: by variable, the one that is empty in it.
        self._emptied = {name: name for name, value in overrides.items() if not value and declared.get(name) != ""}
        self._document = document
        self._declared = declared
        self._overrides = {**overrides, **secrets}
        self._secrets = secrets
        self._open: list[str] = []
        self._characters = 0

    def value(self, value: Value, path: KeyPath) -> Value:
        if isinstance(value, dict):
            return {self._key(key, path): self.value(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [self.value(item, (*path, index)) for index, item in enumerate(value)]
        return value and self._text(value, path)

    def variable(self, name: str, used_at: KeyPath) -> str:
        if name not in self.resolved:
            self.resolved[name] = self._overrides[name] if name in self._overrides else self._resolve(name, used_at)
        return self.resolved[name]

    def _resolve(self, name: str, used_at: KeyPath) -> str:
        if name not in self._declared:
            nearest = did_you_mean(name, {*self._declared, *starmap(_shown, self._overrides.items())})
            raise self._error(used_at, f"unknown variable ${{{name}}}; {nearest}", f"add it to `vars`, or {_LITERAL}")
        value = self._declared[name]
        if value is None:
            raise self._error(used_at, f"${{{name}}} has no value", f"give it one with --set {name}=VALUE")
        if not isinstance(value, str) or not NAME.fullmatch(name):
            raise self._error(("vars", name), "a variable is a name of letters, digits and _, with a single value")
        if name in self._open:
            raise self._error(("vars", name), f"variables refer to each other: {' -> '.join([*self._open, name])}")
        if len(self._open) >= MAX_DEPTH:
            raise self._error(("vars", name), f"variables are nested deeper than the limit of {MAX_DEPTH}")
        self._open.append(name)
        text = self._text(value, ("vars", name))
        self._open.pop()
        return text

    def _key(self, key: str, path: KeyPath) -> str:
        """Taken as it stands, `env: {"${NAME}": null}` would hold of every image."""
        if any(NAME.fullmatch(use[1] or "") for use in _USE.finditer(key)):
            raise self._error((*path, key), "a variable can stand in a value, but not in a key", _LITERAL)
        return key.replace("$${", "${")

    def _text(self, text: str, path: KeyPath) -> str:
        def replacement(use: re.Match[str]) -> str:
            if use[0] == "$${":
                return "${"
            if not NAME.fullmatch(use[1] or ""):
                raise self._error(path, f"'{use[0]}' is not a variable, which is written ${{NAME}}", _LITERAL)
            value = self.variable(use[1], path)
            if (empty := self._emptied.get(use[1])) and path[0] == "vars":
                self._emptied[str(path[1])] = empty
            elif empty and path[:3] in self.negative_globs:
                cause = f"--set {empty} is empty, so this would look in another place, and pass"
                raise self._error(path, cause, f'give it a value; if none is meant, declare {empty}: "" in `vars`')
            self._characters += len(value)
            if self._characters > MAX_CHARACTERS:
                raise self._error(path, f"variables expand to more than the limit of {MAX_CHARACTERS >> 20} MiB")
            # As a pattern, a key with a + in it would not find itself, and `not_stdout` would pass on a leak.
            return re.escape(value) if use[1] in self._secrets and _is_pattern(path) else value

        return derived(_USE.sub(replacement, text), text) if "${" in text else text

    def _error(self, path: KeyPath, cause: str, fix: str | None = None) -> InputError:
        return InputError(self._document.describe(path, cause), fix)
