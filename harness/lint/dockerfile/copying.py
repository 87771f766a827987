"""COPY and ADD: what arrives where, and with which owner."""

import posixpath
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, cached_property

from harness.lint.accounts import ROOT, Id, as_number
from harness.lint.context import BuildContext
from harness.lint.dockerfile.syntax import Instruction, Malformed
from harness.lint.files import (
    Content,
    Doubt,
    Files,
    Node,
    absolute,
    agreed,
    anything,
    ensured,
    known_part,
    merged,
    parts,
)
from harness.lint.finding import MOST_SHOWN, LineFinding, display, needs_build
from harness.lint.ignore import Ignore
from harness.lint.listing import Listing
from harness.lint.modes import changed_mode, is_absolute
from harness.lint.stage import Stage
from harness.model.errors import did_you_mean
from harness.shell.expansion import UNKNOWN, Expander, has_glob
from harness.shell.lexer import split

_REMOTE = re.compile(r"https?://|git[@:]|ssh://")
_GIT = re.compile(r"^(git[@:]|ssh://)|\.git(#|$)")
_ARCHIVE = re.compile(r"\.(tar(\.\w+)?|tgz|tbz2?|txz)$")
_GIVE_IT = "declare it with ARG in this stage, and give lint its value with --build-arg"
# The ways to make one name optional: extra[s], a.tx?, a.zip*
_OPTIONAL = re.compile(r".*\[[^]]\].*|[^*]*[^*/](\?|\*)/?")
_SURELY_A_FILE = re.compile(r"(\.(toml|lock|txt|json|ya?ml|cfg|py|sh|whl|so|crt|pem)|/uvx?)$")


@dataclass(frozen=True)
class Origin:
    """Where sources are looked up: the context, another stage, or an image of which nothing is known."""

    files: Files
    name: str
    context: BuildContext | None = None
    is_whole: Callable[[str], bool] = lambda _: True  # whether a path that is not listed is surely not there
    stage: Stage | None = None

    def maker_of(self, path: str, line: int) -> Doubt | None:
        """What may have put a path in the stage unseen."""
        if self.stage and self.stage.is_finished and not self.stage.has_removed(path):
            return Doubt(line, f"it would come from the base image, {self.stage.base}", "base")
        return self.stage.maker_of(path) if self.stage else None

    def find(self, source: str, line: int, stage: Stage) -> list[tuple[str, Node]]:
        """The matches of one source. What is wrong with it goes to the stage's findings."""
        path = absolute("/", source)
        if UNKNOWN in source:
            doubt = Doubt(line, "its source uses a variable that the Dockerfile does not set")
            if self.context:
                stage.findings.append(needs_build(f"whether the source {source} exists", doubt, line, _GIVE_IT))
            return [(path, anything(doubt))]
        if self.context and posixpath.normpath(source).split("/")[0] == "..":
            fix = "move it into the context, or make the context a folder above it"
            stage.findings.append(_bad_source(line, source, f"is outside {self.name}", "a path within it", source, fix))
            return []
        if has_glob(path) and not ((literal := self.files.get(path)) and not literal.maybe):
            paths, unsure = self.files.glob(path)
            found = [(match, node) for match in paths if (node := self.files.get(match))]
            if unsure or not (found or (self.is_whole(path) and not self.maker_of(path, line))):
                found.insert(0, (path, anything(Doubt(line, f"{source} may match what {self.name} makes"))))
            return found
        if node := self.files.get(path):
            return [(path, replace(node, maybe=False))]  # or else the build stops here
        if maker := self.maker_of(path, line):
            if maker.source != "base":
                stage.borrowed[path] = line
            return [(path, replace(anything(replace(maker, line=line)), maybe=False))]
        if self.is_whole(path):
            stage.findings.append(self.missing(source, line, stage))
            return []
        stage.borrowed[path] = line
        return [(path, replace(anything(Doubt(line, f"{path} would come from the base of {self.name}")), maybe=False))]

    def missing(self, source: str, line: int, stage: Stage) -> LineFinding:
        path, expected = absolute("/", source), f"{source} in {self.name}"
        if context := self.context:
            hidden = context.unfiltered.glob(path)[0]
            real = context.unfiltered.real(hidden[0]).lstrip("/") if hidden else ""
            if rule := hidden and (context.ignore.excluding(hidden[0][1:]) or context.ignore.excluding(real)):
                found = f"{display(context.ignore_file)}:{rule.line}: {rule.written}"
                fix = f"narrow that pattern, or add !{path[1:]} after it"
                return _bad_source(line, source, f"is left out by {context.ignore_file.name}", expected, found, fix)
            if self.files.real(path) != path:
                found = "a link whose end is missing, or outside the context"
                fix = "put the file itself in the context: a builder follows no link out of it"
                return _bad_source(line, source, f"is a link to nothing in {self.name}", expected, found, fix)
        folder = self.files.get(posixpath.dirname(path))
        near = (
            did_you_mean(posixpath.basename(path), folder.children)
            if folder and len(stage.findings) < MOST_SHOWN
            else ""
        )
        staged = "; if a script stages the context, name it with --context" if self.context else ""
        found = f"nothing there; {near}" if near.startswith("did") else "nothing there"
        return _bad_source(line, source, f"is not in {self.name}", expected, found, f"fix the source's path{staged}")


