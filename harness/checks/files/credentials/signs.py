"""Tells a credential from what only looks like one. Every repeat is bounded, since the text is the image's."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_TOKENS = {
    "a Hugging Face token": r"hf_[A-Za-z0-9]{20,100}(?![\w])",
    "a GitHub token": r"gh[pousr]_[A-Za-z0-9]{20,255}|github_pat_\w{20,255}",
    "a GitLab token": r"gl(?:pat|dt|ptt)-[\w-]{20,255}",
    "a PyPI token": r"pypi-AgE[\w-]{20,500}",
    "an NVIDIA API key": r"nvapi-[\w-]{20,255}",
    "an npm token": r"npm_[A-Za-z0-9]{36}",
    "a Slack token": r"xox[abp]-\d{6,20}-[\w-]{10,255}",
    "a model provider's API key": r"sk-(?:ant|proj)-[\w-]{20,255}",
    "a private key": r"BEGIN (?:[A-Z]{2,10} )?PRIVATE KEY-----",
}
_TOKEN_PATTERNS = {what: re.compile(rf"(?<![A-Za-z0-9_])(?:{text})", re.ASCII) for what, text in _TOKENS.items()}
_NAME_ENDS = r"token|secret|password|passwd|passphrase|(?:api|access|secret|private|account)[_.-]?key|[_.-]pat"
SIEVE = "|".join([r"://[^/\s]{1,2000}@", rf"(?i:(?:{_NAME_ENDS}|auth|sig|signature)\b)", *_TOKENS.values()])

_SECRET_NAME = re.compile(rf"(?:{_NAME_ENDS})$", re.IGNORECASE)
_HARMLESS_NAME = re.compile(
    r"public|publishable|nopass|(?:^|[_.-])(?:pad|bos|eos|unk|sep|cls|mask|stop|start|end|image|per|first|use|no)[_.-]token$",
    re.IGNORECASE,
)
_NO_VALUE = re.compile(
    r"""[$<{\[%(`@].* | \.{0,2}/[\w./-]* | ~/.* | \w{1,20}://.* | (?:arn|vault|file|env|projects)[:/].* | [\d.]{0,9}
    | (.)\1* | true|false|yes|no|on|off|none|null|empty|unset|unused|auto|required|optional|disabled|enabled
    | (?:my|the|a)?[_-]?(?:pass|pwd|password|passwd|token|secret|key|api[_-]?key) | x-oauth-basic
    | .{0,40}(?:your[_-]|change[_-]?me|replace[_-]?me|placeholder|redacted|dummy|not[_-]?(?:needed|set|used)).*""",
    re.IGNORECASE | re.VERBOSE | re.DOTALL,
)
_RANDOM = re.compile(r"[A-Za-z0-9+/]{16,200}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_URL = re.compile(r"""(\w{1,20})://([^/\s'"]{1,2000})@([\w.-]{1,255})([^\s'"]{0,2000})""")
_PARAMETER = re.compile(r"[?&](?:\w{0,20}token|sig|(?:x-amz-)?signature|api_?key)=([\w%.~+/-]{16,2000})", re.IGNORECASE)
_VALUE = r"""(?:"([^"\n]{0,2000})"|'([^'\n]{0,2000})'|([^\s"';&|,]{1,2000}))"""
_ASSIGNED = re.compile(
    rf"""(?<![\w.?&-])([A-Za-z_][\w.-]{{0,80}})["']?(?:=|[ \t]{{1,40}}=[ \t]{{0,40}}|: {{1,40}}|(?<="):){_VALUE}"""
)
_SPOKEN = {
    "a password option": re.compile(
        rf"--(?:(?:http|proxy|hf|auth|access|client)-)?(?:password|token|api-key)[ =](?!-){_VALUE}"
    ),
    "a password for curl": re.compile(
        r"""\bcurl\b[^;&|]{0,300}? (?:-u|--user)[ =]["']?[^\s:]{1,100}:([^\s"']{1,500})"""
    ),
    "an Authorization header": re.compile(r"authorization: {0,3}(?:bearer|basic|token) ([^\s\"']{1,2000})", re.I),
    "a .netrc password": re.compile(r"\blogin \S{1,200}(?:\s|\\n){1,8}password ([^\s\"']{1,500})"),
}
_NETRC = re.compile(rf"(?:^|\s)password\s{{1,40}}{_VALUE}")
_LOOPBACK = ("localhost", "127.0.0.1")
_SHORTEST = 6


@dataclass(frozen=True)
class Sign:
    what: str
    is_certain: bool
    value: str = field(repr=False)  # only to tell that two places hold the same one


def by_shape(text: str) -> Iterator[Sign]:
    """What is a credential wherever it stands."""
    for what, pattern in _TOKEN_PATTERNS.items():
        yield from (Sign(what, True, found[0]) for found in pattern.finditer(text))
    for scheme, account, host, rest in _URL.findall(text):
        user, _, password = account.partition(":")
        where = "" if "@" in rest else f" for {host}"  # or the host may be a piece of the password
        if password and _is_a_value(password):
            yield Sign(f"a password in a URL{where}", host not in _LOOPBACK and password != user, password)
        elif scheme.startswith("http") and _is_random(user) and "sentry" not in host:
            yield Sign(f"a token in a URL{where}", False, user)
    yield from (Sign("a token in a URL's query", False, value) for value in _PARAMETER.findall(text))


def by_name(name: str, value: str, is_a_store: bool = False) -> Iterator[Sign]:
    """In a file that exists to hold credentials, any value is one."""
    is_named = _SECRET_NAME.search(name) or (is_a_store and name.lower() in ("auth", "_auth", "client-key-data"))
    if is_named and not _HARMLESS_NAME.search(name) and _is_a_value(value) and len(value) >= _SHORTEST:
        yield Sign("a secret", is_a_store or _is_random(value), value)


def in_settings(line: str, is_a_store: bool = False) -> Iterator[Sign]:
    """NAME=value, as a shell, INI, TOML, YAML and JSON write it."""
    position = 0
    while found := _ASSIGNED.search(line, position):
        for sign in by_name(found[1], "".join(found.groups("")[1:]), is_a_store):
            yield Sign(f"a secret for {found[1]}", sign.is_certain, sign.value)
        position = found.end(1)  # a quoted value may hold settings of its own


def in_command(text: str) -> Iterator[Sign]:
    yield from in_settings(text)
    for what, pattern in _SPOKEN.items():
        values = ("".join(found.groups("")) for found in pattern.finditer(text))
        yield from (Sign(what, _is_random(value), value) for value in values if _is_a_value(value))


def in_netrc(line: str) -> Iterator[Sign]:
    for found in _NETRC.finditer("" if "login anonymous" in line else line):
        if _is_a_value(value := "".join(found.groups(""))):
            yield Sign("a password", True, value)
    if line.split()[-1:] == ["password"]:
        yield Sign("a password, on the next line", True, line)


def _is_a_value(text: str) -> bool:
    """Not a placeholder, a switch, or a reference to where the secret really is."""
    return not _NO_VALUE.fullmatch(text.strip().lstrip("\\\"'"))


def _is_random(text: str) -> bool:
    runs = _RANDOM.findall(text)
    return any(len(re.findall(r"\d[A-Za-z]|[A-Za-z]\d", run)) >= 3 or len(run) >= 32 for run in runs)
