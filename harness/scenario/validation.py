"""Validates parts of a document against a spec, and words each mistake by its place in the file."""

import typing
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from harness.documents.document import Document, KeyPath, Value
from harness.model.errors import InputError, did_you_mean
from harness.model.secrets import Secrets

S = TypeVar("S", bound=BaseModel)

_MOST_SHOWN = 10
_EXPECTED = {
    "string": "a single value",
    "tuple": "a list",
    "dict": "a mapping",
    "model": "a mapping",
    "bool": "true or false",
    "int": "a whole number",
    "float": "a number",
}


class Mistakes:
    """Collects all that is wrong with a file, so that one run names it all."""

    def __init__(self, document: Document, folder: Path, secrets: Secrets | None = None) -> None:
        self.secrets = secrets or Secrets()  # a cause may quote a value
        self._document = document
        self._folder = folder
        self._found: list[tuple[KeyPath, str]] = []

    def add(self, path: KeyPath, cause: str) -> None:
        self._found.append((path, self.secrets.mask_known(cause)))

    def validate(self, spec: type[S], data: Value, path: KeyPath) -> S | None:
        # `owner:` with nothing after it would otherwise read as "any owner".
        if empty := list(_keys_with_no_value(spec, data, path)):
            self._found += [(place, "has no value; give it one, or remove the key") for place in empty]
            return None
        try:
            return spec.model_validate(data, context={"folder": self._folder})
        except ValidationError as error:
            errors = error.errors()
        unknown = {found["loc"][:-1] for found in errors if found["type"] == "extra_forbidden"}
        for found in errors:
            place = tuple(found["loc"])
            is_echo = (found["type"] == "missing" and place[:-1] in unknown) or (
                found["type"] == "too_short" and found["input"]
            )
            if not is_echo:
                self.add((*path, *(key for key in place if key != "[key]")), _cause(spec, found))
        return None

    def raise_if_any(self) -> None:
        if self._found:
            ordered = sorted(self._found, key=lambda mistake: self._document.position(mistake[0]))
            lines = list(dict.fromkeys(self._document.describe(path, cause[:500]) for path, cause in ordered))
            more = [f"and {len(lines) - _MOST_SHOWN} more"] if len(lines) > _MOST_SHOWN else []
            raise InputError("\n".join(lines[:_MOST_SHOWN] + more))


@cache
def _keys(spec: type[BaseModel]) -> dict[str, Any]:
    return {field.alias or name: field.annotation for name, field in spec.model_fields.items()}


def _spec_within(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_spec_within, typing.get_args(annotation))), None)


def _keys_with_no_value(spec: type[BaseModel] | None, data: Value, path: KeyPath) -> Iterator[KeyPath]:
    if spec and isinstance(data, list):
        for index, item in enumerate(data):
            yield from _keys_with_no_value(spec, item, (*path, index))
    elif spec and isinstance(data, dict):
        keys = _keys(spec)
        for key in data.keys() & keys.keys():
            if data[key] is None:
                yield (*path, key)
            elif not isinstance(data[key], str):
                yield from _keys_with_no_value(_spec_within(keys[key]), data[key], (*path, key))


def _cause(spec: type[BaseModel], error: ErrorDetails) -> str:
    kind, given, place = error["type"], error["input"], error["loc"]
    if kind == "extra_forbidden":
        for key in place[:-1]:
            spec = _spec_within(_keys(spec).get(str(key))) or spec
        return f"unknown key '{place[-1]}'; {did_you_mean(str(place[-1]), _keys(spec))}"
    if kind == "missing":
        return "this key is required"
    if kind == "too_short":
        return "is empty"
    if kind == "value_error":
        return str(error["ctx"]["error"])
    shown = {dict: "a mapping", list: "a list", type(None): "nothing"}.get(type(given), f"'{given}'")
    if kind == "literal_error":
        return f"expected {error['ctx']['expected']}, found {shown}"
    expected = _EXPECTED.get(kind.partition("_")[0])
    return (
        f"expected {expected}, found {shown}" if expected else f"{error['msg'].removeprefix('Input ')}, found {shown}"
    )
