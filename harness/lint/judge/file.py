"""`file`, from the source."""

import hashlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from harness.checks.base import Check
from harness.checks.files import rules
from harness.checks.files.file import FileCheck
from harness.lint.accounts import ROOT
from harness.lint.files import Content, Doubt, Node
from harness.lint.finding import LineFinding, display, needs_build
from harness.lint.judge.subject import Subject
from harness.model.report import Finding
from harness.shell.expansion import has_glob

_MOST_MATCHES = 2000


def findings(check: FileCheck, subject: Subject) -> Iterator[LineFinding]:
    files = subject.files
    if check.expand:
        yield needs_build(f"what {check.path} is", Doubt(0, "the base may set its variables"), subject.built.final.line)
        return
    literal = files.get(check.path, follow=False)
    is_glob = has_glob(check.path) and not (literal and not literal.maybe)
    paths, unsure = files.glob(check.path, deep=True) if is_glob else ([check.path] if literal else [], [])
    matches = [(path, node) for path in paths[:_MOST_MATCHES] if (node := files.get(path, follow=False))]
    asks_more = check.model_fields_set - set(Check.model_fields) - {"path", "exists"}
    if check.exists and not asks_more and any(not node.maybe for _, node in matches):
        matches, unsure = [(path, node) for path, node in matches if not node.maybe], []
    for folder in unsure[:1]:
        if (node := files.get(folder)) and node.rest:
            yield subject.needs_build(f"all that matches {check.path}", node.rest)
    if len(paths) > _MOST_MATCHES:
        yield needs_build(f"all that matches {check.path}", Doubt(0, "there are too many"), subject.built.final.line)
    if not check.exists and subject.built.is_finished and not subject.built.final.has_removed(check.path):
        yield subject.left_to_the_base(f"whether {check.path} exists")
    if check.exists and not matches and not unsure:
        yield subject.missing(check.path)
    for path, node in matches:
        if node.maybe:
            yield subject.needs_build(f"whether {path} exists", node)
        elif not check.exists:
            yield subject.at(node, rules.unwanted(check.path, [path]))
        elif end := (files.get(path) if check.follows else node):
            yield from _entry(check, subject, path, end)
        else:
            yield subject.at(node, rules.dangling(path, node.link))


def _entry(check: FileCheck, subject: Subject, path: str, node: Node) -> Iterator[LineFinding]:
    if node.maybe or (node.kind is None and (check.type or check.judges_content)):
        yield subject.needs_build(f"what {path} is", node)
        return
    if node.kind and (wrong := rules.wrong_type(check, path, node.kind)):
        yield subject.at(node, wrong)
        return
    yield from subject.ownership(path, node, check.owner, check.group)
    found: list[Finding] = []
    if node.mode is not None:
        found += rules.of_mode(check, path, node.mode)
    elif check.mode is not None or check.executable_by:
        yield subject.needs_build(f"the mode of {path}", node)
    if check.judges_content:
        if node.content.relocked_at:
            doubt = Doubt(node.content.relocked_at, "uv may rewrite the lock here")
            yield needs_build(f"what {path} holds", doubt, subject.line_of(node), "give uv --frozen or --locked")
        elif (data := node.content.read()) is None:
            yield subject.needs_build(f"what {path} holds", node)
        else:
            found += _content(check, path, data, node.content.origin)
    for right, bit in (("readable", 4), ("writable", 2)):
        if getattr(check, right) is None:
            continue
        if (allowed := permits(subject, path, node, bit)) is None:
            yield subject.needs_build(f"whether {path} is {right}", node)
        else:
            found += rules.of_access(check, path, right, allowed, subject.user.id, f"owner {node.owner}")
    yield from (subject.at(node, finding) for finding in found)


def _content(check: FileCheck, path: str, data: bytes, origin: object) -> Iterator[Finding]:
    # Not where they differ, nor a digest: a pull request's scenario could name any file of the host.
    if check.same_as and Content(check.same_as.resolve()).read() != data:
        says = f"differs from {check.same_as.name}"
        found = f"the bytes of {display(origin)}" if isinstance(origin, Path) else "other bytes"
        yield rules.finding("file.content", path, says, display(check.same_as), found, rules.RECOPY)
    lacks = {text for text in check.searched_texts if text.encode(errors="surrogateescape") not in data}
    yield from rules.of_content(check, path, len(data), check.sha256 and hashlib.sha256(data).hexdigest(), lacks)
    if check.has_patterns:
        yield from rules.of_text(check, path, data.decode(errors="replace"))


def permits(subject: Subject, path: str, node: Node, bit: int) -> bool | None:
    """Whether the container's user may read (4) or write (2) it. A folder above that is surely shut counts too."""
    above = (subject.files.get(str(folder)) for folder in PurePosixPath(subject.files.real(path)).parents)
    return (
        False
        if any(folder and _grants(subject, folder, 1) is False for folder in above)
        else _grants(subject, node, bit)
    )


def _grants(subject: Subject, node: Node, bit: int) -> bool | None:
    final, user = subject.built.final, subject.user
    if bit == 2 and subject.container.read_only:
        return False
    if user.id == ROOT:
        return True
    is_owner = final.accounts.same("user", user.id, node.owner)
    if node.mode is None:
        return is_owner or None  # an owner who may not use their own file is too rare to warn of
    as_owner, as_group, as_other = (bool(node.mode & bit << shift) for shift in (6, 3, 0))
    in_group = final.accounts.same("group", user.group, node.group)
    answers = {as_owner} if is_owner else {as_group} if in_group else {as_group, as_other}
    answers |= {as_owner} if is_owner is None else set()
    return answers.pop() if len(answers) == 1 else None
