"""The tests of a goss file and of those that it includes."""

import glob
import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from harness.documents.document import Document, KeyPath, Value
from harness.model.errors import InputError
from harness.scenario.converting import GOSS_RESOURCES, parse, refuse_another_format, text_of
from harness.scenario.goss.matchers import Unconvertible, truth

MOST_FILES = 1000
DEEPEST = 48  # as goss allows
MOST_TESTS = 20_000
_TEMPLATE = "\ue000"  # of private use; it stands where a template was
_ACTION = re.compile(r"\{\{([^\n]{0,2000}?)\}\}|\{\{")
_CONTROL = re.compile(r"-\s|\s*(?:(?:if|else|end|range|with|define|template|block)\b|\$\w+\s*:?=|/\*)|.*\s-$")


@dataclass(frozen=True)
class Test:
    resource: str
    name: str
    attributes: dict[str, Value]
    place: str
    obstacle: str | None = None  # why nothing of it can be converted


def read_tests(path: Path) -> list[Test]:
    return list(_Reader().tests(path, ()).values())


class _Reader:
    def __init__(self) -> None:
        self._files = self._tests = 0

    def tests(self, path: Path, above: tuple[Path, ...]) -> dict[tuple[str, str], Test]:
        """An included test replaces an earlier one of its name."""
        document = _document(path)
        own = dict(_tests_in(document))
        self._files, self._tests = self._files + 1, self._tests + len(own)
        if self._files > MOST_FILES or self._tests > MOST_TESTS or len(above) > DEEPEST:
            limits = f"{MOST_TESTS:,} tests, {MOST_FILES:,} files or {DEEPEST} levels of `gossfile`"
            raise InputError(f"{path}: past the limit of {limits}")
        tests = {key: test for key, test in own.items() if test.resource != "gossfile"}
        for key in sorted(own.keys() - tests.keys()):
            include, trail = own[key], (*above, path.resolve())
            try:
                paths = _included(include, path.parent)
            except Unconvertible as error:
                tests[key] = replace(include, attributes={}, obstacle=str(error))
                continue
            for each in paths:
                if each.resolve() in trail:
                    raise InputError(f"{include.place}: {each} includes itself through this line")
                tests |= self.tests(each, trail)
        return tests


def _included(include: Test, folder: Path) -> list[Path]:
    if include.obstacle:
        raise Unconvertible(include.obstacle)
    if truth(include.attributes.get("skip") or "false"):
        return []
    if not isinstance(pattern := include.attributes.get("file") or include.name, str):
        raise Unconvertible("`file` is not a path")
    if pattern.startswith("/"):
        raise Unconvertible("an absolute path is one in the container; copy the file here, and name it from this one")
    if not (names := sorted(glob.glob(pattern.replace("[^", "[!"), root_dir=folder, include_hidden=True))):
        raise InputError(f"{include.place}: no file matches {pattern}", "an included path is relative to this file")
    return [folder / name for name in names]


def _document(path: Path) -> Document:
    text = text_of(path)
    refuse_another_format(text, path, "--from-goss")
    return parse(_without_templates(text, path), path)


def _without_templates(text: str, path: Path) -> str:
    """One that gives a value costs only its own test. One that adds or drops lines could change any."""

    def marked(action: re.Match[str]) -> str:
        if action[1] is None or _CONTROL.match(action[1]):
            line = text.count("\n", 0, action.start()) + 1
            raise _needs_rendering(f"{path}:{line}")
        return f"{_TEMPLATE}{action.start()}{_TEMPLATE}"

    return _ACTION.sub(marked, text)


def _needs_rendering(place: str) -> InputError:
    fix = "let goss fill it in, and convert the result: goss --vars VARS --gossfile FILE render > rendered.yaml"
    return InputError(f"{place}: this Go template decides which tests there are, and only goss can run it", fix)


def _tests_in(document: Document) -> Iterator[tuple[tuple[str, str], Test]]:
    def place(*path: str) -> str:
        return f"{document.name}:{document.position(path)[0]}"

    def mapping(value: Value, path: KeyPath, expected: str) -> dict[str, Value]:
        if isinstance(value, str) and _TEMPLATE in value:
            raise _needs_rendering(place(*map(str, path)))
        if value and not isinstance(value, dict):
            raise InputError(document.describe(path, f"expected {expected}"))
        return value if isinstance(value, dict) else {}

    resources = mapping(document.data, (), "a goss file, with sections such as `file` and `command`")
    if resources and not resources.keys() & {*GOSS_RESOURCES}:
        raise InputError(f"{document.name}: not a goss file: it has no section such as `file` or `command`")
    for resource, section in resources.items():
        if resource not in GOSS_RESOURCES and not _looks_like_tests(resource, section):
            continue
        for name, value in mapping(section, (resource,), "a mapping of names to tests").items():
            given = mapping(value, (resource, name), "a mapping of attributes")
            attributes: dict[str, Value] = {k: item for k, item in given.items() if item is not None and k != "meta"}
            obstacle = None
            if _has_template([resource, name, {key: item for key, item in attributes.items() if key != "title"}]):
                obstacle = "it holds a Go template; convert the output of `goss render`"
            if _has_template(attributes.get("title")):
                del attributes["title"]
            test = Test(_shown(resource), _shown(name), attributes, place(resource, name), obstacle)
            yield (resource, f"{document.name}:{name}" if _has_template(name) else name), test


def _looks_like_tests(key: str, section: Value) -> bool:
    """goss passes over a section that it does not know. It may hold anchors, or be misspelt, or of a later release."""
    is_nested = isinstance(section, dict) and all(isinstance(test, dict) for test in section.values())
    return is_nested and not key.startswith(("x-", "."))


def _has_template(value: Value) -> bool:
    if isinstance(value, dict):
        return _has_template([*value, *value.values()])
    return any(map(_has_template, value)) if isinstance(value, list) else _TEMPLATE in (value or "")


def _shown(name: str) -> str:
    return re.sub(f"{_TEMPLATE}[0-9]+{_TEMPLATE}", "{{…}}", name)
