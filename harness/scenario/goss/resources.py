"""The checks that one goss test becomes."""

import base64
import posixpath
import shlex
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from harness.checks.files.negative_globs import escaped
from harness.checks.kinds import kind_named
from harness.documents.document import Value
from harness.model.errors import did_you_mean
from harness.scenario.converting import given
from harness.scenario.goss import matchers
from harness.scenario.goss.matchers import Pattern, Unconvertible, number, plain, truth
from harness.scenario.goss.reading import Test

Keys = dict[str, Any]

_ATTRIBUTES = {  # the first is required
    "file": "exists path mode size owner uid group gid linked-to filetype contains contents md5 sha256 sha512",
    "command": "exit-status exec stdout stderr timeout",
    "user": "exists username uid gid groups home shell",
    "group": "exists groupname gid",
    "port": "listening port ip",
    "process": "running comm",
    "http": "status url method allow-insecure no-follow-redirects timeout request-headers request-body headers body "
    "username password ca-file cert-file key-file proxy",
}
_TYPES = {"file": "file", "directory": "directory", "symlink": "symlink", "socket": "socket", "pipe": "fifo"}
# A command for each value of a file, where a `file` check has no such key, or the matcher is more than one value.
_PRINTED_BY = {
    "mode": "stat -c %04a",
    "owner": "stat -c %U",
    "group": "stat -c %G",
    "linked-to": "readlink",
    "sha256": "sha256sum <",
    "md5": "md5sum <",
    "sha512": "sha512sum <",
}
_PLAIN_KEYS = ("mode", "owner", "group", "sha256")


@dataclass
class Converted:
    checks: list[tuple[str, Keys]] = field(default_factory=list)  # each with what to add to its id
    left_out: list[tuple[str, str]] = field(default_factory=list)  # an attribute, or none for the whole test, and why


def converted(test: Test) -> Converted:
    try:
        if test.obstacle:
            raise Unconvertible(test.obstacle)
        if test.resource not in _ATTRIBUTES:
            raise Unconvertible(f"there is no check for goss's `{test.resource}`; a `command` may do")
        known = _ATTRIBUTES[test.resource].split()
        if unknown := sorted(test.attributes.keys() - {*known, "title", "skip"}):
            raise Unconvertible(f"unknown attribute '{unknown[0][:40]}'; {did_you_mean(unknown[0], known)}")
        if known[0] not in test.attributes:
            raise Unconvertible(f"it has no `{known[0]}`, so it fails in goss")
        conversion = _Conversion(test)
        getattr(conversion, test.resource)()
        return conversion.result
    except Unconvertible as error:
        return Converted(left_out=[("", str(error))])


def is_skipped(test: Test) -> bool:
    with suppress(Unconvertible):
        return truth(test.attributes.get("skip", "false"))
    return False


