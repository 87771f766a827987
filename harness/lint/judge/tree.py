"""`tree`, from the source."""

import posixpath
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path

from harness.checks.files import rules
from harness.checks.files.tree import TreeCheck
from harness.lint.files import Doubt, Node
from harness.lint.finding import LineFinding, needs_build
from harness.lint.judge.subject import MOST_SEARCHED, Subject
from harness.model.units import listing
from harness.probe.files.globs import matches


def findings(check: TreeCheck, subject: Subject) -> Iterator[LineFinding]:
    top = subject.files.get(check.path)
    if top is None:
        wanted = (posixpath.join(check.path, name) for name in check.only or ())
        yield from map(subject.missing, list(wanted)[:5] or [check.path])
        return
    if top.maybe or top.kind is None:
        yield subject.needs_build(f"what {check.path} holds", top)
        return
    if top.kind != "directory":
        yield subject.at(top, rules.not_a_directory(check.path, top.kind))
        return
    entries = list(islice(top.walk(), MOST_SEARCHED))
    yield from _only(check, subject, entries)
    yield from _forbidden(check, subject, entries)
    yield from _owners(check, subject, [("", top), *entries])
    yield from _size(check, subject, top, entries)
    if subject.built.is_finished and not subject.built.final.has_removed(check.path):
        yield subject.left_to_the_base(f"all that {check.path} holds")
    if len(entries) == MOST_SEARCHED:
        doubt = Doubt(0, f"lint looks at its first {MOST_SEARCHED} entries")
        yield needs_build(f"all that {check.path} holds", doubt, subject.line_of(top))
    if check.only is not None or check.forbid or check.max_size is not None:
        for node in islice((node for _, node in [("", top), *entries] if node.rest), 1):
            yield subject.needs_build(f"all that {check.path} holds", node.rest or node)


def _only(check: TreeCheck, subject: Subject, entries: list[tuple[str, Node]]) -> Iterator[LineFinding]:
    if check.only is None:
        return
    for path in (posixpath.join(check.path, name) for name in check.only):
        if (node := subject.files.get(path, follow=False)) is None or (node.kind == "directory" and not node.maybe):
            yield subject.missing(path)
        elif node.maybe:
            yield subject.needs_build(f"whether {path} exists", node)
    listed = set(check.only)
    folders = {name[:index] for name in listed for index, letter in enumerate(name) if letter == "/"}
    unexpected = []
    for name, node in entries:
        if name not in listed and node.kind != "directory":
            above = (name[:index] for index, letter in enumerate(name) if letter == "/")
            unexpected.append((next((f"{folder}/" for folder in above if folder not in folders), name), node))
    by_line: defaultdict[int, dict[str, None]] = defaultdict(dict)
    for name, node in unexpected:
        if not node.maybe:
            by_line[subject.line_of(node)][name] = None
    for line, names in by_line.items():
        says = f"gets unexpected {listing(names, 5)}"
        yield LineFinding.of(line, rules.unexpected(check, says, names, listing(names, 20)))
    yield from _uncertain(check, subject, unexpected)


def _forbidden(check: TreeCheck, subject: Subject, entries: list[tuple[str, Node]]) -> Iterator[LineFinding]:
    banned: list[tuple[str, Node]] = []
    forbidden = check.forbidden
    for name, node in entries if check.forbid else ():
        is_inside = bool(banned) and banned[-1][0].endswith("/") and name.startswith(banned[-1][0])
        if not is_inside and any(matches(name, pattern) for pattern in forbidden):
            banned.append((name + "/" * (node.kind == "directory"), node))
    for name, node in banned:
        if not node.maybe:
            yield subject.at(node, rules.forbidden(check, "gets", name, [name], name))
    yield from _uncertain(check, subject, banned)
    doubts = [
        f"`.{pattern}` for the folder's own" for pattern in check.outside if subject.files.glob(pattern, deep=True)[0]
    ]
    for advice, patterns in check.other_readings.items():
        doubts += [advice] * any(matches(name, pattern) for name, _ in entries for pattern in patterns)
    for advice in () if banned else doubts:
        doubt = Doubt(0, "a pattern matches nothing as written, and something when read another way")
        yield needs_build(f"what `forbid` means in {check.path}", doubt, subject.built.final.line, f"write {advice}")


def _uncertain(check: TreeCheck, subject: Subject, entries: list[tuple[str, Node]]) -> Iterator[LineFinding]:
    for name, node in islice((entry for entry in entries if entry[1].maybe), 3):
        yield subject.needs_build(f"whether {check.path} gets {name}", node)


def _owners(check: TreeCheck, subject: Subject, entries: list[tuple[str, Node]]) -> Iterator[LineFinding]:
    """The first path of each line stands for the rest."""
    seen = set()
    for name, listed in entries if check.owner or check.group else ():
        path = posixpath.join(check.path, name).rstrip("/")
        for shown, node in ((path, listed), (f"{path}/*", listed.rest)):
            if node and (key := (node.line, node.owner, node.group, node.maybe)) not in seen:
                seen.add(key)
                for finding in subject.ownership(shown, node, check.owner, check.group):
                    yield replace(finding, is_certain=finding.is_certain and not node.maybe)


def _size(check: TreeCheck, subject: Subject, top: Node, entries: list[tuple[str, Node]]) -> Iterator[LineFinding]:
    if check.max_size is None:
        return
    size = 0
    for name, node in entries:
        origin = node.content.origin
        if node.kind == "file" and not node.maybe and isinstance(origin, Path | bytes):
            size += origin.lstat().st_size if isinstance(origin, Path) else len(origin)
        elif node.kind == "symlink":
            size += len(node.link)
        elif node.kind != "directory":
            yield subject.needs_build(f"the size of {check.path}/{name}", node)
    yield from (subject.at(top, finding) for finding in rules.of_tree_size(check, size))
