"""A parsed file that still knows where each value was written."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

Value: TypeAlias = "str | list[Value] | dict[str, Value] | None"
KeyPath: TypeAlias = tuple[str | int, ...]


class Block(str):
    """Text that was written with | or >, and so ends in a line break that its writer may not mean."""


class Literal(str):
    """Unquoted text that JSON would read as a number, true or false."""

    is_literal = True


class DocumentError(Exception):
    """The message names the file, the place and the cause."""


@dataclass(frozen=True)
class Document:
    name: str
    data: Value
    places: Mapping[KeyPath, tuple[int, int]]

    def position(self, path: KeyPath) -> tuple[int, int]:
        """The line and column of a value, or of the nearest thing around it that was written."""
        while path and path not in self.places:
            path = path[:-1]
        return self.places.get(path, (1, 1))

    def describe(self, path: KeyPath, cause: str) -> str:
        line, column = self.position(path)
        keys = "".join(f"[{key}]" if isinstance(key, int) else f".{key}" for key in path).lstrip(".")
        return f"{self.name}:{line}:{column}: " + (f"{keys}: {cause}" if keys else cause)
