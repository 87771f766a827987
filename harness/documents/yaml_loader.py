"""Reads YAML as data: no object is constructed, and aliases are bounded.

Scalars stay text, except in the typed mode, which reads other tools' files as PyYAML's safe loader does.
"""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import yaml

from harness.documents.document import Block, Document, DocumentError, KeyPath, Literal
from harness.documents.scalars import MERGE, SCALAR_TAGS, typed_scalar
from harness.documents.text import read_text

MAX_DEPTH = 32
MAX_VALUES = 200_000
MAX_CHARACTERS = 16 << 20
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_LITERAL = re.compile(r"true|false|-?(0|[1-9]\d{0,30})(\.\d{1,30})?([eE][-+]?\d{1,2})?", re.ASCII)
_PLAIN_TAGS = frozenset(f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "map", "seq"))
_FENCE = re.compile(r"^(```|~~~)", re.MULTILINE)
# The spaces that come along with text copied from a web page. To YAML they are letters.
_FALSE_SPACE = re.compile(r"^ *(?:- +)*(?:[\w.-]+:|-)?([\u00a0\u2007\u202f])", re.MULTILINE)
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Node(NamedTuple):
    value: Any
    values: int  # with aliases written out, as are the next two
    characters: int
    depth: int


def load_yaml(path: Path) -> Document:
    return parse_yaml(read_text(path), str(path))


def parse_yaml(text: str, name: str) -> Document:
    reader = _Reader(text, name, typed=False)
    return Document(name, _read(reader, text, name), reader.places)


def parse_typed_yaml(text: str, name: str) -> object:
    """`8` is a number and `'8'` is not, keys are typed too, and the last of two equal keys wins."""
    return _read(_Reader(text, name, typed=True), text, name)


def _read(reader: "_Reader", text: str, name: str) -> Any:
    try:
        return reader.document()
    except yaml.MarkedYAMLError as error:
        raise DocumentError(_explain(error, text, name)) from None
    except (yaml.YAMLError, UnicodeError) as error:
        raise DocumentError(f"{name}: not valid YAML: {error}") from None


def _explain(error: yaml.MarkedYAMLError, text: str, name: str) -> str:
    mark = error.problem_mark or error.context_mark
    line, column = (mark.line, mark.column) if mark else (0, 0)
    if fence := _FENCE.search(text):
        cause = f"not valid YAML: {fence[1]} is a Markdown code fence; remove the lines that start with it"
        line = text.count("\n", 0, fence.start())
        return f"{name}:{line + 1}:1: {cause}"
    # The parser may stumble only on the next line, which the damaged one seems to run into.
    first = min(line - 1, error.context_mark.line) if error.context_mark else line - 1
    for number, written in reversed(list(enumerate(text.split("\n")))[max(first, 0) : line + 1]):
        if space := _FALSE_SPACE.match(written):
            return f"{name}:{number + 1}:{space.end()}: not valid YAML: {_false_space(space)}"
    source = "".join(text.split("\n")[line : line + 1])
    cause = f"not valid YAML: {error.problem}"
    if error.context and error.context_mark and error.context_mark.line != line:
        cause += f" ({error.context} that starts on line {error.context_mark.line + 1})"
    if "\t" in source[: column + 1]:
        cause += "; indent with spaces, not tabs"
    elif "${" in source and "flow" in (error.context or ""):
        cause += '; inside { } or [ ], put quotes around a value with "${NAME}"'
    elif source[column : column + 2].startswith("*") or "alias" in (error.context or ""):
        cause += "; put quotes around a value that starts with *"
    return f"{name}:{line + 1}:{column + 1}: {cause}"


def _false_space(found: re.Match[str]) -> str:
    return f"a no-break space (U+{ord(found[1]):04X}) is not a space to YAML; replace it with a plain one"


@lru_cache(maxsize=1 << 14)
def _simple_node(text: str, is_plain: bool, is_key: bool) -> _Node | None:
    """A sweep's hundreds of recipes repeat the same few thousand scalars. None leaves a fault to the long way."""
    try:
        return None if "\0" in text else _Node(typed_scalar(text, None, is_plain, is_key), 1, len(text), 0)
    except ValueError:
        return None


