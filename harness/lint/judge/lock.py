"""`uv-lock`, on the two files that the Dockerfile would ship."""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from harness.checks.files import rules
from harness.checks.uv.lock import lock_facts, lock_problems, unreadable
from harness.checks.uv.project import FILES, path_in
from harness.lint.accounts import ROOT
from harness.lint.context import confined
from harness.lint.files import Content, Doubt, Files, Node, absolute
from harness.lint.finding import LineFinding, needs_build
from harness.lint.judge.subject import Subject
from harness.lint.selection import EVERY, Selection
from harness.lock.errors import Unreadable
from harness.lock.freshness import Freshness, compare, compare_folder
from harness.lock.lockfile import Lock, Package
from harness.lock.pyproject import parse_pyproject
from harness.model.errors import did_you_mean
from harness.model.units import listing


@dataclass(frozen=True)
class ProjectFiles:
    folder: str
    pyproject: Node | None
    lock: Node | None
    files: Files | None = None  # among which they lie

    @classmethod
    def shipped(cls, subject: Subject, folder: str) -> "ProjectFiles":
        pyproject, lock = (subject.files.get(path_in(folder, name)) for name in FILES)
        return cls(folder, pyproject, lock, subject.files)

    @classmethod
    def on_host(cls, folder: Path) -> "ProjectFiles":
        contents = (Content(confined(folder / name, folder)) for name in FILES)
        pyproject, lock = (Node("file", 0, ROOT, ROOT, 0o644, content) for content in contents)
        return cls(str(folder), pyproject, lock)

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


def judge(
    project: ProjectFiles, subject: Subject, as_shipped: bool = True, may_lack: Collection[str] = ()
) -> tuple[list[LineFinding], dict[str, Any]]:
    """The findings, and the facts. As shipped, it needs its path sources, except those that it `may_lack`."""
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
        found = _at(LineFinding.of(int(place[1]) if place else 1, unreadable(project.folder, error)), node, subject)
        return [found], {}
    finally:
        subject.compared.add((project.pyproject.content, project.lock.content))
    sources = {package: _source_of(package, project) for package in lock.outside()}
    compared = [(project.pyproject, freshness), *_folders(sources, lock)]
    relocked = project.lock.content.relocked_at if as_shipped else 0
    findings = [_stale(project, node, lock, each, relocked, subject) for node, each in compared if each.differences]
    if as_shipped and EVERY not in may_lack:
        needed = {package: node for package, node in sources.items() if package.name not in may_lack}
        findings += _lacking(needed, project, project.lock, lock, subject)
    if untold := freshness.unknown_of_root:
        summary = f"cannot tell whether the lock is fresh: {listing(untold)}"
        fix = "uv lock --check can tell; so can lint, if pyproject.toml itself declares it statically"
        warning = LineFinding(1, summary, None, None, fix, False, code="lint.needs-a-build", subject=project.folder)
        findings.append(_at(warning, project.pyproject, subject))
    told = {each.name for each in sources if any(node is sources[each] and not f.unknown for node, f in compared)}
    others = [each.name for each in sources if each.source.kind != "path" and each.name not in told]
    return findings, {**lock_facts(lock, freshness), **({"not_compared": others} if others else {})}


def undefined(selection: Selection, lock: Lock | None, line: int) -> Iterator[LineFinding]:
    """uv refuses an extra or a group that the project does not have."""
    if not lock or not lock.root or not lock.revision or selection.members:  # earlier locks leave out the empty ones
        return
    for word, asked, known in (("extra", selection.extras, lock.extras), ("group", selection.groups, lock.groups)):
        for name in sorted(asked - {*known, EVERY, "dev"} - selection.no_groups):
            summary, near = f"the lock has no {word} {name}", did_you_mean(name, known)
            fix = "fix the name, or add it to pyproject.toml and run uv lock"
            yield LineFinding(line, summary, f"{word} {name}", near, fix, code="lint.unknown-extra", subject=name)


def _source_of(package: Package, project: ProjectFiles) -> Node | None:
    """Its archive, or the file in its folder that declares it."""
    if project.files is None:
        return None
    path = absolute(project.folder, package.source.location)
    names = [""] if package.source.kind == "path" else ["pyproject.toml", "setup.py"]
    return next(filter(None, (project.files.get(f"{path}/{name}") for name in names)), None)


def _folders(sources: dict[Package, Node | None], lock: Lock) -> Iterator[tuple[Node, Freshness]]:
    for package, node in sources.items():
        if node and package.source.kind != "path" and (data := node.content.read()) is not None:
            with suppress(Unreadable):  # as a setup.py is
                if (declared := parse_pyproject(data)).name == package.name:
                    yield node, compare_folder(declared, lock, package)


def _stale(
    project: ProjectFiles, pyproject: Node, lock: Lock, freshness: Freshness, relocked: int, subject: Subject
) -> LineFinding:
    stale = freshness.differences
    if relocked:
        doubt = Doubt(relocked, f"the source's is stale in {listing((d.what for d in stale), 4)}, and uv relocks here")
        return needs_build("which lock is shipped", doubt, 0, "run uv lock, and give uv --locked")
    name = "".join(stale[0].what.split()[1:2]) or stale[0].what
    spelled = "[-_.]".join(map(re.escape, name.split("-")))
    line = _line_with(pyproject.content.read() or b"", rf"""(["']|^){spelled}(?![\w-])""")
    return _at(LineFinding.of(line, next(lock_problems(project.folder, lock, freshness))), pyproject, subject)


def _lacking(
    sources: dict[Package, Node | None], project: ProjectFiles, node: Node, lock: Lock, subject: Subject
) -> Iterator[LineFinding]:
    absent = []
    for package, source in sources.items():
        path = absolute(project.folder, package.source.location)
        if source and source.maybe:
            yield subject.needs_build(f"whether {path} exists", source)
        elif source is None and project.files and not (missing := subject.missing(f"{path}/{FILES[0]}")).is_certain:
            yield missing
        elif source is None:
            absent.append(package)
    if absent:
        line = _line_with(node.content.read() or b"", rf'^name = "{re.escape(absent[0].name)}"')
        problem = next(lock_problems(project.folder, replace(lock, packages=tuple(absent)), Freshness((), ())))
        fix = f"COPY {absent[0].source.location} beside the lock, or {problem.fix}"
        yield _at(replace(LineFinding.of(line, problem), fix=fix), node, subject)


def _at(finding: LineFinding, node: Node, subject: Subject) -> LineFinding:
    """In the file itself, or else at the instruction that writes it."""
    origin = node.content.origin
    return replace(finding, file=origin) if isinstance(origin, Path) else replace(finding, line=subject.line_of(node))


def _line_with(data: bytes, pattern: str) -> int:
    found = re.search(pattern.encode(), data, re.MULTILINE | re.IGNORECASE)
    return data.count(b"\n", 0, found.start()) + 1 if found else 1
