"""One check for each test."""

import re
import shlex
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from harness.checks.files.negative_globs import escaped
from harness.checks.kinds import kind_named
from harness.documents.document import KeyPath
from harness.model.errors import InputError
from harness.model.units import listing
from harness.scenario import re2
from harness.scenario.converting import Ids, given, is_json
from harness.scenario.cst.options import top_level
from harness.scenario.cst.permissions import type_and_mode
from harness.scenario.cst.substitution import Template, substituted, verbatim
from harness.scenario.cst.tests import (
    CommandTest,
    CommandTest1,
    FileContentTest,
    FileExistenceTest,
    FileExistenceTest1,
    LicenseTest,
    MetadataTest,
    Pair,
    Tests,
    Tests2,
    read_tests,
)
from harness.scenario.validation import Mistakes
from harness.scenario.writing import Part, write

# Fixed in that tool's code.
_FORBIDDEN_LICENCES = ("AGPL", "WTFPL")
_EXCUSED_PACKAGES = ("libgnutls30",)


def convert(path: Path, image: str | None) -> str:
    tests, mistakes = read_tests(path)
    converter = _Converter(tests, mistakes, is_json(path))
    checks = list(converter.checks())
    fixed = {name: value.written(expand=False) for name, value in converter.everywhere.items() if not value.names}
    top = [Part({**({"image": image} if image else {}), "accelerator": "none"}), *top_level(tests, fixed, mistakes)]
    mistakes.raise_if_any()
    if not checks:
        raise InputError(f"{path}: there is no test in it")
    heading = [f"Converted from {path.name} by harness init.", *_losses(converter.globals.values())]
    if converter.globals and not converter.everywhere:
        heading.append("As before, in schema 1.0.0 only the command tests that have a `setup` get `globalEnvVars`.")
    if tests.command_tests:
        heading.append(
            "`fresh` gives a command its own container, as before. Drop it for speed where none changes files."
        )
    if any("expand" in check.keys for check in checks):
        heading.append(
            "With `expand`, $NAME is the image's ENV, filled in before any shell sees it; $$ is a dollar sign."
        )
    return write(heading, top, checks)


def _losses(templates: Iterable[Template]) -> list[str]:
    lost = dict.fromkeys(use for template in templates for use in template.lost)
    return [f"container-structure-test replaced {listing(lost)} with nothing, so that is gone."] if lost else []


def _from_root(path: str) -> str:
    return path if path.startswith("/") else f"/{path}"


