"""Keeps secrets out of everything that is shown or stored."""

import base64
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, TypeVar, cast
from urllib.parse import quote, quote_plus, unquote

from harness.model import accounts
from harness.model.errors import explained

if TYPE_CHECKING:
    from harness.model.report import Problem

T = TypeVar("T")

MASK = "***"
_SHORTEST = 6  # masking "1" or "true" everywhere would hide nothing and garble much
_LONGEST_ENCODED = 16 << 10
_SECRET_NAME = re.compile(
    r"(TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|CREDENTIAL|(API|ACCESS|ACCOUNT|AUTH|PRIVATE|SECRET)KEY)S?($|[_.-])"
    r"|(^|[_.-])(KEY|PASS|PAT|AUTH)($|[_.-])|(.PWD|[_.-]PW|DBPASS|SSHPASS)$|(?-i:[a-z0-9](Key|Pass|Pat|Auth))$",
    re.IGNORECASE,
)
_NOT_THE_SECRET_ITSELF = re.compile(
    r"_(FILE|PATH|DIR|SOCK|URL|NAME|TYPE)$|^(OLD|ORIG|ORIGINAL|PREV|INIT|START|CURRENT|HOST)_?PWD$"
    r"|(PUBLIC|CACHE|SORT|PRIMARY|FOREIGN|PARTITION|TOPOLOGY)KEY$",
    re.IGNORECASE,
)
_URL_PARAMETER = re.compile(
    r"([?&][\w-]{0,40}(?:token|signature|sig|key|password|pwd|secret|credential)=)[^&\s'\"`]+", re.I
)
_ASSIGNMENT = re.compile(
    r"\b([A-Z][A-Z0-9_]{0,80}|[a-z]\w{0,80}(?:Key|Pwd|Password|Secret)|[Pp]assword|(?<=;)Pwd)=([^\s'\"]+)"
)
# Settings of inference servers and caches. Their values, like 131072 or python, turn up all over a report.
_SETTING = re.compile(r"(^|_)(MAX|MIN|NUM)_\w*TOKENS$|(^|_)(BOS|EOS|PAD|UNK)_TOKEN$|AUTH_MODE$|CACHE_KEY$", re.I)
_OPTION = re.compile(r"""(?<![\w-])--?(\w[\w.-]{0,80})[ =]['"]?([^\s'"$/-][^\s'"]{0,2000})""")
_KNOWN_TOKEN = re.compile(r"\b(?:hf_|gh[pousr]_|github_pat_|glpat-|pypi-AgE|nvapi-)[A-Za-z0-9_-]{20,}")


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name)) and not _NOT_THE_SECRET_ITSELF.search(name)


def _is_masked(name: str) -> bool:
    return name == "Pwd" or (is_secret_name(name) and not _SETTING.search(name))


def storable(text: str) -> str:
    """Bytes of an argument, a file name or a variable that are not UTF-8 fit into no JSON, so they are spelt out."""
    return text.encode(errors="backslashreplace").decode()


def without_account(value: str) -> str:
    """An image reference or a URL, as a message may quote it."""
    account = accounts.in_value(value) or "".join(re.findall(r"^([^/@:\s]+)@[\w.-]+(?::\d+)?/", value))  # a token alone
    return value.replace(f"{account}@", f"{MASK}@", 1) if account else value


def name_in(text: str) -> str:
    """What a message may quote of a malformed NAME=VALUE. All but a leading NAME may be a part of the value."""
    name = re.match(r"(?:[A-Z][A-Z_]{0,60}\d{0,2}(?=$|[:\s]))?", text)
    shown = name[0] if name else ""
    return shown if shown == text else f"{shown}{MASK}"


def options_in(argv: Iterable[str]) -> dict[str, str]:
    """The values on a command line, for `add_named`. A path, a number or a variable is no secret."""
    found = _OPTION.findall(" ".join(argv)[: 1 << 16])
    return {name.replace("-", "_"): value for name, value in found if not value.isdecimal()}


