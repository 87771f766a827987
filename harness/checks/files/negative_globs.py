"""Globs for what must not be there. A mistake in one matches nothing and so passes, and is refused instead."""

import re

from harness.probe.files.globs import BRACKETS, CLASSES

_LIST = "write a list, with one pattern in each item"
_MISTAKES = (
    (r"\n", f"has a line break; {_LIST}"),
    (r"(^|/)\s|\s($|/)", "has a name that begins or ends with a space"),
    (r"\{.*\}", f"has braces, and a glob has no {{a,b}} here; {_LIST}"),
    (
        r"(?<!\*)\$[\w{(]|\$[A-Z{(]",
        "has a variable that nothing fills in; use ${NAME} with `vars`, or `expand` in a `file` check",
    ),
    (r"(^|/)~\w*/|^/?~$", "has a ~, which is no home folder here; write the path"),
    (r"\\|^\^|\$$|\.\+", "looks like a regular expression, but is read as a glob, with only * ? ** and [...]"),
    (r"[@+!?*]\(", "has a shell's extended glob, but is read as a plain one, with only * ? ** and [...]"),
    (r"(?<!\*),|[;|]|\s[*./]|\*,[\s*./]", f"looks like several patterns; {_LIST}"),
    (r"^!", "begins with !, which makes no exception here; narrow the other patterns"),
    (r"""^(['"]).*\1$""", "has quotes in it, which would be part of the name"),
)
_LONGEST = 4096


def checked(pattern: str) -> str:
    """Raises ValueError. A character in brackets stands for itself, so every name can still be written."""
    if len(pattern) > _LONGEST:
        raise ValueError(f"is longer than the limit of {_LONGEST} characters")
    for name in re.findall(r"\[:([a-z]+):\]", pattern):
        if name not in CLASSES or f"[:{name}:]" not in "".join(each[2] for each in BRACKETS.finditer(pattern)):
            raise ValueError(f"{pattern!r} would match nothing: write a class like [[:{':]], [[:'.join(CLASSES)}:]]")
    bare = BRACKETS.sub("-", pattern)
    for sign, words in _MISTAKES:
        if found := re.search(sign, bare):
            sample = found[0].strip("/")[:1]
            way_out = f" (for the character itself, write [{sample}])" if sample not in "\n!^" else ""
            raise ValueError(f"{pattern!r} {words}{way_out}")
    if not bare.isprintable():
        raise ValueError(f"{pattern!r} has a character that does not print")
    if any("**" in part and part != "**" for part in bare.split("/") if "/" in bare.rstrip("/")):
        raise ValueError(f"{pattern!r} would not look into folders: ** does that only as a whole name, as in **/*.pem")
    return pattern


def escaped(name: str) -> str:
    """A glob that matches only this."""
    return re.sub(r"""[*?[{$~\\(,;|'"]|(?<=\.)\+|[^\w!-~]""", r"[\g<0>]", name)