class _Converter:
    def __init__(self, tests: Tests, mistakes: Mistakes, is_json: bool) -> None:
        # Each sees the image's variables, and not the globals before it.
        self.globals = {pair.key: substituted(pair.value, {}) for pair in tests.global_env_vars}
        self.everywhere = self.globals if isinstance(tests, Tests2) else {}
        self._tests = tests
        self._mistakes = mistakes
        self._is_json = is_json
        self._ids = Ids()

    def checks(self) -> Iterator[Part]:
        tests = self._tests
        commands: Sequence[CommandTest1 | CommandTest] = tests.command_tests
        paths: Sequence[FileExistenceTest1 | FileExistenceTest] = tests.file_existence_tests
        for index, command in enumerate(commands):
            yield self._command(command, ("commandTests", index))
        for index, content in enumerate(tests.file_content_tests):
            yield self._content(content, ("fileContentTests", index))
        for index, existence in enumerate(paths):
            yield self._existence(existence, ("fileExistenceTests", index))
        if isinstance(tests, Tests2) and tests.metadata_test.as_written():
            yield self._metadata(tests.metadata_test, ("metadataTest",))
        for index, licence in enumerate(tests.license_tests):
            yield self._licence(licence, ("licenseTests", index))

    def _check(self, name: str, kind: str, keys: dict[str, Any], place: KeyPath, comments: Sequence[str] = ()) -> Part:
        keys = {"id": self._ids.new(name, kind), "kind": kind, **keys}
        self._mistakes.validate(kind_named(kind), keys, place)
        return Part(keys, comments)

    def _pattern(self, pattern: str, place: KeyPath) -> str:
        try:
            return re2.translate(pattern)
        except re2.Untranslatable as error:
            self._mistakes.add(place, f"cannot be carried over: {error}")
            return "."

    def _patterns(self, patterns: Sequence[str], *place: str | int) -> list[str]:
        return [self._pattern(pattern, (*place, index)) for index, pattern in enumerate(patterns)]

    def _command(self, test: CommandTest1 | CommandTest, place: KeyPath) -> Part:
        for index in (index for index, pair in enumerate(test.env_vars) if not pair.value):
            self._mistakes.add((*place, "envVars", index), "has no value, so this test could never pass")
        # The command gets the test's variables as written. The setup gets them filled in, and leaves them for `args`.
        own = {pair.key: verbatim(pair.value) for pair in test.env_vars}
        filled = {pair.key: substituted(pair.value, self.everywhere) for pair in test.env_vars if test.setup}
        seen = self.globals if test.setup else self.everywhere
        words = [substituted(word, seen | filled) for word in test.words]
        env = {name: value for name, value in seen.items() if value.names or name not in self.everywhere} | own
        setup_env = {name: value for name, value in filled.items() if value != own[name]}
        expand = any(template.names for template in (*words, *env.values(), *setup_env.values()))

        def written(variables: Mapping[str, Template]) -> dict[str, str]:
            return {name: value.written(expand) for name, value in variables.items()}

        steps = [[verbatim(word).written(expand) for word in step] for step in test.setup]
        keys = given(
            setup=[{"run": step, "env": written(setup_env)} for step in steps] if setup_env else steps,
            run=[word.written(expand) for word in words],
            env=written(env),
            exit=test.exit_code,
            stdout=self._patterns(test.expected_output, *place, "expectedOutput"),
            not_stdout=self._patterns(test.excluded_output, *place, "excludedOutput"),
            stderr=self._patterns(test.expected_error, *place, "expectedError"),
            not_stderr=self._patterns(test.excluded_error, *place, "excludedError"),
            expand=expand,
            fresh=not steps,  # which a setup implies
        )
        comments = _losses([*words, *filled.values()])
        if shadowed := [f"${name}" for name in own if not filled and any(name in word.names for word in words)]:
            comments.append(f"As before, {listing(shadowed)} in `run` is the image's, and not this check's own.")
        if test.teardown:
            skipped = "; ".join(map(shlex.join, test.teardown))
            comments.append(f"The container is thrown away, so, as before, this teardown does not run: {skipped}")
        return self._check(test.name, "command", keys, place, comments)

    def _content(self, test: FileContentTest, place: KeyPath) -> Part:
        keys = given(
            matches=self._patterns(test.expected_contents, *place, "expectedContents"),
            not_matches=self._patterns(test.excluded_contents, *place, "excludedContents"),
        )
        path = escaped(_from_root(test.path))
        return self._check(test.name, "file", {"path": path, **(keys or {"type": "file"})}, place)

    def _existence(self, test: FileExistenceTest1 | FileExistenceTest, place: KeyPath) -> Part:
        template = substituted(test.path, self.globals) if isinstance(test, FileExistenceTest) else verbatim(test.path)
        path = template.written(expand := bool(template.names), escaped)
        if not path:
            self._mistakes.add((*place, "path"), "is empty once its variables are filled in")
        keys = given(path=path if expand and not template.parts[0] else _from_root(path), expand=expand)
        comments = _losses([template])
        # Only YAML has defaults in that tool. In JSON, what is left out is false or 0, and is checked.
        if not (test.should_exist or (test.should_exist is None and not self._is_json)):
            comments += ["In JSON, leaving out shouldExist meant false."] if test.should_exist is None else []
            return self._check(test.name, "file", {**keys, "exists": False}, place, comments)
        keys |= {"type": "directory"} if path.endswith("/") else {"follow": False}
        try:
            keys |= zip(("type", "mode"), type_and_mode(test.permissions), strict=True) if test.permissions else ()
        except ValueError as error:
            self._mistakes.add((*place, "permissions"), str(error))
        if isinstance(test, FileExistenceTest1):
            comments += ["`isDirectory` is gone from that tool; say `type: directory` to check it."] * test.is_directory
            return self._check(test.name, "file", keys, place, comments)
        for key, number in (("owner", test.uid), ("group", test.gid)):
            if number != -1 and (number is not None or self._is_json):
                keys[key] = str(number or 0)
        if self._is_json and None in (test.uid, test.gid):
            comments.append("In JSON, leaving out uid or gid meant 0.")
        return self._check(test.name, "file", keys | given(executable_by=test.is_executable_by), place, comments)

    def _metadata(self, test: MetadataTest, place: KeyPath) -> Part:
        env: dict[str, Any] = self._values(test.env_vars, (*place, "envVars"))
        for index, pair in enumerate(test.unbound_env_vars):
            if pair.key in env and env[pair.key] is not None:
                self._mistakes.add((*place, "unboundEnvVars", index), "is in envVars too, so this could never pass")
            env[escaped(pair.key)] = None
        lists = {key: words for key, words in (("entrypoint", test.entrypoint), ("cmd", test.cmd)) if words is not None}
        keys = lists | given(
            user=test.user,
            workdir=test.workdir,
            env=env,
            labels=self._values(test.labels, (*place, "labels")),
            ports=test.exposed_ports,
            not_ports=test.unexposed_ports,
            volumes=test.volumes,
            not_volumes=[escaped(path) for path in test.unmounted_volumes],
            exact=bool(test.user or any(len(words) == 1 for words in lists.values())),
        )
        return self._check("metadata", "config", keys, place)

    def _values(self, pairs: Sequence[Pair], place: KeyPath) -> dict[str, Any]:
        by_name: dict[str, list[tuple[Pair, str]]] = {}
        for index, pair in enumerate(pairs):
            exactly = rf"\A{re.escape(pair.value)}\Z"
            pattern = self._pattern(pair.value, (*place, index, "value")) if pair.is_regex else exactly
            by_name.setdefault(pair.key, []).append((pair, pattern))
        return {
            name: {"matches": [pattern for _, pattern in each]} if each[1:] or each[0][0].is_regex else each[0][0].value
            for name, each in by_name.items()
        }

    def _licence(self, test: LicenseTest, place: KeyPath) -> Part:
        keys = given(
            debian=test.debian,
            files=[escaped(_from_root(path)) for path in test.files],
            forbid=_FORBIDDEN_LICENCES,
            exclude=test.debian and _EXCUSED_PACKAGES,
        )
        return self._check("licenses", "licenses", keys, place)