class _Conversion:
    """Each resource has a method of its name, which raises if the test has no meaning without what it cannot carry."""

    def __init__(self, test: Test) -> None:
        self.result = Converted()
        self._name, self._resource = test.name, test.resource
        self._given = {key: value for key, value in test.attributes.items() if value != []}

    def file(self) -> None:
        if not (path := self._subject("path")).startswith("/"):
            raise Unconvertible("its path depends on the folder or the user that goss runs with; write it in full")
        path = posixpath.normpath("/" + path.lstrip("/"))
        bare: Keys = {"kind": "file", "path": escaped(path)}
        if not self._required("exists", truth):
            self._add({**bare, "exists": False})
            return
        # goss judges a link itself, but reads what it points to.
        itself, content = {**bare, "follow": False}, dict(bare)
        self._add(itself)
        self._optional(itself, "filetype", _file_type)
        for attribute, program in _PRINTED_BY.items():
            if attribute in _PLAIN_KEYS and isinstance(self._given.get(attribute), str):
                self._optional(content if attribute == "sha256" else itself, attribute, _as_key(attribute, plain))
            elif attribute in self._given:
                with self._apart(attribute):
                    self._add(_printed(program, path, self._given[attribute]), attribute)
        for attribute, key in (("uid", "owner"), ("gid", "group")):
            if attribute in self._given:
                with self._apart(attribute):
                    self._add({**bare, "follow": False, key: number(self._given[attribute])}, attribute)
        if "size" in self._given:
            self._size(itself, path)
        for attribute in ("contains", "contents"):
            self._patterns(content, attribute, "matches", "not_matches")
        if content != bare and itself.keys() == {*bare, "follow"}:
            del itself["follow"]
        if itself.get("type") == "file" or "follow" not in itself:
            itself |= content
        elif content != bare:
            self._add(content, "contents")

    def _size(self, itself: Keys, path: str) -> None:
        with self._apart("size"):
            low, high = matchers.bounds(self._given["size"])
            if itself.get("type") == "file":
                itself |= given(min_size=low) | ({} if high is None else {"max_size": high})
            else:  # those keys are for regular files
                limits = [f'[ "$size" -ge {low} ]', *([] if high is None else [f'[ "$size" -le {high} ]'])]
                script = " && ".join([f"size=$(stat -c %s {shlex.quote(path)})", 'echo "$size bytes"', *limits])
                self._add({"kind": "command", "run": script, **_as_one_script(script)}, "size")

    def command(self) -> None:
        words = self._given.get("exec")
        run = [plain(word) for word in words] if isinstance(words, list) else self._subject("exec")
        keys = {"kind": "command", "run": run, **(_as_one_script(run) if isinstance(run, str) else {})}
        self._add(keys := keys | given(exit=self._required("exit-status", number), timeout=self._timeout(10_000)))
        self._patterns(keys, "stdout", "stdout", "not_stdout")
        self._patterns(keys, "stderr", "stderr", "not_stderr")

    def user(self) -> None:
        if keys := self._account():
            self._optional(keys, "uid", _as_key("uid", number))
            self._optional(keys, "home", _as_key("home", plain))
            self._optional(keys, "shell", _as_key("shell", plain))
            self._optional(keys, "groups", _groups)

    def group(self) -> None:
        self._account()

    def _account(self) -> Keys | None:
        """None if it must not exist: goss then skips its other attributes."""
        keys: Keys = {"kind": "account", self._resource: self._subject(f"{self._resource}name")}
        if not self._required("exists", truth):
            self._add({**keys, "exists": False})
            return None
        self._add(keys)
        self._optional(keys, "gid", _as_key("gid", number))
        return keys

    def port(self) -> None:
        protocol, _, port = self._subject("port").rpartition(":")
        keys: Keys = {"kind": "port", "port": port, **given(protocol=protocol != "tcp" and protocol)}
        if self._required("listening", truth):
            self._add(keys)
            self._optional(keys, "ip", _addresses)
        else:
            self._add({**keys, "listening": False})

    def process(self) -> None:
        keys = {"kind": "process", "name": self._subject("comm")}
        self._add(keys if self._required("running", truth) else {**keys, "running": False})

    def http(self) -> None:
        if self._given.get("proxy"):
            raise Unconvertible("no check asks through a proxy")
        stays = "no-follow-redirects" in self._given and self._required("no-follow-redirects", truth)
        keys = given(
            kind="http",
            url=self._subject("url"),
            method=self._text("method") != "GET" and self._text("method"),
            headers=self._request_headers(),
            body=self._text("request-body"),
            follow=not stays,
            timeout=self._timeout(5000),
        )
        self._add(keys := {**keys, "status": self._required("status", number)})
        self._patterns(keys, "body", "matches", "not_matches")
        self._patterns(keys, "headers", "header_matches", "not_header_matches")

    def _request_headers(self) -> dict[str, str]:
        lines = [plain(line) for line in matchers.items(self._given.get("request-headers", []))]
        headers = {name.title(): value for name, colon, value in (line.partition(": ") for line in lines) if colon}
        if len(headers) < len(lines):
            raise Unconvertible("request-headers: expected lines like 'Name: value', with each name once")
        if (login := f"{self._text('username')}:{self._text('password')}") != ":":
            headers["Authorization"] = f"Basic {base64.b64encode(login.encode()).decode()}"
        return headers

    def _text(self, attribute: str) -> str:
        return self._required(attribute, plain) if attribute in self._given else ""

    def _subject(self, attribute: str) -> str:
        return self._text(attribute) or self._name

    def _timeout(self, default: int) -> str:
        limit = ("timeout" in self._given and self._required("timeout", number)) or default
        return f"{limit}ms" if limit % 1000 else f"{limit // 1000}s"

    def _required(self, attribute: str, read: Callable[[Value], Any]) -> Any:
        try:
            return read(self._given.get(attribute))
        except Unconvertible as error:
            raise Unconvertible(f"{attribute}: {error}") from None

    @contextmanager
    def _apart(self, attribute: str) -> Iterator[None]:
        """The rest of the test stands without this attribute."""
        try:
            yield
        except Unconvertible as error:
            self.result.left_out.append((attribute, str(error)))

    def _optional(self, keys: Keys, attribute: str, read: Callable[[Value], Keys]) -> None:
        if attribute in self._given:
            with self._apart(attribute):
                keys |= _valid(keys | read(self._given[attribute]))

    def _patterns(self, keys: Keys, attribute: str, wanted: str, unwanted: str) -> None:
        self._optional(keys, attribute, lambda matcher: _sorted(matchers.of_stream(matcher), wanted, unwanted, keys))

    def _add(self, keys: Keys, suffix: str = "") -> None:
        self.result.checks.append((suffix, _valid(keys)))


