"""What a command of a RUN sees, and the few ways in which it can change a stage."""

import re
from collections import ChainMap
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from harness.lint.accounts import ROOT, User
from harness.lint.files import Content, Doubt, Node, absolute, agreed, anything, ensured, known_part, opened
from harness.lint.stage import BASE_NAMES, Stage
from harness.shell.expansion import UNKNOWN

_MOST_COMMANDS = 2000
_NAMED_PATH = re.compile(r"""(?:^-\w|(?<![\w/:.~*\ufffd-]))(/[^\s'"`;|&()<>,:=]*)""")
_NAME = re.compile(r"(?<![\w/:.@+\ufffd-])[\w.][\w./+\ufffd-]*")
_DESTINATIONS = ("--prefix", "-p", "--root", "--install-dir", "--dest", "-d", "-C")
_SHORT_OPTION = re.compile(r"-[A-Za-z]")


@dataclass
class Process:
    stage: Stage
    line: int
    user: User
    cwd: str
    inherited: dict[str, str]  # the stage's variables: exported, shared, and never changed here
    variables: dict[str, str]
    exported: set[str]
    unset: Callable[[str], str]
    is_sure: bool = True  # false in a branch that may not be taken
    umask: int | None = 0o022
    stdin: str = ""
    # Shared with its children.
    commands_left: Iterator[int] = field(default_factory=lambda: iter(range(_MOST_COMMANDS, 0, -1)))

    @classmethod
    def of(cls, stage: Stage, line: int, unset: Callable[[str], str]) -> "Process":
        user = stage.accounts.user(stage.user)
        home = {"HOME": stage.variables.get("HOME", user.home)}
        return cls(stage, line, user, stage.workdir, stage.variables, home, set(home), unset)

    def child(self) -> "Process":
        return replace(self, variables=dict(self.variables), exported=set(self.exported))

    @property
    def env(self) -> ChainMap[str, str]:
        own = {name: value for name, value in self.variables.items() if name in self.exported or name in self.inherited}
        return ChainMap(own, self.inherited)

    def value(self, name: str) -> str | None:
        return self.variables.get(name, self.inherited.get(name))

    def withhold(self, names: Collection[str]) -> None:
        """From the program that it is about to start."""
        if names:
            self.exported -= set(names)
            self.inherited = {name: value for name, value in self.inherited.items() if name not in names}

    @property
    def is_root(self) -> bool:
        return self.user.id == ROOT

    def path(self, word: str) -> str:
        return absolute(self.cwd, word)

    def get(self, word: str, follow: bool = True) -> Node | None:
        return self.stage.files.get(self.path(word), follow)

    def new(self, is_folder: bool) -> Node:
        mode = None if self.umask is None else (0o777 if is_folder else 0o666) & ~self.umask
        doubt = Doubt(self.line, "this RUN makes it")
        return Node("directory" if is_folder else "file", self.line, self.user.id, self.user.group, mode, doubt=doubt)

    def put(self, word: str, node: Node | None, follow: bool = False) -> None:
        """Makes the folders above it too. Where the command may not run, it only casts doubt."""
        path = self.path(word)
        if UNKNOWN in path:
            self.doubt(word, "this RUN changes a path that is known only when it runs")
        elif not self.is_sure:
            if node or self.get(word, follow):
                self.doubt(word, "this RUN changes it only under a condition")
        else:
            files = self.stage.files
            self.stage.files = files.put(files.real(path, follow), node, self.new(is_folder=True))
            if node is None:
                self.stage.note_unlisted(files.real(path, follow), None)

    def make_folder(self, word: str) -> None:
        old = self.get(word)
        if (old is None or old.maybe) and not word.startswith(UNKNOWN):
            self.put(word, ensured(old, self.new(is_folder=True)), follow=True)

    def write(self, word: str, content: Content | None = None) -> None:
        """A file that exists keeps its owner and mode. One under a variable of the base's names no known path."""
        if not self.path(word).startswith(("/dev/", "/proc/")) and not word.startswith(UNKNOWN):
            old = ensured(self.get(word), self.new(is_folder=False))
            doubt = Doubt(self.line, "this RUN writes it")
            file = replace(old, kind="file", maybe=False, rest=None, content=content or Content(), doubt=doubt)
            self.put(word, file, follow=True)

    def doubt(self, word: str, cause: str, may_vanish: bool = True) -> None:
        self.stage.files = self.stage.files.doubt(self.path(word), Doubt(self.line, cause), may_vanish)

    def blur(self, word: str, deep: bool, change: Callable[[Node], Node], kind: Hashable = None) -> None:
        """For a change of owner or mode that may not happen, or not to these files. Contents stay known."""
        doubt, path = Doubt(self.line, "this RUN may change its owner or mode"), self.path(word)

        def blurred(node: Node) -> Node:
            return replace(agreed(node, change(node)), doubt=node.doubt if node.maybe else doubt)

        top, files = known_part(path), self.stage.files
        if (node := self.get(top)) and (top == path or top != "/"):
            node = node.throughout(blurred, kind and ("blur", kind)) if deep or top != path else blurred(node)
            self.stage.files = files.put(files.real(top), node)

    def is_of_the_base(self, word: str) -> bool:
        """A folder such as /, /opt or /tmp, which is no project's own."""
        node = self.get(word)
        return bool(node and not node.line and node.kind == "directory")

    def may_create(self, word: str, cause: str) -> None:
        """Nothing there is called missing from now on, but all else that is known of it still holds."""
        if UNKNOWN not in (path := self.path(word)):
            self.stage.note_unlisted(self.stage.files.real(path), Doubt(self.line, cause))

    def may_fill(self, word: str, cause: str, deep: bool = False) -> None:
        """It is likely to add to a folder, and leaves what is there alone."""
        doubt = Doubt(self.line, cause)

        def filled(node: Node) -> Node:
            if node.kind in ("file", "symlink"):
                return node
            return opened(replace(node, children=node.children.changed(filled, "filled")) if deep else node, doubt)

        if UNKNOWN not in (path := self.path(word)):
            files, node = self.stage.files, self.get(word) or anything(doubt)
            self.stage.files = files.put(files.real(path), filled(node))
            self.may_create(word, cause)

    def may_add_to(self, folders: Iterable[str], cause: str) -> None:
        """For an installer, which adds to its usual folders and leaves what is there alone."""
        doubt = Doubt(self.line, cause, "installer")

        def widened(node: Node) -> Node:
            of_the_base = (
                (name, child) for name in BASE_NAMES if (child := node.children.get(name)) and not child.line
            )
            below = {name: widened(child) for name, child in of_the_base}
            return opened(node, doubt).updated(below) if node.kind == "directory" else node

        for folder in (self.stage.files.real(self.path(word)) for word in folders if UNKNOWN not in word):
            node = self.get(folder)
            self.stage.files = self.stage.files.put(folder, widened(node) if node else anything(doubt))
            self.stage.note_unlisted(folder, doubt)

    def doubt_named(self, words: Iterable[str], cause: str) -> None:
        """Every path in the words, even one inside a script or an option."""
        for before, word in dict.fromkeys(pairwise(["", *words])):
            value = re.sub(r"^[\w-]+=", "", word)
            paths = [path for path in _NAMED_PATH.findall(word) if path.strip("/") or word == "-C/"]
            paths += [name for name in _NAME.findall(word) if self._is_here(name, is_alone=name == value)]
            is_new = before in ("-o", "--output") or word.startswith("--output=")
            paths += [value] if value.startswith(("/", "./", "../")) or is_new else []  # it may hold spaces
            for path in dict.fromkeys(paths):
                if (value != word or before in _DESTINATIONS) and self.is_of_the_base(path):  # --prefix=/usr
                    self.may_create(path, cause)
                else:
                    self.doubt(re.sub(r"\[.*\]|[*?]", UNKNOWN, path), cause)

    def _is_here(self, name: str, is_alone: bool) -> bool:
        """Whether a word is a relative path. Within a script, a bare name or a dot is seldom one."""
        first, folder = name.partition("/")[0], self.get(".")
        if first in (".", ".."):
            return is_alone or bool(name.strip("./"))
        return bool(folder and first in folder.children and (is_alone or not name.isidentifier()))


