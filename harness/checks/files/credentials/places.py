"""Where an image keeps credentials by mistake, and how each place is read and fixed."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain

from harness.checks.files.credentials import signs
from harness.checks.files.credentials.signs import Sign
from harness.model.image import ImageConfig

_NETRC = r"[._]netrc|etc/apt/auth\.conf(?:\.d/[^/]+)?"
_KEYS = r"\.git-credentials|\.pypirc|\.ssh/id_[\w-]+"
_STORES = (
    rf"{_KEYS}|\.npmrc|\.aws/credentials|\.docker/config\.json|\.kube/config|gh/hosts\.yml|git/credentials"
    r"|credentials/credentials\.toml|pypoetry/auth\.toml|huggingface/(?:token|stored_tokens)"
    r"|application_default_credentials\.json"
)
_SETTINGS = r"pip\.conf|uv\.toml|\.?condarc|\.env(?:\.local|\.prod|\.production)?|etc/environment"
_SCRIPTS = r"\.(?:bashrc|profile|bash_profile|bash_history|gitconfig)|\.git/config|etc/(?:gitconfig|profile\.d/[^/]+)"
_SOURCES = (
    r"(?:uv|poetry|pdm|pixi|Pipfile)\.lock|Pipfile|pyproject\.toml|pylock[\w.-]*\.toml|(?:requirements|constraints)[\w.-]*"
    r"\.(?:txt|in)|environment\.ya?ml|direct_url\.json|\.git/FETCH_HEAD|etc/apt/(?:sources\.list|[\w.]+\.d/[^/]+)"
)
FILES = rf"/(?:{_NETRC}|{_STORES}|{_SETTINGS}|{_SCRIPTS}|{_SOURCES})$"
# Other people's code, and the made-up credentials of test suites.
PASSED_OVER = (
    r"^/usr/(?:include|share/(?:doc|man|locale))$|/(?:node_modules|__pycache__|archive-v\d+|conda-meta|pkgs)$"
    r"|/lib(?:64)?/python3[.\dt]*/(?!site-packages$|dist-packages$)[^/]+$"
    r"|(?<!^/home)/(?:tests?|testdata|fixtures|examples?|docs)$"
)
_COPIED = re.compile(rf"^(?:/bin/sh -c #\(nop\) +)?(?:COPY|ADD) .*[ /]({_KEYS}|\.netrc|id_rsa|id_ed25519)(?: |$)")
_LONGEST = 1 << 16

_BY_MOUNT = "give it to the build with RUN --mount=type=secret"
_AT_RUN_TIME = "set it when the container starts, and not in the image"
_OUT_OF_URLS = "take it out of the URL, and let the build read it from RUN --mount=type=secret"


@dataclass(frozen=True)
class Leak:
    place: str  # as `ignore` names it: a variable, a label, a path, or "history"
    shown: str
    sign: Sign
    fix: str


def in_config(config: ImageConfig) -> Iterator[Leak]:
    for word, values in (("ENV", config.env), ("LABEL", config.labels)):
        for name, value in values.items():
            value = value[:_LONGEST]
            for sign in _distinct(signs.by_shape(value), signs.by_name(name, value), signs.in_command(value)):
                yield Leak(name, f"{word} {name[:100]}", sign, _AT_RUN_TIME if word == "ENV" else "drop the label")
    for word, argv in (("ENTRYPOINT", config.entrypoint), ("CMD", config.cmd)):
        text = " ".join(argv)[:_LONGEST]
        for sign in _distinct(signs.by_shape(text), signs.in_command(text)):
            yield Leak(word, word, sign, _AT_RUN_TIME)


def in_history(history: Sequence[str], files: Iterable[str]) -> Iterator[Leak]:
    """`files` are those that the image still has."""
    present = set(map(posixpath.basename, files))
    for number, command in enumerate(history, 1):
        command, step = command[:_LONGEST], f"step {number} of the build history"
        for sign in _distinct(signs.by_shape(command), signs.in_command(command)):
            yield Leak("history", step, sign, f"{_BY_MOUNT}: ARG, ENV and RUN lines all stay in `docker history`")
        if (copied := _COPIED.match(command)) and (name := posixpath.basename(copied[1])) not in present:
            sign = Sign(f"a copy of {name}, which a later step only hides", False, f"{step} {name}")
            yield Leak("history", f"the layer of {step}", sign, _BY_MOUNT)


def in_files(files: Mapping[str, Sequence[tuple[int, str]]]) -> Iterator[Leak]:
    for path, lines in files.items():
        is_netrc, is_a_store, is_settings, is_script = (
            bool(re.search(rf"/(?:{names})$", path)) for names in (_NETRC, _STORES, _SETTINGS, _SCRIPTS)
        )
        fix = f"keep the file out of every layer (.dockerignore), and {_BY_MOUNT}"
        for number, line in lines:
            is_comment = line.lstrip().startswith(("#", ";"))
            shaped = [
                replace(s, is_certain=False) if is_comment and "URL" in s.what else s for s in signs.by_shape(line)
            ]
            named: Iterable[Sign] = ()
            if not is_comment and is_netrc:
                named = signs.in_netrc(line)
            elif not is_comment and (is_a_store or is_settings or is_script):
                named = signs.in_command(line) if is_script else signs.in_settings(line, is_a_store)
            for sign in _distinct(shaped, named):
                is_kept = "://" in line and not (is_netrc or is_a_store)
                yield Leak(path, f"{path}, line {number},", sign, _OUT_OF_URLS if is_kept else fix)


def _distinct(*sources: Iterable[Sign]) -> list[Sign]:
    """One for each value, by the first account of it."""
    kept: list[Sign] = []
    for sign in chain(*sources):
        if len(kept) < 20 and not any(sign.value in other.value or other.value in sign.value for other in kept):
            kept.append(sign)
    return kept