class _Reader:
    def __init__(self, text: str, name: str, typed: bool) -> None:
        self.places: dict[KeyPath, tuple[int, int]] = {}
        self._text = text
        self._name = name
        self._typed = typed
        self._anchors: dict[str, _Node] = {}

    def document(self) -> Any:
        self._next = _Loader(self._text).get_event
        found, is_first = None, True
        while (event := self._next()) is not None:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._node(self._next(), ()).value
                if (found is not None and value is not None) or (self._typed and not is_first):
                    self._refuse(event, "a second YAML document starts here; the file must hold one")
                found, is_first = found if value is None else value, False
        return found

    def _node(self, event: Any, path: KeyPath, is_key: bool = False) -> _Node:
        if not self._typed:
            self.places.setdefault(path, (event.start_mark.line + 1, event.start_mark.column + 1))
        elif type(event) is yaml.ScalarEvent and event.tag is event.anchor is None and len(path) <= MAX_DEPTH:
            simple = _simple_node(event.value, event.implicit[0], is_key)
            if simple is not None:
                return simple
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self._anchors:
                cause = f"*{event.anchor} names no earlier anchor; put quotes around a value that starts with *"
                self._refuse(event, cause)
            node = self._anchors[event.anchor]
            self._check_depth(event, len(path) + node.depth)
            return node
        self._check_depth(event, len(path))
        is_scalar = isinstance(event, yaml.ScalarEvent)
        if event.tag not in (None, "!") and event.tag not in (
            SCALAR_TAGS if self._typed and is_scalar else _PLAIN_TAGS
        ):
            self._refuse(event, f"the tag {event.tag} is not allowed; the file is read as plain data")
        node = (
            _Node(self._scalar(event, is_key), 1, len(event.value), 0) if is_scalar else self._collection(event, path)
        )
        if event.anchor:
            if self._typed and event.anchor in self._anchors:
                self._refuse(event, f"the anchor &{event.anchor} is defined twice")
            self._anchors[event.anchor] = node
        return node

    def _scalar(self, event: Any, is_key: bool) -> object:
        if "\0" in event.value:
            self._refuse(event, "a value cannot hold a NUL character")
        if self._typed:
            try:
                return typed_scalar(event.value, event.tag, event.implicit[0], is_key)
            except ValueError as error:
                self._refuse(event, str(error))
        self._check_spaces(event, is_key)
        if event.style in ("|", ">"):
            return Block(event.value)
        if event.style or event.tag is not None:
            return event.value
        return (
            None if event.value in _NULLS else Literal(event.value) if _LITERAL.fullmatch(event.value) else event.value
        )

    def _collection(self, start: Any, path: KeyPath) -> _Node:
        items: list[Any] = []
        pairs: dict[Any, Any] = {}
        merged: dict[Any, Any] = {}
        is_list = isinstance(start, yaml.SequenceStartEvent)
        values, characters, depth = 1, 0, 0
        while not isinstance(event := self._next(), yaml.CollectionEndEvent):
            if is_list:
                child = self._node(event, (*path, len(items)))
                items.append(child.value)
            else:
                key = self._typed_key(event, path) if self._typed else self._key(event, path, pairs)
                child = self._node(self._next(), (*path, key))
                if key is MERGE:
                    merged.update(self._to_merge(event, child.value))
                elif key == "<<" and not self._typed:
                    merged = {**self._to_merge(event, child.value), **merged}
                else:
                    pairs[key] = child.value
            values, characters = values + child.values, characters + child.characters
            if child.depth >= depth:
                depth = child.depth + 1
            if values > MAX_VALUES or characters > MAX_CHARACTERS:
                limits = f"{MAX_VALUES:,} values or {MAX_CHARACTERS >> 20} MiB of text"
                self._refuse(event, f"more than the limit of {limits}, with aliases written out")
        return _Node(items if is_list else {**merged, **pairs}, values, characters, depth)

    def _typed_key(self, event: Any, path: KeyPath) -> Any:
        key = self._node(event, path, is_key=True).value
        if isinstance(key, (list, dict)):
            self._refuse(event, "a key cannot be a list or a mapping")
        return key

    def _check_spaces(self, event: Any, is_key: bool) -> None:
        """With a no-break space after its colon, a key and its value read as one word, and no parser objects."""
        space = None if event.style or event.value.isascii() else _FALSE_SPACE.match(event.value)
        if space and (is_key or space.end() > 1):
            line, column = event.start_mark.line + 1, event.start_mark.column + space.end()
            raise DocumentError(f"{self._name}:{line}:{column}: {_false_space(space)}")

    def _key(self, event: Any, path: KeyPath, earlier: dict[Any, Any]) -> str:
        if not isinstance(event, yaml.ScalarEvent) or "\0" in event.value:
            self._refuse(event, "a key must be plain text")
        self._check_spaces(event, is_key=True)
        key: str = event.value
        if key in earlier:
            self._refuse(event, f"duplicate key '{key}'; it is first on line {self.places[*path, key][0]}")
        mark: Any = event.start_mark
        self.places[*path, key] = (mark.line + 1, mark.column + 1)
        return key

    def _to_merge(self, event: Any, value: Any) -> dict[Any, Any]:
        merged: dict[Any, Any] = {}
        for source in value if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                self._refuse(event, "<< takes a mapping, or a list of mappings")
            merged = {**source, **merged}
        return merged

    def _check_depth(self, event: Any, depth: int) -> None:
        if depth > MAX_DEPTH:
            self._refuse(event, f"nested deeper than the limit of {MAX_DEPTH} levels")

    def _refuse(self, event: Any, cause: str) -> NoReturn:
        raise DocumentError(f"{self._name}:{event.start_mark.line + 1}:{event.start_mark.column + 1}: {cause}")
