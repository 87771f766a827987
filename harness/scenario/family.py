"""Reads a scenario file, and all the files that it extends."""

import os
from dataclasses import dataclass
from pathlib import Path

from harness.documents.document import Block, Document, KeyPath, Value
from harness.documents.yaml_loader import MAX_VALUES
from harness.model.errors import InputError
from harness.scenario.schema import VERSION
from harness.scenario.versioned import read_document, top_level

MAX_GENERATIONS = 16
MAX_FILES = 64


@dataclass(frozen=True, eq=False)
class Layer:
    document: Document
    data: dict[str, Value]
    folder: Path
    ancestors: frozenset["Layer"]


def read_family(path: Path) -> list[Layer]:
    """Each file once, after all that it extends. The last is the file at `path`."""
    layers: dict[str, Layer] = {}

    def read(path: Path, trail: dict[str, Path]) -> Layer:
        document = read_document(path)
        data, ancestors = _top_level(document), set()
        trail = {**trail, os.path.realpath(path): path}
        for place, name in names_under(document, data, "extends"):
            parent = Path(os.path.normpath(path.parent / os.path.expanduser(name)))
            if (identity := os.path.realpath(parent)) not in layers:
                if cause := _obstacle(parent, identity, trail, list(layers.values())):
                    raise InputError(document.describe(place, cause))
                layers[identity] = read(parent, trail)
                if "version" not in layers[identity].data:
                    raise InputError(layers[identity].document.describe(("version",), "this key is required"))
            ancestors |= {layers[identity], *layers[identity].ancestors}
        return Layer(document, data, path.absolute().parent, frozenset(ancestors))

    own = read(path, {})
    return [*layers.values(), own]


def _obstacle(parent: Path, identity: str, trail: dict[str, Path], read: list[Layer]) -> str | None:
    if identity in trail:
        ring = [*list(trail.values())[list(trail).index(identity) :], parent]
        return f"scenarios extend each other: {' -> '.join(map(str, ring))}"
    if len(trail) >= MAX_GENERATIONS:
        return f"scenarios extend others deeper than the limit of {MAX_GENERATIONS}"
    if len(trail) + len(read) >= MAX_FILES or sum(len(layer.document.places) for layer in read) > MAX_VALUES:
        return f"more than the limit of {MAX_FILES} files, or of {MAX_VALUES:,} values in them all"
    if not os.path.isfile(parent):
        return f"there is no file {parent}; the path is relative to this file, and takes no variable or glob"
    return None


def names_under(document: Document, data: dict[str, Value], key: str) -> list[tuple[KeyPath, str]]:
    """A key that holds one name, or a list of them."""
    value = data.get(key, [])
    items = value if isinstance(value, list) else [value]
    names: list[tuple[KeyPath, str]] = []
    for index, item in enumerate(items):
        if not isinstance(item, str) or not item:
            raise InputError(document.describe((key, index), "expected a name, or a list of names"))
        names.append(((key, index) if isinstance(value, list) else (key,), item))
    return names


def _top_level(document: Document) -> dict[str, Value]:
    data = top_level(document, "scenario", VERSION, "checks")
    if "schemaVersion" in data:
        cause = "not a scenario: it is a file for container-structure-test"
        raise InputError(document.describe((), cause), f"convert it: harness init --from-cst {document.name}")
    return {key: _without_final_breaks(value) if key == "checks" else value for key, value in data.items()}


def _without_final_breaks(value: Value, is_negative: bool = False) -> Value:
    """With the break that ends a YAML block, a `not_` key would see its text only at the end of a line."""
    if isinstance(value, dict):
        return {key: _without_final_breaks(item, key.startswith("not_")) for key, item in value.items()}
    if isinstance(value, list):
        return [_without_final_breaks(item, is_negative) for item in value]
    return value.rstrip("\n") if is_negative and isinstance(value, Block) else value
