"""The command line as it was typed. The parser keeps only an option's last value, and nothing after a mistake."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from harness.model.errors import InputError
from harness.model.secrets import storable


@dataclass(frozen=True)
class Given:
    option: str  # its long name; empty for a word that belongs to no option
    value: str | None  # None for a flag, or where the value was left out
    is_repeatable: bool = False
    is_file: bool = False


@dataclass(frozen=True)
class CommandLine:
    command: str
    given: Sequence[Given]

    def has(self, option: str) -> bool:
        return any(each.option == option for each in self.given)

    def last(self, option: str, default: str | None = None) -> str | None:
        return next((each.value for each in reversed(self.given) if each.option == option), default)

    def require_utf8(self) -> None:
        """A file's name and a variable's value may be any bytes. No engine, cluster or database has such a name."""
        for each in self.given:
            if (
                each.option not in ("", "--set")
                and not each.is_file
                and each.value
                and each.value != storable(each.value)
            ):
                raise InputError(f"{each.option}: '{each.value}' is not valid UTF-8", "convert it to UTF-8")


def read(command: str, words: Sequence[str], parameters: Iterable[Any]) -> CommandLine:
    options = {name: each for each in parameters for name in each.opts if name.startswith("-")}
    given, rest = [], list(reversed(words))
    while rest and (word := rest.pop()) != "--":
        name, equals, joined = word.partition("=") if word.startswith("--") else (word[:2], word[2:], word[2:])
        if word in ("-h", "--help"):
            given.append(Given("--help", None))
        elif (option := options.get(name)) is None:
            given.append(Given("", word))
        else:
            value = joined if equals else None
            # In `--image $UNSET --out DIR`, the second is still meant as an option.
            if not (equals or option.is_flag) and rest and rest[-1].partition("=")[0] not in options:
                value = rest.pop()
            is_file = (option.metavar or "").startswith(("FILE", "DIR", "REPORT", "ROOT"))
            given.append(Given(option.opts[0], value, option.multiple, is_file))
    return CommandLine(command, given)
