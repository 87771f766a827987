"""An option that takes one value, given twice: the last wins, but never in silence."""

from collections.abc import Iterator
from contextlib import contextmanager

from harness.cli.arguments import CommandLine
from harness.cli.errors import print_note
from harness.model.errors import InputError
from harness.model.secrets import MASK, Secrets, is_secret_name, name_in

_STRICT_ABOUT_REPEATS = ("qualify", "lint")


@contextmanager
def announced(line: CommandLine, secrets: Secrets) -> Iterator[None]:
    """The notes on --set come last, since only a scenario that was read can tell which variables are secrets."""
    variables = {}
    for (option, name), values in _values(line).items():
        if len(values) == 1:
            continue
        is_variable = option == "--set"
        what = f"{option} {name_in(name) if is_variable and not name.isidentifier() else name}".strip()
        if option == "--policy" or (line.command in _STRICT_ABOUT_REPEATS and line.has("--strict")):
            shown = "" if is_variable else f": {_quoted(values)}"
            why = "policies are not merged" if option == "--policy" else "--strict refuses a repeat"
            raise InputError(f"{what} is given {len(values)} times{shown}", f"give it once; {why}")
        if is_variable:
            variables[what] = name, values
        else:
            _note(what, values)
    are_secrets_known = False
    try:
        yield
        are_secrets_known = True
    finally:
        for what, (name, values) in variables.items():
            is_public = are_secrets_known and not is_secret_name(name) and _is_undeclared(values[-1], secrets)
            _note(what, values if is_public else [MASK] * len(values))


def _values(line: CommandLine) -> dict[tuple[str, str], list[str]]:
    """By option, and for NAME=VALUE by name."""
    values: dict[tuple[str, str], list[str]] = {}
    for each in line.given:
        if not each.option or each.value is None:
            continue
        if not each.is_repeatable:
            values.setdefault((each.option, ""), []).append(each.value)
        for pair in {"--set": [each.value], "--node-selector": each.value.split(",")}.get(each.option, ()):
            name, equals, value = pair.partition("=")
            if equals:
                values.setdefault((each.option, name), []).append(value)
    return values


def _is_undeclared(value: str, secrets: Secrets) -> bool:
    return bool(value.strip()) and secrets.mask_known(value) == value


def _quoted(values: list[str]) -> str:
    return ", ".join(f"'{value}'" for value in values)


def _note(what: str, values: list[str]) -> None:
    print_note(f"{what} is given {len(values)} times; the last is used, and this is dropped: {_quoted(values[:-1])}")