@dataclass(frozen=True)
class Arguments:
    options: Sequence[tuple[str, str]]
    operands: list[str]

    @classmethod
    def of(cls, words: Sequence[str], valued: Collection[str] = (), first_only: bool = False) -> "Arguments":
        """`valued` are the options that take a value. With `first_only`, options end at the first operand."""
        options: list[tuple[str, str]] = []
        operands: list[str] = []
        pending = list(reversed(words))
        while pending:
            word = pending.pop()
            if word.startswith("--") and word != "--":
                name, equals, value = word.partition("=")
                options.append((name, pending.pop() if name in valued and not equals and pending else value))
            elif _SHORT_OPTION.match(word):
                if word[:2] in valued:
                    options.append((word[:2], word[2:].removeprefix("=") or (pending.pop() if pending else "")))
                else:
                    options.append((word[:2], ""))
                    pending += [f"-{word[2:]}"] if word[2:] else []
            elif word == "--" or first_only:
                return cls(options, [*operands, *([] if word == "--" else [word]), *reversed(pending)])
            else:
                operands.append(word)
        return cls(options, operands)

    def all(self, *names: str) -> list[str]:
        return [value for name, value in self.options if name in names]

    def has(self, *names: str) -> bool:
        return bool(self.all(*names))

    def value(self, *names: str) -> str | None:
        return next(reversed(self.all(*names)), None)

    def only(self, *names: str) -> bool:
        return all(name in names for name, _ in self.options)


class NotUnderstood(Exception):
    """A known command, in a form whose effects are not modelled."""
