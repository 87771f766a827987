"""The base of everything that a user writes in a file, and the types of its values.

The loader leaves every scalar as the text that was written, so `3.10` and `0644` arrive whole.
"""

import posixpath
import re
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    SerializationInfo,
    ValidationInfo,
    WithJsonSchema,
)

from harness.model.units import parse_duration, parse_size

T = TypeVar("T")

_AS_WRITTEN = object()


class Spec(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    def as_written(self) -> dict[str, Any]:
        """The keys that differ from their defaults, spelt as a file would spell them."""
        return self.model_dump(mode="json", by_alias=True, exclude_defaults=True, context=_AS_WRITTEN)


class Inherited(str):
    """Text from another file. If it is a path on the host, it is relative to that file's folder."""

    folder: Path
    is_literal: bool  # as the loader marked it

    @classmethod
    def of(cls, text: str, folder: Path) -> Self:
        inherited = cls(text)
        inherited.folder, inherited.is_literal = folder, getattr(text, "is_literal", False)
        return inherited


def derived(text: str, source: str) -> str:
    """`text`, from the same file as the `source` that it was made of."""
    return Inherited.of(text, source.folder) if isinstance(source, Inherited) else text


def _spelt(spell: Callable[[Any], str]) -> PlainSerializer:
    def serialise(value: Any, info: SerializationInfo) -> Any:
        return spell(value) if info.context is _AS_WRITTEN else value

    return PlainSerializer(serialise)


def _shape(pattern: str, *types: str) -> WithJsonSchema:
    """What an editor accepts: this, or any text with a variable in it."""
    return WithJsonSchema({"type": ["string", *types], "pattern": rf"^({pattern})$|\$\{{"}, mode="validation")


def _duration(value: object) -> object:
    return parse_duration(value) if isinstance(value, str) else value


def _size(value: object) -> object:
    return parse_size(value) if isinstance(value, str) else value


def _in_whole_units(size: int) -> str:
    units = {"GiB": 1 << 30, "GB": 10**9, "MiB": 1 << 20, "MB": 10**6}
    return next((f"{size // unit}{name}" for name, unit in units.items() if size and not size % unit), str(size))


def _mode(value: object) -> int:
    if not isinstance(value, str) or not re.fullmatch(r"(0o|0)?[0-7]{3,4}", value):
        raise ValueError(f"'{value}' is not a mode; write its octal digits, like 644 or 0755")
    return int(value, 8)


def _one_or_many(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _not_empty(text: str) -> str:
    if not text:
        raise ValueError("is empty")
    return text


def image_path(path: str) -> str:
    if not path.startswith("/"):
        raise ValueError(f"'{path}' must be an absolute path in the image")
    return posixpath.join("/", *(part for part in path.split("/") if part not in ("", ".")))


def host_path(value: object, info: ValidationInfo) -> Path:
    if not isinstance(value, str) or not value:
        raise ValueError("expected a path")
    folder: Path = value.folder if isinstance(value, Inherited) else (info.context or {}).get("folder", Path.cwd())
    return Path(posixpath.abspath(folder / posixpath.expanduser(value)))


def _regex(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, RecursionError, OverflowError) as error:
        raise ValueError(f"'{pattern}' is not a regular expression: {error}") from None
    return pattern


def _variable_name(name: str) -> str:
    if not name or "=" in name:
        raise ValueError(f"'{name}' cannot be the name of an environment variable")
    return name


def _env_list(value: object) -> object:
    """Compose's other spelling: a list of NAME=value."""
    if isinstance(value, list) and all(isinstance(item, str) and "=" in item for item in value):
        return dict(item.split("=", 1) for item in value)
    return value


Duration = Annotated[
    float,
    BeforeValidator(_duration),
    _spelt(lambda seconds: f"{seconds:f}".rstrip("0").rstrip(".") + "s"),
    _shape(r" *([0-9.]+ ?([mM][sS]|[smhdSMHD]) *)+"),
]
Size = Annotated[
    int,
    BeforeValidator(_size),
    _spelt(_in_whole_units),
    _shape(r" *[0-9.]+ ?([kmgtKMGT]([iI]?[bB]|[iI])|[bB])? *", "number"),
]
Mode = Annotated[int, BeforeValidator(_mode), _spelt("{:04o}".format), _shape("(0o|0)?[0-7]{3,4}", "integer")]
Text = Annotated[str, AfterValidator(_not_empty)]
Many = Annotated[tuple[T, ...], BeforeValidator(_one_or_many)]
ImagePath = Annotated[str, AfterValidator(image_path)]
HostPath = Annotated[Path, BeforeValidator(host_path)]
Regex = Annotated[Text, AfterValidator(_regex)]
Variables = Annotated[dict[Annotated[str, AfterValidator(_variable_name)], T], BeforeValidator(_env_list)]
