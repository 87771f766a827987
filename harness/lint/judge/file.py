"""`file`, from the source."""

import hashlib
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from harness.checks import patterns
from harness.checks.base import Check
from harness.checks.files import contents
from harness.checks.files.file import RUN_BITS, FileCheck
from harness.lint.accounts import ROOT
from harness.lint.files import Content, Doubt, Node
from harness.lint.finding import LineFinding, display, needs_build
from harness.lint.judge.subject import Subject
from harness.model.units import count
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
    if check.exists and not matches and not unsure:
        yield subject.missing(check.path)
    for path, node in matches:
        if node.maybe:
            yield subject.needs_build(f"whether {path} exists", node)
        elif not check.exists:
            fix = "leave it out with .dockerignore or a narrower COPY"
            yield LineFinding(
                subject.line_of(node),
                f"{path} must not exist",
                f"nothing at {check.path}",
                path,
                fix,
                code="file.unwanted",
                subject=check.path,
            )
        elif end := (files.get(path) if check.follows else node):
            yield from _entry(check, subject, path, end)
        else:
            fix = "ship what the link points to in the final stage too"
            found = f"a link to {node.link}"
            yield LineFinding(
                subject.line_of(node),
                f"{path} is a dangling symlink",
                "something at its end",
                found,
                fix,
                code="file.missing",
                subject=path,
            )


def _entry(check: FileCheck, subject: Subject, path: str, node: Node) -> Iterator[LineFinding]:
    line = subject.line_of(node)
    has_content = check.judges_content
    wanted = check.type or ("file" if has_content else None)
    if node.maybe or (wanted and node.kind is None):
        yield subject.needs_build(f"what {path} is", node)
        return
    if wanted not in (None, node.kind):
        fix = "check the COPY's source and destination"
        yield LineFinding(
            line, f"{path} is a {node.kind}", f"a {wanted}", f"a {node.kind}", fix, code="file.type", subject=path
        )
        return
    yield from subject.ownership(path, node, check.owner, check.group)
    if (check.mode is not None or check.executable_by) and node.mode is None:
        yield subject.needs_build(f"the mode of {path}", node)
    elif check.mode not in (None, node.mode):
        expected, found = f"mode {check.mode:04o}", f"mode {node.mode:04o}"
        fix = f"copy it with COPY --chmod={check.mode:o}"
        yield LineFinding(
            line,
            f"{path} has {found}, not {check.mode:04o}",
            expected,
            found,
            fix,
            code="file.permissions",
            subject=path,
        )
    if check.executable_by and node.mode is not None and not node.mode & RUN_BITS[check.executable_by]:
        by = f"executable by {check.executable_by}"
        yield LineFinding(
            line,
            f"{path} is not {by}",
            by,
            f"mode {node.mode:04o}",
            "copy it with COPY --chmod=755",
            code="file.permissions",
            subject=path,
        )
    if has_content:
        yield from _content(check, subject, path, node)
    for right, bit, expected_right in (("readable", 4, check.readable), ("writable", 2, check.writable)):
        if expected_right is None:
            continue
        if (allowed := permits(subject, path, node, bit)) is None:
            yield subject.needs_build(f"whether {path} is {right}", node)
        elif allowed != expected_right:
            user, (is_not, should_not) = subject.user.id, ("not ", "") if expected_right else ("", "not ")
            fix = "change its owner (COPY --chown) or mode"
            summary = f"{path} is {is_not}{right} by {user}"
            yield LineFinding(
                line,
                summary,
                f"{should_not}{right} by {user}",
                f"owner {node.owner}",
                fix,
                code="file.permissions",
                subject=path,
            )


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


def _content(check: FileCheck, subject: Subject, path: str, node: Node) -> Iterator[LineFinding]:
    """Never repeats what a file says: it may hold a secret."""
    line, content = subject.line_of(node), node.content
    if content.relocked_at:
        doubt = Doubt(content.relocked_at, "uv may rewrite the lock here")
        yield needs_build(f"what {path} holds", doubt, line, "give uv --frozen or --locked")
        return
    if (data := content.read()) is None:
        yield subject.needs_build(f"what {path} holds", node)
        return
    fix = "copy the right file"
    source = f"the bytes of {display(content.origin)}" if isinstance(content.origin, Path) else "other bytes"
    if check.same_as and Content(check.same_as.resolve()).read() != data:
        yield LineFinding(
            line,
            f"{path} differs from {check.same_as.name}",
            display(check.same_as),
            source,
            fix,
            code="file.content",
            subject=path,
        )
    if check.sha256 and check.sha256 != (digest := hashlib.sha256(data).hexdigest()):
        yield LineFinding(
            line,
            f"{path} has another sha256",
            f"sha256 {check.sha256}",
            f"sha256 {digest}",
            fix,
            code="file.content",
            subject=path,
        )
    for text in check.contains:
        if text.encode(errors="surrogateescape") not in data:
            yield LineFinding(
                line,
                f"{path} does not contain {text!r}",
                f"the text {text!r}",
                source,
                fix,
                code="file.content",
                subject=path,
            )
    for text in check.not_contains:
        if any(each.encode(errors="surrogateescape") in data for each in patterns.spellings(text)):
            yield LineFinding(
                line, f"{path} contains {text!r}", f"no {text!r}", source, fix, code="file.content", subject=path
            )
    if check.has_patterns:
        with patterns.within(check.limit):
            problems = list(contents.mismatches(path, data.decode(errors="replace"), check.matches, check.not_matches))
        yield from (LineFinding.of(line, problem) for problem in problems)
    size = count(len(data), "byte")
    if check.min_size is not None and len(data) < check.min_size:
        expected = f"at least {count(check.min_size, 'byte')}"
        yield LineFinding(
            line,
            f"{path} is too small: {size}",
            expected,
            size,
            "look for a Git LFS pointer",
            code="file.size",
            subject=path,
        )
    if check.max_size is not None and len(data) > check.max_size:
        expected = f"at most {count(check.max_size, 'byte')}"
        yield LineFinding(
            line,
            f"{path} is too large: {size}",
            expected,
            size,
            "make it smaller, or raise `max_size`",
            code="file.size",
            subject=path,
        )
