"""find, which changes only the entries that its tests choose."""

import posixpath
from collections.abc import Callable, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from itertools import islice, pairwise, takewhile

from harness.lint.files import Doubt, Node
from harness.lint.shell.process import Process
from harness.lint.stage import CACHE_TAG
from harness.shell.expansion import UNKNOWN

_BYTECODE = {"__pycache__", "*.pyc", "*.pyo", "*.py[co]", "*.py[cod]"}  # a cache is as warm without it
_ACTIONS = ("-delete", "-exec", "-ok", "-fprint", "-fls")
_CHOOSERS = ("-name", "-iname", "-path", "-wholename", "-empty")
_LEAVE_IT = ("cp", "ln", "echo", "ls", "cat", "du", "grep", "ldd", "file", "stat", "dirname", "sha256sum")
_MOST_FOUND = 20_000


def find(process: Process, words: Sequence[str]) -> None:
    tops = list(takewhile(lambda word: not word.startswith(("-", "(", "!")), words))
    rest = list(words[len(tops) :])
    tests = list(takewhile(lambda word: not word.startswith(_ACTIONS), rest))
    if not (action := rest[len(tests) :]):
        return
    process.doubt_named(action[2:] if action[0].startswith(("-exec", "-ok")) else action, "find may change it")
    is_single = sum(word.startswith(_ACTIONS) for word in action) == 1
    program = "rm" if action[0] == "-delete" else posixpath.basename("".join(action[1:2]))
    if is_single and program in _LEAVE_IT:
        return
    choosers = _choosers(tests if is_single else rest)
    for top in tops or ["."]:
        if is_single and program in ("chmod", "chown", "chgrp"):
            process.blur(top, deep=True, change=_UNSET[program], kind=program)
        else:
            _doubt_chosen(process, top, choosers, only_removes=is_single and program == "rm")


_UNSET: dict[str, Callable[[Node], Node]] = {
    "chmod": lambda node: replace(node, mode=None),
    "chown": lambda node: replace(node, owner=None, group=None),
    "chgrp": lambda node: replace(node, group=None),
}


def _choosers(tests: Sequence[str]) -> list[tuple[str, str]] | None:
    """Tests of which each entry found passes at least one. None if it may find any."""
    alternatives: list[list[tuple[str, str]]] = [[]]
    for (before, test), value in zip(pairwise(["", *tests]), [*tests[1:], ""], strict=False):
        if before in ("!", "-not") and test == "(":
            return None
        if test == "-prune" and value == "-o":  # what it passes over is not acted on
            alternatives[-1] = [("", "")]
        elif test in ("-o", "-or"):
            alternatives.append([])
        elif test in _CHOOSERS and before not in ("!", "-not"):
            alternatives[-1].append((test, value))
    return [each[-1] for each in alternatives if each[-1][0]] if all(alternatives) else None


def _doubt_chosen(process: Process, top: str, choosers: list[tuple[str, str]] | None, only_removes: bool) -> None:
    folder = process.get(top)
    if not folder and only_removes and UNKNOWN not in top:
        return
    entries = list(islice(folder.walk(f"{top.rstrip('/')}/"), _MOST_FOUND)) if folder and choosers else []
    if not folder or not choosers or len(entries) == _MOST_FOUND:
        process.doubt(top, "find may change it")
        return
    spares_caches = all(
        test == "-empty" or pattern.strip("*/") in _BYTECODE or pattern in _BYTECODE for test, pattern in choosers
    )
    doubt = Doubt(process.line, "find may change it", "removal" if only_removes else None)
    for path, node in [(top, folder), *entries]:
        is_cache = path.endswith(f"/{CACHE_TAG}") and not spares_caches
        if is_cache or any(_passes(path, node, *chooser) for chooser in choosers):
            process.stage.files = process.stage.files.doubt(process.path(path), doubt)


def _passes(path: str, node: Node, test: str, pattern: str) -> bool:
    if test == "-empty":
        is_bare = (
            node.kind == "directory" and not node.rest and all(c.kind == "directory" for c in node.children.values())
        )
        return is_bare or (node.kind == "file" and node.content.read() == b"")
    name = posixpath.basename(path) if test.endswith("name") and test != "-wholename" else path
    return fnmatchcase(name.lower(), pattern.lower()) if test == "-iname" else fnmatchcase(name, pattern)