def _valid(keys: Keys) -> Keys:
    kind = kind_named(keys["kind"])
    written = {key: str(value) if type(value) is int else value for key, value in keys.items()}
    try:
        kind.model_validate(written | ({"inside": "start"} if kind.model_fields["inside"].is_required() else {}))
    except ValidationError as error:
        first = error.errors()[0]
        cause = first["msg"].removeprefix("Value error, ")
        raise Unconvertible(cause if first["type"] == "value_error" else f"{first['loc'][0]}: {cause}") from None
    return keys


def _as_one_script(script: str) -> Keys:
    """As for `sh -c`, only the last line's exit code counts."""
    return {"errexit": False} if len(script.strip().splitlines()) > 1 else {}


def _sorted(patterns: list[Pattern], wanted: str, unwanted: str, before: Keys) -> Keys:
    sides = ((wanted, True), (unwanted, False))
    return given(
        **{key: [*before.get(key, ()), *(p.text for p in patterns if p.is_wanted == side)] for key, side in sides}
    )


def _printed(program: str, path: str, matcher: Value) -> Keys:
    """A command that prints one value of a file, with no line break after it."""
    script = f'value=$({program} {shlex.quote(path)}) && printf %s "${{value{"%% *" * program.endswith("<")}}}"'
    if isinstance(matcher, str):
        matcher = str(matcher)  # also if it looks like a number
    patterns = _sorted(matchers.of_text(matcher), "stdout", "not_stdout", {})
    return {"kind": "command", "run": script, **_as_one_script(script), **patterns}


def _as_key(key: str, read: Callable[[Value], object]) -> Callable[[Value], Keys]:
    return lambda matcher: {key: read(matcher)}


def _file_type(matcher: Value) -> Keys:
    if (name := plain(matcher)) not in _TYPES:
        raise Unconvertible(f"no check takes the type '{name[:40]}'")
    return {"type": _TYPES[name]}


def _groups(matcher: Value) -> Keys:
    wanted, unwanted, only = matchers.members(matcher)
    return given(groups=wanted, not_groups=unwanted) | ({} if only is None else {"only_groups": only})


def _addresses(matcher: Value) -> Keys:
    wanted, unwanted, only = matchers.members(matcher)
    if unwanted or only is not None:
        raise Unconvertible("a `port` check takes only addresses that must be among its own")
    return given(addresses=wanted)
