"""The state of one stage while its instructions are followed."""

from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from harness.lint.accounts import ROOT, Accounts
from harness.lint.bases import is_stock
from harness.lint.files import Doubt, Files, Node, Warming, and_above, anything
from harness.lint.finding import LineFinding
from harness.lint.selection import Selection

CACHE_TAG = "CACHEDIR.TAG"  # uv leaves one in each cache
# What nearly every base has. They are taken to be empty, but a COPY --chown does not create them.
_BASE_FOLDERS = (
    "/etc", "/home", "/media", "/mnt", "/opt", "/root", "/run", "/srv", "/tmp", "/usr", "/usr/local", "/usr/local/bin",
    "/usr/local/etc", "/usr/local/include", "/usr/local/lib", "/usr/local/sbin", "/usr/local/share", "/usr/local/src",
    "/usr/share", "/usr/src", "/var", "/var/cache", "/var/lib", "/var/log", "/var/tmp",
)  # fmt: skip
# What is the base's own business: to call these empty would reject every scenario that looks for a system file.
_BASE_CONTENTS = (
    "/bin", "/sbin", "/lib", "/lib64", "/usr/bin", "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/include", "/dev",
    "/proc", "/sys", "/etc/passwd", "/etc/group", "/etc/os-release", "/etc/ssl", "/etc/ld.so.conf.d",
    "/usr/local/cuda", "/opt/rocm", "/opt/conda",
)  # fmt: skip
BASE_NAMES = sorted({name for path in (*_BASE_FOLDERS, *_BASE_CONTENTS) for name in path[1:].split("/")})
_WATCHED = 4  # of the first warmings, and of the last
LockUse = Literal["locked", "frozen", "relocks"]


class Synced(NamedTuple):
    """A sync of a project whose two files lint can read."""

    line: int
    folder: str
    pyproject: Node
    lock: Node
    how: LockUse
    selection: Selection | None
    files: Files


@dataclass
class Stage:
    line: int
    base: str  # the external image at the bottom of it, or scratch
    files: Files
    accounts: Accounts
    env: dict[str, str] = field(default_factory=dict)
    args: dict[str, str | None] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)  # both, as an instruction sees them
    labels: dict[str, str] = field(default_factory=dict)
    user: str = ""
    workdir: str = "/"
    entrypoint: tuple[str, ...] = ()
    cmd: tuple[str, ...] = ()
    shell: tuple[str, ...] = ("/bin/sh", "-c")
    set_at: dict[str, int] = field(default_factory=dict)  # by `USER`, `ENV name` and the like
    findings: list[LineFinding] = field(default_factory=list)
    warmings: list[Warming] = field(default_factory=list)  # the first sync, and the first that is none
    watched: list[Warming] = field(default_factory=list)
    lost: dict[Warming, tuple[int, str]] = field(default_factory=dict)  # the line, and what became of it
    borrowed: dict[str, int] = field(default_factory=dict)  # COPY --from sources that only a base can have supplied
    created: dict[str, int] = field(default_factory=dict)  # users that the base cannot have had
    knows_its_users: bool = True  # no script has run that may have added one
    syncs: dict[object, Synced] = field(default_factory=dict)  # the first of each sort
    has_own_project: bool = False  # it has synced one that the Dockerfile brought
    # By path, and numbered in order: what may have made files there that are not listed, or None for a removal.
    unlisted: dict[str, tuple[int, Doubt | None]] = field(default_factory=dict)
    _changes: int = 0

    @classmethod
    def on(cls, base: str, line: int) -> "Stage":
        files = Files(Node("directory", 0, ROOT, ROOT, 0o755))
        if base != "scratch":
            doubt = Doubt(0, f"it would come from the base image, {base}", "base")
            for path in _BASE_FOLDERS:
                files = files.put(
                    path, Node("directory", 0, ROOT, ROOT, 0o700 if path == "/root" else None, doubt=doubt)
                )
            for path in _BASE_CONTENTS:
                files = files.put(path, replace(anything(doubt), kind=None if "/etc/" in path else "directory"))
        return cls(line, base, files, Accounts((base,)))

    def continued(self, line: int) -> "Stage":
        """For a stage that is built FROM this one."""
        own = {name: copy(value) for name, value in vars(self).items()}
        return Stage(**{**own, "line": line, "findings": []})

    def declare(self, args: Mapping[str, str | None], env: Mapping[str, str]) -> None:
        self.args.update(args)
        self.env.update(env)
        for name in (*args, *env):
            if (value := self.env.get(name, self.args.get(name))) is not None:
                self.variables[name] = value

    @property
    def is_finished(self) -> bool:
        """Whether its base is taken for a finished image, which may hold the project, its cache and all else."""
        return not self.has_own_project and not is_stock(self.base)

    def note_unlisted(self, path: str, doubt: Doubt | None) -> None:
        """Unlike a doubt in `files`, it only keeps what is not listed from being called missing."""
        self._changes += 1
        self.unlisted[path] = (self._changes, doubt)

    def maker_of(self, path: str) -> Doubt | None:
        """What may have made a path that is not listed. No package brings a project's files."""
        is_project = path.endswith(("/pyproject.toml", "/uv.lock"))
        doubts = (doubt for _, doubt in self._notes(path))
        return next((d for d in doubts if not (d and is_project and d.source == "installer")), None)

    def has_removed(self, path: str) -> bool:
        return any(doubt is None for _, doubt in self._notes(path)[:1])

    def _notes(self, path: str) -> list[tuple[int, Doubt | None]]:
        """On the path and the folders above it, the latest first."""
        notes = filter(None, map(self.unlisted.get, and_above(self.files.real(path, follow=False))))
        return sorted(notes, key=lambda note: -note[0])

    def note_warming(self, warming: Warming) -> None:
        if all(known.is_a_sync != warming.is_a_sync for known in self.warmings):
            self.warmings.append(warming)
        if warming.is_a_sync:
            self.watched.append(warming)
            del self.watched[_WATCHED:-_WATCHED]

    def note_losses(self, line: int, how: str) -> None:
        """Remembers where a warm cache went, for the message that it was not shipped."""
        for warming in self.watched:
            if warming not in self.lost and not _is_warm(self.files.get(warming.cache), warming):
                self.lost[warming] = (line, how)


def _is_warm(folder: Node | None, warming: Warming) -> bool:
    tag = folder and folder.children.get(CACHE_TAG)
    # From both ends, where those that are watched lie.
    return tag is not None and any(warming in pair for pair in zip(tag.warmed, reversed(tag.warmed), strict=True))
