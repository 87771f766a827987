"""Lays a scenario over those that it extends, and remembers which file wrote each value."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from harness.documents.document import Document, KeyPath, Value
from harness.model.errors import InputError, did_you_mean
from harness.model.spec import Inherited
from harness.scenario.family import Layer, names_under

_BY_ID = ("checks", "budgets")
# The lists that grow. An item that lacks these keys amends an inherited one.
_WHOLE = {"checks": {"kind"}, "budgets": {"checks", "max"}, "secrets": set(), "accept": set()}
_NOT_INHERITED = ("name", "version")  # a promotion policy trusts a scenario by its name
_INSTRUCTIONS = ("extends", "remove")


@dataclass
class _Written:
    layer: Layer
    path: KeyPath
    value: "str | list[_Written] | dict[str, _Written] | None"

    def refuse(self, cause: str) -> InputError:
        return InputError(self.layer.document.describe(self.path, cause))

    @property
    def id(self) -> str | None:
        written = self.value.get("id") if isinstance(self.value, dict) else None
        return written.value if written and isinstance(written.value, str) else None


@dataclass(frozen=True)
class Merged(Document):
    origins: Mapping[KeyPath, tuple[Document, KeyPath]] = field(default_factory=dict)

    def describe(self, path: KeyPath, cause: str) -> str:
        known = next(path[:length] for length in range(len(path), -1, -1) if path[:length] in self.origins)
        document, place = self.origins[known]
        return document.describe((*place, *path[len(known) :]), cause)


def merge(layers: Sequence[Layer]) -> tuple[Document, dict[str, Value]]:
    own = layers[-1]
    if not any(key in own.data for key in _INSTRUCTIONS):
        return own.document, own.data
    top: dict[str, _Written] = {}
    for layer in layers:
        _remove(top, layer)
        for key, value in layer.data.items():
            if key in _INSTRUCTIONS or (key in _NOT_INHERITED and layer is not own):
                continue
            written = _wrap(layer, (key,), [value] if key == "secrets" and isinstance(value, str) else value)
            if key in _WHOLE:
                _add_items(top.setdefault(key, _Written(layer, (key,), [])), written)
            else:
                top[key] = _over(top.get(key), written)
    origins: dict[KeyPath, tuple[Document, KeyPath]] = {(): (own.document, ())}
    data = {key: _unwrap(written, (key,), origins, own.folder) for key, written in top.items()}
    order = {path: (number, 0) for number, path in enumerate(origins)}
    return Merged(own.document.name, data, order, origins), data


def _wrap(layer: Layer, path: KeyPath, value: Value) -> _Written:
    if isinstance(value, dict):
        return _Written(layer, path, {key: _wrap(layer, (*path, key), item) for key, item in value.items()})
    if not isinstance(value, list):
        return _Written(layer, path, value)
    items = [_wrap(layer, (*path, index), item) for index, item in enumerate(value)]
    pairs = [str(item.value).partition("=") for item in items if isinstance(item.value, str)]
    is_variables = path[-1] == "env" or path == ("build", "args")
    if is_variables and len(pairs) == len(items) and all(equals for _, equals, _ in pairs):
        # A list of NAME=value merges as the mapping that it stands for.
        named = zip(pairs, items, strict=True)
        return _Written(layer, path, {name: _Written(layer, item.path, text) for (name, _, text), item in named})
    return _Written(layer, path, items)


def _unwrap(written: _Written, path: KeyPath, origins: dict[KeyPath, tuple[Document, KeyPath]], home: Path) -> Value:
    origins[path] = written.layer.document, written.path
    value, folder = written.value, written.layer.folder
    if isinstance(value, dict):
        return {key: _unwrap(item, (*path, key), origins, home) for key, item in value.items()}
    if isinstance(value, list):
        return [_unwrap(item, (*path, index), origins, home) for index, item in enumerate(value)]
    return value if value is None or folder == home else Inherited.of(value, folder)


def _over(old: _Written | None, new: _Written) -> _Written:
    """Mappings merge key by key. Anything else, a list too, replaces what was there."""
    if old is None or not isinstance(old.value, dict) or not isinstance(new.value, dict):
        return new
    changed = {key: _over(old.value.get(key), item) for key, item in new.value.items()}
    return _Written(new.layer, new.path, {**old.value, **changed})


def _items(section: _Written | None) -> list[_Written]:
    if section is None or section.value is None:
        return []
    if not isinstance(section.value, list):
        raise section.refuse("expected a list; begin each item with '- '")
    return section.value


def _add_items(section: _Written, added: _Written) -> None:
    items = _items(section)
    inherited = {item.id: place for place, item in enumerate(items) if item.id}
    for item in _items(added):
        is_whole = not isinstance(item.value, dict) or item.value.keys() >= _WHOLE[str(section.path[0])]
        if item.id and (place := inherited.pop(item.id, None)) is not None:  # a second one is a duplicate
            if is_whole and items[place].layer not in item.layer.ancestors:
                other = items[place].layer.document.name
                raise item.refuse(f"{other} has the id '{item.id}' too, and this file does not extend it; rename one")
            items[place] = item if is_whole else _over(items[place], item)
        elif item.id and not is_whole and section.path == ("checks",):
            nearest = did_you_mean(item.id, inherited)
            raise item.refuse(f"has no `kind`, and no inherited check has the id '{item.id}'; {nearest}")
        else:
            items.append(item)


def _remove(top: dict[str, _Written], layer: Layer) -> None:
    names = names_under(layer.document, layer.data, "remove")
    sections = [_items(top.get(key)) for key in _BY_ID]
    known = {item.id for items in sections for item in items if item.id}
    for place, name in names:
        if name not in known:
            cause = f"no inherited check or budget has the id '{name}'; {did_you_mean(name, known)}"
            raise InputError(layer.document.describe(place, cause))
    gone = {name for _, name in names}
    for items in sections:
        items[:] = [item for item in items if item.id not in gone]
