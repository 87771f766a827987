"""What a command line goes on to start: behind a shell, an init, env(1) or an interpreter."""

import posixpath
import re
from collections.abc import Sequence
from itertools import dropwhile, takewhile

from harness.shell.expansion import UNKNOWN, Expander
from harness.shell.lexer import ASSIGNMENT, Unbalanced, tokens

SHELLS = frozenset({"sh", "bash", "dash", "ash", "zsh", "ksh"})
PYTHON = re.compile(r"python[\d.]*t?")
_INITS = frozenset({"tini", "tini-static", "dumb-init", "catatonit", "docker-init"})
_PLAIN_WORD = re.compile(r"[\w./+@%,-]+")
_NOTHING_KNOWN = Expander(lambda _: UNKNOWN, lambda _: UNKNOWN, output=lambda _: UNKNOWN)
_SHELL_ITSELF = re.compile(
    r"\.|source|cd|set|export|unset|eval|trap|umask|ulimit|if|for|while|until|case|function|echo|printf|test|true|false"
    r"|exit|read|wait|command|time|shopt|alias|declare|readonly|local|pushd|type|hash|kill|pwd|let|builtin|shift"
)
_LONGEST = 20_000


def name_of(program: str) -> str:
    return posixpath.basename(program)


def is_init(program: str) -> bool:
    return name_of(program) in _INITS


def wrapped(argv: Sequence[str]) -> Sequence[str]:
    """The command behind an init or env(1). Empty if there is none, or if an option may change how it is found."""
    name, rest = name_of(argv[0]), list(argv[1:])
    if name in _INITS:
        rest = rest[rest.index("--") + 1 :] if "--" in rest[:4] and rest[0].startswith("-") else rest
    elif name == "env":
        rest = _without_assignments(rest[1:] if rest[:1] == ["-S"] else rest)
    else:
        return ()
    return () if not rest or rest[0].startswith("-") else rest


def shell_text(argv: Sequence[str]) -> str | None:
    """What `sh -c` is given. A login shell sets its own PATH, so it is not followed."""
    if name_of(argv[0]) not in SHELLS or "-c" not in argv[1:-1]:
        return None
    place = argv.index("-c")
    is_plain = all(re.fullmatch(r"-[euxo]+|pipefail", word) for word in argv[1:place])
    return argv[place + 1] if is_plain else None


def first_command(text: str) -> Sequence[str]:
    """Its leading words, as far as they mean the same whatever the shell's state."""
    try:
        line = list(takewhile(lambda word: word != "\n", (token.text for token in tokens(text[:_LONGEST].strip()))))
        words = [_NOTHING_KNOWN.text(word) for word in _without_assignments(line)]
    except (Unbalanced, RecursionError):
        return ()
    if "||" in line:  # it may be meant to fail
        return ()
    plain = list(takewhile(_PLAIN_WORD.fullmatch, words[1:] if words[:1] == ["exec"] else words))
    return () if not plain or plain[0].startswith("-") or _SHELL_ITSELF.fullmatch(plain[0]) else plain


def script_of(argv: Sequence[str]) -> str | None:
    """The file that a shell or Python is told to read."""
    name = name_of(argv[0])
    flags = r"-[eux]+" if name in SHELLS else r"-[uBOEIsS]+" if PYTHON.fullmatch(name) else None
    rest = list(dropwhile(re.compile(flags).fullmatch, argv[1:])) if flags else []
    return rest[0] if rest and not rest[0].startswith(("-", "+")) else None


def _without_assignments(words: list[str]) -> list[str]:
    leading = list(takewhile(ASSIGNMENT.match, words))
    return [] if any(word.startswith("PATH=") for word in leading) else words[len(leading) :]
