"""Reads --set, for the command line and the pytest plugin alike."""

from collections.abc import Iterable

from harness.model.errors import InputError
from harness.model.secrets import name_in


def assignments(texts: Iterable[str] | None) -> dict[str, str]:
    found = {}
    for text in texts or ():
        name, equals, found[name] = text.partition("=")
        if not name or not equals:
            raise InputError("--set takes NAME=VALUE" + (f", and '{name_in(name)}' has no =" if name else ""))
    return found
