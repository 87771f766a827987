"""`uv-lock`, on the two files that the Dockerfile would ship."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.checks.files import rules
from harness.checks.uv.lock import lock_facts, lock_problems, unreadable
from harness.checks.uv.project import FILES, path_in
from harness.lint.accounts import ROOT
from harness.lint.context import confined
from harness.lint.files import Content, Doubt, Node
from harness.lint.finding import LineFinding, needs_build
from harness.lint.judge.subject import Subject
from harness.lock.errors import Unreadable
from harness.lock.freshness import compare
from harness.lock.pyproject import parse_pyproject
from harness.model.units import listing


@dataclass(frozen=True)
class ProjectFiles:
    folder: str
    pyproject: Node | None
    lock: Node | None

    @classmethod
    def shipped(cls, subject: Subject, folder: str) -> "ProjectFiles":
        return cls(folder, *(subject.files.get(path_in(folder, name)) for name in FILES))

    @classmethod
    def on_host(cls, folder: Path) -> "ProjectFiles":
        contents = (Content(confined(folder / name, folder)) for name in FILES)
        return cls(str(folder), *(Node("file", 0, ROOT, ROOT, 0o644, content) for content in contents))

    def absences(self, subject: Subject) -> Iterator[LineFinding]:
        for name, node in zip(FILES, (self.pyproject, self.lock), strict=True):
            path = path_in(self.folder, name)
            if node is None:
                yield subject.missing(path)
            elif node.maybe:
                yield subject.needs_build(f"whether {path} exists", node)
            elif node.kind == "directory":
                fix = "COPY the file itself to that path"
                yield subject.at(node, rules.finding("file.type", path, "is a directory", "a file", "a directory", fix))


def judge(project: ProjectFiles, subject: Subject) -> tuple[list[LineFinding], dict[str, Any]]:
    """The findings, and the facts."""
    if (absences := list(project.absences(subject))) or not project.pyproject or not project.lock:
        return absences, {}
    try:
        lock, data = subject.lock(project.lock.content), project.pyproject.content.read()
        if lock is None or data is None:
            unknown = project.lock if lock is None else project.pyproject
            return [subject.needs_build("whether the lock is fresh", unknown)], {}
        freshness = compare(parse_pyproject(data), lock)
    except Unreadable as error:
        node = project.lock if error.file == FILES[1] else project.pyproject
        place = re.match(r"line (\d+)", error.place)
        return [
            _at(LineFinding.of(int(place[1]) if place else 1, unreadable(project.folder, error)), node, subject)
        ], {}
    stale, relocked = freshness.differences, project.lock.content.relocked_at
    problems = list(lock_problems(project.folder, lock, freshness))
    findings = []
    if stale and relocked:
        doubt = Doubt(relocked, f"the source's is stale in {listing((d.what for d in stale), 4)}, and uv relocks here")
        findings.append(needs_build("which lock is shipped", doubt, 0, "run uv lock, and give uv --locked"))
    elif stale:
        line = _line_with(data, rf"""["']{re.escape(stale[0].what.split()[-1])}\b""")
        findings.append(_at(LineFinding.of(line, problems[0]), project.pyproject, subject))
    if outside := lock.outside():
        line = _line_with(project.lock.content.read() or b"", rf'^name = "{re.escape(outside[0].name)}"')
        findings.append(_at(LineFinding.of(line, problems[-1]), project.lock, subject))
    if freshness.unknown:
        summary = f"cannot tell whether the lock is fresh: {listing(freshness.unknown)}"
        fix = "declare the metadata statically in pyproject.toml"
        warning = LineFinding(1, summary, None, None, fix, False, code="lint.needs-a-build", subject=project.folder)
        findings.append(_at(warning, project.pyproject, subject))
    return findings, lock_facts(lock, freshness)


def _at(finding: LineFinding, node: Node, subject: Subject) -> LineFinding:
    """In the file itself, or else at the instruction that writes it."""
    origin = node.content.origin
    return replace(finding, file=origin) if isinstance(origin, Path) else replace(finding, line=subject.line_of(node))


def _line_with(data: bytes, pattern: str) -> int:
    found = re.search(pattern.encode(), data, re.MULTILINE | re.IGNORECASE)
    return data.count(b"\n", 0, found.start()) + 1 if found else 1
