"""The image that a Dockerfile would build, as far as its source tells."""

import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path

from harness.checks.files import rules
from harness.lint.accounts import Table, User
from harness.lint.context import BuildContext
from harness.lint.dockerfile.build import Built
from harness.lint.files import Content, Doubt, Files, Node, anything
from harness.lint.finding import LineFinding, display, needs_build
from harness.lock.lockfile import Lock, parse_lock
from harness.model.container import Container
from harness.model.report import Finding

MOST_SEARCHED = 20_000
_OF_ATTRIBUTES = ("file.owner", "file.permissions")
# Wheels, as uv writes them, are nine tenths of a lock and of the time to parse it, and lint reads none of them.
_WHEEL = re.compile(
    rb'(?<=\n)    \{ url = "[ !#-\[\]-~]*"(?:, hash = "[\w:]*")?(?:, size = [1-9]\d{0,15})?'
    rb'(?:, upload[-_]time = "[\w:.-]*")? \},(?=\r?\n)'
)


@dataclass(frozen=True)
class Subject:
    built: Built
    dockerfile: Path
    context: BuildContext
    container: Container
    compared: set[tuple[Content, Content]] = field(default_factory=set)  # each pyproject.toml with its lock
    _locks: dict[Content, Lock | None] = field(default_factory=dict)

    @cached_property
    def files(self) -> Files:
        """As the scenario's container sees them."""
        files = self.built.final.files
        for mount in self.container.mounts:
            files = files.put(mount.target, anything(Doubt(0, f"the scenario mounts something at {mount.target}")))
        return files

    @cached_property
    def user(self) -> User:
        return self.built.final.accounts.user(self.container.user or self.built.final.user)

    @cached_property
    def _shipped(self) -> dict[str, tuple[str, Node]]:
        return _by_name(self.built.final.files)

    @cached_property
    def _left_behind(self) -> dict[str, tuple[int, tuple[str, Node]]]:
        """By name: the first other stage that has such a file, and where."""
        final = self.built.final
        return {
            name: (stage.line, other)
            for stage in reversed(self.built.stages)
            if stage is not final
            for name, other in _by_name(stage.files).items()
            if other[1].line < final.line
        }

    def line_of(self, node: Node | None) -> int:
        return (node and node.line) or self.built.final.line

    def at(self, node: Node | None, finding: Finding) -> LineFinding:
        if self.built.is_finished and node and node.kind == "directory" and finding.code in _OF_ATTRIBUTES:
            return self.left_to_the_base(f"the owner and mode of {finding.subject}")
        return LineFinding.of(self.line_of(node), finding)

    def left_to_the_base(self, question: str) -> LineFinding:
        final = self.built.final
        return needs_build(question, Doubt(0, f"it would come from the base image, {final.base}", "base"), final.line)

    def is_of_the_base(self, finding: LineFinding) -> bool:
        """Whether it only asks what the base holds, which nothing in the Dockerfile could settle."""
        sources = ("base", "installer") if self.built.is_finished else ("base",)
        return bool(finding.doubt and finding.doubt.source in sources)

    def lock(self, content: Content) -> Lock | None:
        """Parsed once, however many checks look at it. Raises Unreadable."""
        if content not in self._locks:
            data = content.read()
            self._locks[content] = None if data is None else parse_lock(_WHEEL.sub(b"", data))
        return self._locks[content]

    def needs_build(self, question: str, node: Node) -> LineFinding:
        return needs_build(question, node.doubt, self.line_of(node))

    def missing(self, path: str) -> LineFinding:
        """With the likeliest cause: a wrong destination, a builder stage, .dockerignore, or no COPY at all."""
        final, name = self.built.final, posixpath.basename(path)
        if self.built.is_finished and not final.has_removed(path):
            return self.left_to_the_base(f"whether {path} exists")
        if maker := final.maker_of(path):
            return needs_build(f"whether {path} exists", maker, final.line)
        if other := self._shipped.get(name):
            return self.at(other[1], rules.missing(path, [other[0]]))
        folder = self.files.get(posixpath.dirname(path))
        if folder and folder.kind == "file":
            says, fix = f"is missing: {posixpath.dirname(path)} is a file", "end the destination with /"
            return self.at(folder, rules.finding("file.missing", path, says, path, "a file above it", fix))
        if name in self._left_behind:
            line, other = self._left_behind[name]
            says = "does not reach the final stage"
            found = f"{other[0]} in the stage at line {line}, from line {other[1].line}"
            return self.at(None, rules.finding("file.missing", path, says, path, found, rules.copy_fix(path)))
        found = "nothing in the final stage leaves it there"
        if final.base != "scratch":
            found += f"; {final.base} is taken not to hold it"
        if rule := self.context.ignore.excluding(name):
            found += f"; {display(self.context.ignore_file)}:{rule.line} leaves out {rule.written}"
        return self.at(folder, rules.missing(path, found=found))

    def owned(self, node: Node, table: Table, wanted: str) -> bool | None:
        accounts = self.built.final.accounts
        return accounts.same(table, accounts.id(table, wanted), node.owner if table == "user" else node.group)

    def ownership(self, path: str, node: Node, owner: str | None, group: str | None) -> Iterator[LineFinding]:
        fix = rules.chown_fix(owner, group)
        sides: tuple[tuple[Table, str, str | None], ...] = (("user", "owner", owner), ("group", "group", group))
        for table, key, wanted in sides:
            actual = node.owner if table == "user" else node.group
            if wanted is None or (same := self.owned(node, table, wanted)):
                continue
            if same is False:
                yield self.at(node, rules.wrong_account(path, key, wanted, actual, str(actual), fix))
            elif actual is None:
                yield self.needs_build(f"the {key} of {path}", node)
            else:
                doubt = Doubt(self.line_of(node), f"it is {actual}, and the Dockerfile does not fix both numbers")
                pin = "give useradd a --uid and groupadd a --gid, or name the account in COPY --chown"
                yield needs_build(f"whether the {key} of {path} is {wanted}", doubt, 0, pin)


def _by_name(files: Files) -> dict[str, tuple[str, Node]]:
    """The first of each name that the Dockerfile surely places."""
    entries = list(islice(files.root.walk("/"), MOST_SEARCHED))
    return {posixpath.basename(path): (path, node) for path, node in reversed(entries) if node.line and not node.maybe}