def _spellings(value: str) -> Iterator[str]:
    """Output is shown line by line, so each line of a value counts by itself too."""
    yield from (value, *value.splitlines())
    yield from (storable(value), re.sub("[\ud800-\udfff]", "\ufffd", value))  # if it is not UTF-8
    quoted = value
    for _ in range(3):  # a rerun command may hold a script that holds a script
        yield (quoted := quoted.replace("'", "'\"'\"'"))
    if not _SHORTEST <= len(value.strip()) <= _LONGEST_ENCODED:
        return
    data = value.encode(errors="backslashreplace")
    yield from (quote(data), quote(data, safe=""), quote_plus(data), data.hex(), data.hex().upper())
    yield from (json.dumps(value)[1:-1], json.dumps(value, ensure_ascii=False)[1:-1], repr(value)[1:-1])
    yield from (repr(value + '"')[1:-2], repr(data)[2:-1])
    for before in range(3):  # within longer text, as in user:password, it may begin at any byte of a group of three
        encoded = base64.b64encode(bytes(before) + data).decode()
        own = encoded[(before * 4 + 2) // 3 : (before + len(data)) * 4 // 3]
        yield from (own, own.replace("+", "-").replace("/", "_"))
    whole = base64.b64encode(data).decode()
    yield whole
    for width in (64, 76):  # as openssl and base64 wrap it
        yield from (whole[start : start + width].rstrip("=") for start in range(0, len(whole), width))


def _longest_first(known: tuple[str, ...], value: str) -> tuple[str, ...]:
    fresh = {piece for spelling in _spellings(value) if len(piece := spelling.strip()) >= _SHORTEST}
    return tuple(sorted({*known, *fresh}, key=len, reverse=True))


def _without_half_a_secret(text: str, values: tuple[str, ...]) -> str:
    """Long lines are shortened before they are masked, and the cut may fall within a secret."""
    for value in values:
        start = text.find(value[:_SHORTEST], max(len(text) - len(value), 0))
        while start >= 0:
            if value.startswith(text[start:]):
                return text[:start] + MASK
            start = text.find(value[:_SHORTEST], start + 1)
    return text


class Secrets:
    """What one command knows to be secret. It is made at the command's start, and handed to all that shows text."""

    def __init__(self) -> None:
        self._values: tuple[str, ...] = ()
        self._words: frozenset[str] = frozenset()  # too short to mask wherever they stand

    def declare(self, value: str) -> None:
        """What the user calls a secret is masked however short it is."""
        self.add(value)
        if 0 < len(value.strip()) < _SHORTEST:
            self._words |= {value.strip()}

    def add(self, value: str) -> None:
        self._values = _longest_first(self._values, value)

    def add_named(self, variables: Mapping[str, str | None]) -> None:
        for name, value in variables.items():
            if value and _is_masked(name):
                self.add(value)
            if value and "@" in value:
                self._add_passwords(value)

    def add_typed(self, arguments: Iterable[str]) -> None:
        """Each may be a value, NAME=value, --option=value or --option=NAME=value."""
        for argument in arguments:
            value = argument.partition("=")[2] if argument.startswith("--") else argument
            if "PRIVATE KEY" in argument:  # its text, in place of its file
                self.add(argument if argument.startswith("---") else value)
            name, equals, assigned = value.partition("=")
            if equals and name.isidentifier():
                self.add_named({name: (value := assigned)})
            self.add(accounts.in_value(value))

    def _add_passwords(self, value: str) -> None:
        whole = [accounts.in_value(value)] if value.count("://") <= len(value.split()) == 1 else []
        for account in (*whole, *(value[start:end] for start, end in accounts.spans(value))):
            self.add(password := account.partition(":")[2])
            self.add(unquote(password))

    def mask_known(self, text: str) -> str:
        for value in (each for each in self._values if each in text):
            text = text.replace(value, MASK)
        *cut, rest = text.split("…")
        text = "…".join([*(_without_half_a_secret(piece, self._values) for piece in cut), rest])
        for word in self._words:
            text = re.sub(rf"(?<![^\W_]){re.escape(word)}(?![^\W_])", MASK, text)
        return text

    def mask(self, text: str) -> str:
        text = self.mask_known(text)
        if "@" in text:
            text = accounts.replaced(text, f"{MASK}@")
        if "://" in text:
            text = _URL_PARAMETER.sub(rf"\1{MASK}", text)
        if "=" in text:
            text = _ASSIGNMENT.sub(lambda found: f"{found[1]}={MASK}" if _is_masked(found[1]) else found[0], text)
        return storable(_KNOWN_TOKEN.sub(MASK, text))

    def mask_all(self, value: T) -> T:
        """Masks every string in plain data, keys aside."""
        if isinstance(value, str):
            return cast(T, self.mask(value))
        if isinstance(value, dict):
            return cast(T, {key: self.mask_all(item) for key, item in value.items()})
        if isinstance(value, list | tuple):
            return cast(T, [self.mask_all(item) for item in value])
        return value

    def problem(self, error: Exception) -> "Problem":
        """Any exception, as it may be shown."""
        from harness.model.report import Problem

        fault = explained(error)
        return Problem.model_validate(
            self.mask_all({"summary": fault.message, "found": fault.detail or None, "fix": fault.fix})
        )
