"""`secrets`: variables whose values come from the environment, are masked, and stay out of the hash."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from harness.documents.document import KeyPath, Value
from harness.model.spec import Many, Spec, Text
from harness.scenario.validation import Mistakes
from harness.scenario.variables import NAME

_SHOWN_KEYS = ("id", "kind", "needs", "checks", "venv_from")
_PASSED_ON = ("env", "args")


def _name(text: str) -> str:
    if not NAME.fullmatch(text):
        raise ValueError("a secret is given by its name, of letters, digits and _, and never by its value")
    return text


class Secret(Spec):
    name: Annotated[str, AfterValidator(_name)]
    env: Text | None = None
    optional: bool = False


SecretList = Many[Annotated[Secret, BeforeValidator(lambda item: {"name": item} if isinstance(item, str) else item)]]


class _Section(Spec):
    secrets: SecretList = ()


@dataclass
class Found:
    values: dict[str, str] = field(default_factory=dict)
    unset: set[str] = field(default_factory=set)  # the optional ones that have no value

    @property
    def stand_ins(self) -> dict[str, str]:
        return {name: _stand_in(name) for name in self.values}


def _stand_in(name: str) -> str:
    return f"<secret {name}>"


def look_up(data: dict[str, Value], overrides: Mapping[str, str], mistakes: Mistakes, required: bool) -> Found:
    found, variables = Found(), data.get("vars")
    section = mistakes.validate(_Section, {"secrets": data["secrets"]}, ()) if "secrets" in data else None
    # Of two with one name, the later stands: it is the extending file's.
    latest = {secret.name: (index, secret) for index, secret in enumerate(section.secrets if section else ())}
    for name, (index, secret) in latest.items():
        source = secret.env or name
        # Empty counts as not set: that is what CI gives a fork's pull request.
        found.values[name] = value = overrides.get(name, os.environ.get(source, ""))
        mistakes.secrets.declare(value)
        mistakes.secrets.declare(re.escape(value))  # as it stands in a pattern
        if isinstance(variables, dict) and name in variables:
            mistakes.add(("vars", name), "is also in `secrets`; a secret's value does not belong in the file")
        elif not value and secret.optional:
            found.unset.add(name)
        elif not value and required:
            cause = f"the environment variable {source} is not set; export it, or say `optional: true`"
            mistakes.add(("secrets", index), cause)
        elif not value:
            found.values[name] = _stand_in(name)
    mistakes.raise_if_any()
    return found


def without_unset(value: Value, unset: set[str], key: str = "") -> Value:
    """An entry of `env` or `args` that only passes on a secret goes if there is none, so the image's own stands."""
    gone = [f"${{{name}}}" for name in unset] if key in _PASSED_ON else []
    if isinstance(value, list):
        kept = (item for item in value if not (isinstance(item, str) and item.partition("=")[2] in gone))
        return [without_unset(item, unset) for item in kept]
    if not isinstance(value, dict):
        return value
    if key == "" and value.get("kind") == "config":  # its `env` is a claim, and passes nothing on
        return value
    return {name: without_unset(item, unset, name) for name, item in value.items() if item not in gone}


def refuse_in_names(public: dict[str, Value], found: Found, mistakes: Mistakes) -> None:
    """Names go into file names and digests, where no mask reaches."""
    for path, value in _names(public):
        for name in (name for name in found.values if _stand_in(name) in str(value)):
            mistakes.add(path, f"cannot hold the secret {name}: reports show this value as it is")
    mistakes.raise_if_any()


def _names(data: dict[str, Value]) -> Iterator[tuple[KeyPath, Value]]:
    yield from (((key,), data.get(key)) for key in ("name", "image"))
    for section in ("checks", "budgets"):
        items = data.get(section)
        for index, item in enumerate(items if isinstance(items, list) else ()):
            if isinstance(item, dict):
                yield from (((section, index, key), item.get(key)) for key in _SHOWN_KEYS)
