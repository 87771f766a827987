"""A filesystem that is known in part. Nodes never change, and folders are listed only when someone looks."""

import os
import posixpath
import re
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from harness.lint.accounts import Id
from harness.lint.listing import Listing
from harness.lint.selection import Selection
from harness.lock.errors import MAX_BYTES
from harness.model.errors import InputError
from harness.probe.files.globs import name_matches
from harness.shell.expansion import UNKNOWN, has_glob

_MOST_LINKS = 40


@dataclass(frozen=True)
class Doubt:
    """Why only a build can tell."""

    line: int
    cause: str
    # What it comes of, where that limits it: the base, a package manager, a removal, a command that fills a cache,
    # or a script that has nothing to do with a project and so is unlikely to.
    source: Literal["base", "installer", "removal", "filling", "script"] | None = None


@dataclass(frozen=True)
class Content:
    """Two files with equal contents hold the same bytes, even where those are not known."""

    origin: object = field(default_factory=object)  # a path on the host, bytes, or a token for the unknown
    relocked_at: int = field(default=0, compare=False)  # the line of a uv command that may have rewritten it

    @property
    def is_known(self) -> bool:
        return isinstance(self.origin, Path | bytes)

    def read(self) -> bytes | None:
        """None if it is not known, or too large to hold."""
        if not isinstance(self.origin, Path):
            return self.origin if isinstance(self.origin, bytes) else None
        try:
            with open(os.open(self.origin, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
                return file.read(MAX_BYTES) if os.fstat(file.fileno()).st_size <= MAX_BYTES else None
        except OSError as error:
            raise InputError(f"{self.origin} cannot be read: {error.strerror}") from None


@dataclass(frozen=True)
class Warming:
    """A command that filled a uv cache."""

    line: int
    cache: str
    selection: Selection | None = None  # None if only a build can tell what it put there
    pyproject: Content | None = None
    lock: Content | None = None
    python: str | None = None
    base: str = ""
    by_default: bool = False  # nothing in the Dockerfile said where the cache is
    # With no selection, the most that it can have put there, if that is known:
    possible: Selection | None = None  # of a sync that may not run
    requested: frozenset[str] | None = None  # these packages, and what they need

    @property
    def is_a_sync(self) -> bool:
        return bool(self.selection or self.possible or self.lock)

    @property
    def is_unlikely(self) -> bool:
        """It is a script with no sign of using uv, which counts only where no sync does."""
        return self.requested == frozenset()


@dataclass(frozen=True, eq=False)
class Node:
    """None stands for what only a build can tell, and `doubt` says why."""

    kind: Literal["file", "directory", "symlink"] | None
    line: int = 0  # of the instruction that last placed or changed it; 0 for the base's
    owner: Id | None = None
    group: Id | None = None
    mode: int | None = None
    content: Content = field(default_factory=Content)
    link: str = ""
    maybe: bool = False  # it may not exist at all
    doubt: Doubt | None = None
    rest: "Node | None" = None  # stands for each unlisted entry, in a folder that may hold more
    warmed: tuple[Warming, ...] = ()  # on a cache's tag file, so that it goes wherever the cache goes
    children: Listing["Node"] = field(default_factory=Listing)

    def child(self, name: str) -> "Node | None":
        return self.children.get(name) or (self.rest and replace(self.rest, rest=self.rest))

    def with_children(self, children: Mapping[str, "Node"]) -> "Node":
        return replace(self, children=Listing(lambda: children))

    def updated(self, children: Mapping[str, "Node | None"]) -> "Node":
        return replace(self, children=self.children.updated(children))

    def throughout(self, change: Callable[["Node"], "Node"], kind: Hashable = None) -> "Node":
        """`kind` is as for Listing.changed."""
        below = self.children.changed(lambda child: child.throughout(change, kind), kind)
        return replace(change(self), children=below, rest=self.rest and change(self.rest))

    def walk(self, prefix: str = "") -> Iterator[tuple[str, "Node"]]:
        for name, child in self.children.items():
            yield prefix + name, child
            yield from child.walk(f"{prefix}{name}/")


def anything(doubt: Doubt) -> Node:
    unlisted = Node(None, doubt.line, maybe=True, doubt=doubt)
    return replace(unlisted, rest=unlisted)


def opened(node: Node, doubt: Doubt) -> Node:
    return replace(node, rest=replace(anything(doubt), rest=None))


def agreed(node: Node, other: Node) -> Node:
    """`node`, with only the owner, group and mode that it has in common with `other`."""
    return replace(
        node,
        owner=node.owner if node.owner == other.owner else None,
        group=node.group if node.group == other.group else None,
        mode=node.mode if node.mode == other.mode else None,
    )


def ensured(old: Node | None, made: Node) -> Node:
    """After a step that leaves `old` as it is, or else makes `made`."""
    if old is None or (made.kind == "directory" and _is_hardly_there(old)):
        return made
    return replace(agreed(old, made), kind=made.kind, maybe=False) if old.maybe else old


def _is_hardly_there(node: Node) -> bool:
    """A folder that the Dockerfile makes is taken not to be one that a package or a script has made already."""
    source = node.doubt and node.doubt.source
    return node.maybe and (source == "script" or (source == "installer" and node.kind is None))


def doubted(node: Node | None, doubt: Doubt, may_vanish: bool = True) -> Node:
    """After something that may have changed it in any way, short of making a folder of a file."""
    if node is None or node.kind in (None, "symlink"):
        fresh = replace(anything(doubt), maybe=may_vanish or node is None or node.maybe)
        if node is None or not node.children:
            return fresh
    maybe = node.maybe or may_vanish
    fresh = Node(node.kind, node.line, maybe=maybe, doubt=doubt, warmed=node.warmed)
    if node.kind == "file":
        return fresh
    is_doubted = node.children.last_kind in (("doubt", True), ("doubt", may_vanish))
    return opened(
        replace(fresh, children=node.children if is_doubted else _doubted_below(node, doubt, may_vanish)), doubt
    )


def _doubted_below(folder: Node, doubt: Doubt, may_vanish: bool) -> Listing[Node]:
    return folder.children.changed(lambda child: doubted(child, doubt, may_vanish), ("doubt", may_vanish))


def merged(old: Node | None, new: Node) -> Node:
    """`new` copied over `old`."""
    if old is None or (not new.maybe and _is_hardly_there(old)):
        return new
    if new.maybe or new.kind is None:
        doubt = new.doubt or Doubt(new.line, "it may be copied over")
        kept = doubted(old, doubt, may_vanish=False)
        return replace(kept, maybe=old.maybe and new.maybe, warmed=old.warmed)
    if new.kind != "directory" or old.kind in ("file", "symlink"):
        both = (*(() if old.maybe else old.warmed), *new.warmed)
        return replace(new, warmed=tuple({id(warming): warming for warming in both}.values()))
    below = _doubted_below(old, new.rest.doubt, may_vanish=False) if new.rest and new.rest.doubt else old.children
    children = {
        name: merged(old.child(name) if child.kind == "directory" else old.children.get(name), child)
        for name, child in new.children.items()
    }
    rest = new.rest or old.rest
    if old.rest and new.rest and (old.rest.owner, old.rest.group) != (new.rest.owner, new.rest.group):
        rest = replace(new.rest, owner=None, group=None)
    return replace(new, rest=rest, children=below.updated(children))


def parts(path: str) -> list[str]:
    return [part for part in path.split("/") if part not in ("", ".")]


def absolute(folder: str, path: str) -> str:
    """A path that begins with unknown text may be anywhere."""
    return "/" + "/".join(parts(posixpath.normpath(posixpath.join("/" if path[:1] == UNKNOWN else folder, path))))


def and_above(path: str) -> list[str]:
    names = parts(path)
    return ["/" + "/".join(names[:depth]) for depth in range(len(names) + 1)]


def is_within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(folder.rstrip("/") + "/")


def known_part(path: str) -> str:
    return posixpath.dirname(path.partition(UNKNOWN)[0]) if UNKNOWN in path else path


@dataclass(frozen=True)
class Files:
    root: Node

    def real(self, path: str, follow: bool = True) -> str:
        """Links resolve within this tree, so none leads out of it."""
        done: list[str] = []
        nodes: list[Node | None] = [self.root]
        pending, links = parts(path)[::-1], 0
        while pending:
            name = pending.pop()
            if name == "..":
                del done[-1:], nodes[len(done) + 1 :]
                continue
            node = nodes[-1].child(name) if nodes[-1] else None
            if node and node.kind == "symlink" and (pending or follow) and (links := links + 1) <= _MOST_LINKS:
                pending += parts(node.link)[::-1]
                if node.link.startswith("/"):
                    del done[:], nodes[1:]
            else:
                done.append(name)
                nodes.append(node)
        return "/" + "/".join(done)

    def get(self, path: str, follow: bool = True) -> Node | None:
        node: Node | None = self.root
        for name in parts(self.real(path, follow)):
            node = node and node.child(name)
        return node

    def put(self, path: str, node: Node | None, parent: Node | None = None) -> "Files":
        """None removes. Missing folders above it are made like `parent`, or else may or may not be there."""
        sure = node is not None and not node.maybe
        made = parent or Node("directory", node.line if node else 0, maybe=not sure, doubt=node.doubt if node else None)

        def placed(folder: Node, names: list[str]) -> Node:
            below = placed(folder.child(names[0]) or made, names[1:]) if names[1:] else node
            return (replace(ensured(folder, made), kind="directory") if sure else folder).updated({names[0]: below})

        if not (names := parts(self.real(path, follow=False))):
            return Files(node or Node("directory"))
        return self if node is None and not self.get(path, follow=False) else Files(placed(self.root, names))

    def doubt(self, path: str, doubt: Doubt, may_vanish: bool = True) -> "Files":
        """Unknown text in a name stands for any. A path with no known folder names none."""
        top = self.real(known_part(path))
        node, pattern = self.get(top), "".join(parts(path.removeprefix(known_part(path)))[:1])
        if node and node.kind == "directory" and pattern.strip(UNKNOWN):
            glob = re.sub(f"{UNKNOWN}+", "*", pattern)
            named = {
                name: doubted(node.children[name], doubt, may_vanish)
                for name in node.children
                if name_matches(name, glob)
            }
            return self.put(top, (node if top == "/" else opened(node, doubt)).updated(named))
        return self if pattern and top == "/" else self.put(top, doubted(node, doubt, may_vanish and top != "/"))

    def glob(self, pattern: str, hidden: bool = True, deep: bool = False) -> tuple[list[str], list[str]]:
        """The matches, and the folders that may hold more of them. `deep` lets ** cross folders."""
        paths, unsure = ["/"], []
        for part in parts(pattern):
            if not has_glob(part):
                paths = [posixpath.join(path, part) for path in paths]
                continue
            folders = [(path, node) for path in paths if (node := self.get(path))]
            if deep and part == "**":
                folders += [pair for path, node in folders for pair in node.walk(path.rstrip("/") + "/")]
                paths = [path for path, _ in folders]
            else:
                paths = [
                    posixpath.join(path, name)
                    for path, node in folders
                    for name in sorted(node.children)
                    if name_matches(name, part) and (hidden or name[0] != "." or part[0] == ".")
                ]
            unsure += [path for path, node in folders if node.rest]
        return [path for path in dict.fromkeys(paths) if self.get(path, follow=False)], unsure
