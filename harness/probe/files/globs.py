"""Expands and matches globs. Unlike the standard library's, a denied folder raises and `*` matches dotfiles."""

from __future__ import annotations

import errno
import posixpath
import re

from ..filesystem import ABSENT, KERNEL_FOLDERS, Filesystem, if_present

MAX_MATCHES = 50_000
CLASSES = {
    "alnum": "a-zA-Z0-9",
    "alpha": "a-zA-Z",
    "blank": " \t",
    "digit": "0-9",
    "lower": "a-z",
    "space": " \t-\r",
    "upper": "A-Z",
    "xdigit": "0-9a-fA-F",
}
BRACKETS = re.compile(r"\[([!^]?)(\]?(?:\[:[a-z]{1,6}:\]|[^\]]){0,200})\]")


def is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


def name_matches(name: str, pattern: str) -> bool:
    """As a shell has it, with [^a] and [[:alpha:]], which fnmatch takes for lists of characters."""
    from fnmatch import fnmatchcase

    return name == pattern or fnmatchcase(name, BRACKETS.sub(_for_fnmatch, pattern) if "[" in pattern else pattern)


def _for_fnmatch(found: re.Match[str]) -> str:
    inside = re.sub(r"\[:(\w+):\]", lambda name: CLASSES.get(name[1], name[0]), found[2])
    return f"[{found[1] and '!'}{inside}]" if inside else found[0]


def expand(fs: Filesystem, pattern: str, ignore_denied: bool = False) -> list[str]:
    """The paths that exist and match. One with only brackets, like [id].js, is no glob if it exists as written."""
    found: dict[str, None] = {}
    parts = [part for part in pattern.split("/") if part]
    pending = [("/", 0)]
    try:
        if if_present(fs, pattern):
            found[pattern] = None
            pending = pending if "*" in pattern or "?" in pattern else []
    except PermissionError:
        if not ignore_denied:
            raise
    while pending and is_glob(pattern):
        path, index = pending.pop()
        try:
            if index < len(parts):
                pending += _step(fs, path, parts, index)
            elif if_present(fs, path):
                found[path] = None
        except OSError as error:
            if error.errno not in ABSENT and not (ignore_denied and isinstance(error, PermissionError)):
                raise
        if len(found) > MAX_MATCHES:
            raise OSError(errno.E2BIG, f"more than {MAX_MATCHES} matches; use a `tree` check", pattern)
    return sorted(found)


def _step(fs: Filesystem, path: str, parts: list[str], index: int) -> list[tuple[str, int]]:
    part = parts[index]
    if not is_glob(part):
        return [(posixpath.join(path, part), index + 1)]
    children = [(name, posixpath.join(path, name), is_folder) for name, is_folder in fs.children(path)]
    children = [child for child in children if child[1] not in KERNEL_FOLDERS]
    if part != "**":
        return [(child, index + 1) for name, child, _ in children if name_matches(name, part)]
    deeper = [(child, index) for _, child, is_folder in children if is_folder]
    if index + 1 == len(parts):
        return deeper + [(child, index + 1) for _, child, _ in children]
    return [*deeper, (path, index + 1)]


def matches(relative: str, pattern: str) -> bool:
    """As in .gitignore: a pattern with no slash inside matches a name at any depth."""
    anchored = "/" in pattern.rstrip("/")
    parts = [part for part in pattern.split("/") if part not in ("", ".")]
    names = relative.split("/")
    return _match(names if anchored else names[-1:], parts)


def _match(names: list[str], parts: list[str]) -> bool:
    reached = {0}  # how many names the parts so far can have used up
    for index, part in enumerate(parts):
        if part == "**":
            at_least = 1 if index + 1 == len(parts) else 0
            reached = set(range(min(reached) + at_least, len(names) + 1))
        else:
            reached = {used + 1 for used in reached if used < len(names) and name_matches(names[used], part)}
        if not reached:
            return False
    return len(names) in reached
