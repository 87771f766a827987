"""What the converters of other tools' files share."""

import itertools
import json
import re
from pathlib import Path
from typing import Any
from unicodedata import normalize

from harness.documents.document import Document, DocumentError
from harness.documents.text import read_text
from harness.documents.yaml_loader import parse_yaml
from harness.model.errors import InputError

GOSS_RESOURCES = (
    *("file", "user", "group", "command", "port", "process", "http", "gossfile"),
    *("package", "addr", "service", "dns", "kernel-param", "mount", "interface", "matching"),
)
_ESCAPE = re.compile(r"\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|\\.", re.IGNORECASE)


def is_json(path: Path) -> bool:
    """By its name, as those tools decide."""
    return path.suffix == ".json"


def text_of(path: Path) -> str:
    try:
        return read_text(path)
    except DocumentError as error:
        raise InputError(str(error)) from None


def parse(text: str, path: Path) -> Document:
    def whole(escape: re.Match[str]) -> str:
        """YAML reads all of JSON but its surrogate pairs."""
        character: str = json.loads(f'"{escape[0]}"') if len(escape[0]) > 2 else ""
        return f"\\U{ord(character):08x}" if character else escape[0]

    try:
        return parse_yaml(_ESCAPE.sub(whole, text).replace("\t", " ") if is_json(path) else text, str(path))
    except DocumentError as error:
        raise InputError(str(error)) from None


def refuse_another_format(text: str, path: Path, option: str) -> None:
    """Goes by the text, since a goss file with a template in it need not be YAML."""

    def has(*keys: str, then: str = "") -> bool:
        start = r"(?:^|[{,])[ \t]*" if text.lstrip().startswith("{") else "^"
        return bool(re.search(rf"""{start}["']?(?:{"|".join(keys)})["']? ?:{then}""", text, re.MULTILINE))

    if has("[sS]chemaVersion", "commandTests", "fileExistenceTests", "fileContentTests", "metadataTest"):
        what, right = "a file for container-structure-test", "--from-cst"
    elif has(*GOSS_RESOURCES, then=r"[ \t\r]*(?:$|[{#])"):
        what, right = "a goss file", "--from-goss"
    else:
        return
    if right != option:
        raise InputError(f"{path}: this looks like {what}", f"convert it with {right}, in place of {option}")


def given(**keys: Any) -> dict[str, Any]:
    return {key: value for key, value in keys.items() if value}


class Ids:
    """Makes a check's id from a test's name, and never the same one twice."""

    def __init__(self) -> None:
        self._numbers: dict[str, itertools.count[int]] = {}
        self._taken: set[str] = set()

    def new(self, name: str, kind: str) -> str:
        stem = check_id = "-".join(re.findall(r"\w[\w.+]*", normalize("NFC", name).lower()))[:60].rstrip("-") or kind
        while check_id in self._taken:
            check_id = f"{stem}-{next(self._numbers.setdefault(stem, itertools.count(2)))}"
        self._taken.add(check_id)
        return check_id