def _bad_source(line: int, source: str, says: str, expected: str, found: str, fix: str) -> LineFinding:
    return LineFinding(line, f"{source} {says}", expected, found, fix, code="dockerfile.missing-source", subject=source)


@dataclass(frozen=True)
class Copy:
    instruction: Instruction
    stage: Stage
    origin: Origin
    words: Expander
    classic: bool

    def apply(self) -> None:
        step, stage = self.instruction, self.stage
        raw = step.json or split(step.text, self.words.escape)
        if len(raw) < 2:
            raise Malformed(step.line, f"{step.keyword} needs a source and a destination")
        written = self.words.text(raw[-1])
        target = absolute(stage.workdir, written)
        is_folder = written.endswith("/") or posixpath.basename(written) in (".", "..", "")
        sources = list(self._sources(raw[:-1]))
        if UNKNOWN in target:
            doubt = Doubt(step.line, f"the destination {written} uses a variable that the Dockerfile does not set")
            stage.files = stage.files.doubt(target, doubt, may_vanish=False)
            stage.note_unlisted(known_part(target), doubt)
            return
        if len(raw) > 2 and len(sources) > 1 and not is_folder and self.classic:
            raise Malformed(step.line, "with several sources, the destination must end with /")
        owner = self._option("chown")
        if self._switch("link") and any(
            as_number(name) is None for name in owner.split(":") if name not in ("", "root")
        ):
            summary = f"newer builders refuse --link with a name in --chown={owner}"
            fix = "give --chown the numbers, or drop --link"
            stage.findings.append(
                LineFinding(
                    step.line,
                    summary,
                    "numbers",
                    owner,
                    fix,
                    is_certain=False,
                    code="dockerfile.unknown-user",
                    subject=owner,
                )
            )
        for path, node in sources:
            if self._switch("parents"):
                place = absolute(target, "./" + path.rpartition("/./")[2])
                self._place(path, node, place, into=False)
            else:
                self._place(path, node, target, is_folder)

    def _option(self, name: str) -> str:
        return self.words.text("".join(self.instruction.flag(name)[-1:]))

    def _switch(self, name: str) -> bool:
        return any(value.lower() in ("", "true") for value in self.instruction.flag(name))

    def _sources(self, raw: list[str]) -> Iterator[tuple[str, Node]]:
        line, adds = self.instruction.line, self.instruction.keyword == "ADD"
        heredocs = {heredoc.opener: heredoc for heredoc in self.instruction.heredocs}
        unmatched, reported = [], len(self.stage.findings)
        for word in raw:
            if heredoc := heredocs.get(word):
                text = self.words.document(heredoc.body) if heredoc.expands else heredoc.body
                content = Content() if UNKNOWN in text else Content(text.encode())
                yield f"/{heredoc.name}", Node("file", line, ROOT, ROOT, 0o644, content)
                continue
            source = self.words.text(word)
            if adds and _REMOTE.match(source):
                doubt = Doubt(line, "ADD downloads it")
                file = Node("file", line, ROOT, ROOT, 0o600, doubt=doubt)
                yield source.partition("?")[0], _folder_of(doubt) if _GIT.search(source) else file
                continue
            before = len(self.stage.findings)
            found = self.origin.find(source, line, self.stage)
            if not found and (name := self._not_given(word)):
                doubt, fix = Doubt(line, f"ARG {name} has no value"), f"give lint --build-arg {name}=VALUE"
                self.stage.findings[before:] = [needs_build(f"whether the source {word} exists", doubt, line, fix)]
                found = [(absolute("/", source), anything(doubt))]
            unmatched += [] if found else [source]
            for path, node in found:
                if adds and node.kind == "file" and _ARCHIVE.search(path) and self._option("unpack") != "false":
                    node = _folder_of(Doubt(line, f"ADD unpacks {source} there"))
                pivot = absolute("/", source.partition("/./")[0]) if "/./" in source else ""
                yield (f"{pivot}/.{path.removeprefix(pivot)}" if pivot else path), node
        # BuildKit lets a pattern match nothing, and people use that for optional files.
        is_meant = not self.classic and all(_OPTIONAL.fullmatch(source[:4096]) for source in unmatched)
        if len(unmatched) == len(raw) and len(self.stage.findings) == reported and not is_meant:
            self.stage.findings.append(
                replace(self.origin.missing(unmatched[0], line, self.stage), is_certain=self.classic)
            )

    def _not_given(self, word: str) -> str | None:
        """An ARG in the word that has no default, and that the build is presumably given."""
        names = re.findall(r"\$\{?(\w+)(?![\w:+-])", word)
        return next((name for name in names if name in self.stage.args and name not in self.stage.variables), None)

    @cached_property
    def _owners(self) -> tuple[Id | None, Id | None] | None:
        if not (spec := self._option("chown")):
            return None
        accounts, (user, _, group) = self.stage.accounts, spec.partition(":")
        if group or as_number(user) is not None:
            return accounts.id("user", user), accounts.id("group", group or user)
        # BuildKit takes the user's own group, and the classic builder the group of that name.
        named, own = accounts.id("group", user), accounts.user(user).group
        return accounts.id("user", user), named if own in (named, None) else None

    def _stamped(self, node: Node) -> Node:
        node = replace(node, line=self.instruction.line)
        if self._owners:
            node = replace(node, owner=self._owners[0], group=self._owners[1])
        if (spec := self._option("chmod")) and node.kind != "symlink":
            mode = changed_mode(spec, node.mode, node.kind == "directory")
            node = replace(node, mode=mode if node.kind or not node.maybe else None)  # it may be a link
        return node

    def _place(self, path: str, node: Node, target: str, into: bool) -> None:
        stage, line = self.stage, self.instruction.line
        if node.kind is None and not node.maybe and _SURELY_A_FILE.search(path):
            node = replace(node, kind="file", rest=None)
        excluded = Ignore.of(self.words.text(pattern) for pattern in self.instruction.flag("exclude"))
        if node.kind == "file" and excluded.excluding(posixpath.basename(path)):
            return
        kind = ("copy", bool(self._owners), mode) if is_absolute(mode := self._option("chmod")) else None
        node = (_without(node, excluded, "") if excluded.rules else node).throughout(self._stamped, kind)
        owner, group = self._owners or (ROOT, ROOT)
        differs = Doubt(line, "builders differ in what they give a folder that COPY creates")
        made = Node("directory", line, owner, group, None if self._option("chmod") else 0o755, doubt=differs)
        target = stage.files.real(target)
        old = stage.files.get(target)
        into = into or bool(old and old.kind == "directory" and not old.maybe)
        if node.kind is None and into:  # a file would land below the target, and a folder's contents in it
            node = replace(node, kind="directory", maybe=False, owner=owner, group=group, mode=0o755)
        if node.kind == "directory":
            top = ensured(old, agreed(made, node))
            node = replace(top, kind="directory", maybe=False, children=node.children, rest=node.rest)
            if self.classic and self._owners:
                made = replace(made, owner=None, group=None)
        elif into:
            target = posixpath.join(target, posixpath.basename(path))
            old = stage.files.get(target, follow=False)
        elif old and old.kind != "file" and old.maybe and not _SURELY_A_FILE.search(target):
            node = replace(anything(old.doubt or differs), maybe=False)  # the target may be a folder already
        stage.files = stage.files.put(target, merged(old, node), made)
        if node.kind == "directory" and (maker := self.origin.maker_of(f"{path}/*", line)):
            stage.note_unlisted(target, maker)
        if self._switch("link"):
            self._cover_parents(target, made)

    def _cover_parents(self, target: str, made: Node) -> None:
        """A linked layer brings its own folders, and some builders let them replace those below."""
        doubt = Doubt(self.instruction.line, "COPY --link may reset the folders above what it copies")
        for depth in range(1, len(names := parts(target)) + 1):
            path = "/" + "/".join(names[:depth])
            if (folder := self.stage.files.get(path)) and folder.kind == "directory":
                changed = replace(agreed(folder, made), doubt=doubt)
                self.stage.files = self.stage.files.put(path, changed)


def _folder_of(doubt: Doubt) -> Node:
    return replace(anything(doubt), kind="directory", maybe=False)


def _without(node: Node, excluded: Ignore, prefix: str) -> Node:
    def listing() -> dict[str, Node]:
        kept = (pair for pair in node.children.items() if not excluded.excluding(prefix + pair[0]))
        return {name: _without(child, excluded, f"{prefix}{name}/") for name, child in kept}

    return replace(node, children=Listing(cache(listing)))
