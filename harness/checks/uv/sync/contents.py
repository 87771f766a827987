"""Holds what is in the new venv against the lock, and against each wheel's RECORD."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Self

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from harness.checks.code import PRINT_MARKERS
from harness.checks.uv import project
from harness.checks.uv.sync.diagnosis import rewarm
from harness.checks.uv.sync.invocation import Invocation
from harness.checks.uv.sync.log import Packages
from harness.checks.uv.sync.measurement import DamagedFile, ReadAsUser, Verified
from harness.lock.errors import MAX_BYTES, Unreadable
from harness.lock.lockfile import Lock, Package, parse_lock
from harness.lock.selection import Request, Selection, default_groups, select
from harness.model.errors import HarnessError
from harness.model.report import Finding
from harness.model.units import count, last_lines, listing
from harness.targets.protocol import Session
from harness.targets.queries import Run, as_env

# Only newer releases of uv obey these, so what they would leave out may be there or not.
_NARROW_GROUPS = ("UV_NO_GROUP", "UV_NO_DEFAULT_GROUPS")
_NARROW_LOCAL = ("UV_NO_INSTALL_LOCAL", "UV_NO_INSTALL_WORKSPACE")


def read_lock(session: Session, folder: str) -> Lock:
    """Raises Unreadable."""
    return parse_lock(_read(session, folder, "uv.lock"))


def _read(session: Session, folder: str, name: str) -> bytes:
    return session.ask(ReadAsUser(project.path_in(folder, name), MAX_BYTES + 1)) or b""


@dataclass(frozen=True)
class Inputs:
    """All that decides what a sync must install. uv has no say in it."""

    lock: bytes
    pyproject: bytes
    markers: Mapping[str, str]
    env: Mapping[str, str | None]

    @classmethod
    def of(cls, session: Session, sync: Invocation) -> Self:
        lock, pyproject = (_read(session, sync.project, name) for name in ("uv.lock", "pyproject.toml"))
        return cls(lock, pyproject, _markers(session, sync), sync.environment(session))

    def select(
        self, extras: Sequence[str], groups: Sequence[str], defaults: bool, leave_out: Sequence[str], member: str | None
    ) -> Selection:
        try:
            lock = parse_lock(self.lock)
            if found := next((p for p in lock.members if p.name == canonicalize_name(member or "")), None):
                lock = lock.rooted_at(found)
            by_default = default_groups(self.pyproject, lock) - {"dev"} if defaults and not found else frozenset()
        except Unreadable as error:
            raise HarnessError(f"could not tell what the lock selects: {error}", "please report the lock") from None
        named = set(map(canonicalize_name, groups))
        doubtful = by_default if any(self.env.get(name) for name in _NARROW_GROUPS) else frozenset()
        wanted = frozenset(map(canonicalize_name, extras))
        selection = select(lock, Request(self.markers, wanted, named | (by_default - doubtful), doubtful))
        left_out: set[str] = set(map(canonicalize_name, leave_out))
        if any(self.env.get(name) for name in _NARROW_LOCAL):
            left_out.update(package.name for package in lock.outside())
        return Selection(tuple(p for p in selection.certain if p.name not in left_out), selection.possible)


def _markers(session: Session, sync: Invocation) -> dict[str, str]:
    ran = session.ask(Run((f"{sync.venv}/bin/python", "-I", "-S", "-B", "-c", PRINT_MARKERS), as_env(sync.variables)))
    if not ran.succeeded:
        ran.blame_the_runner("the venv's Python")
        message = f"could not tell what the lock selects: the new venv's Python ended with {ran.ending}"
        raise HarnessError(message, "check that `uv` names a real uv", last_lines(ran.stderr.text))
    return dict(line.partition("=")[::2] for line in ran.stdout.text.splitlines()[:20])


def against_lock(selection: Selection, installed: Packages, env: Mapping[str, str | None]) -> Iterator[Finding]:
    absent = [f"{p.name} {p.version or ''}".strip() for p in selection.certain if p.name not in installed]
    locked: dict[str, list[Package]] = {}
    for package in selection.possible:
        locked.setdefault(package.name, []).append(package)
    stray = [
        f"{name} {version}"
        for name, version in installed.items()
        if not any(is_version(package, version) for package in locked.get(name, ()))
    ]
    if absent or stray:
        parts = {"not installed": absent, "not selected": stray}
        found = "; ".join(f"{label}: {listing(names)}" for label, names in parts.items() if names)
        narrowing = [name for name in (*_NARROW_GROUPS, "UV_NO_DEV") if env.get(name)]
        suspect = f"unset {listing(narrowing)} in the image" if narrowing else "check that `uv` is not a wrapper"
        yield Finding(
            code="uv-sync.wrong-packages",
            subject=[*absent, *stray][0].partition(" ")[0],
            summary=f"uv installed {count(len(installed), 'package')} where the lock selects "
            f"{len(selection.certain)} ({found})",
            expected=f"the {count(len(selection.certain), 'package')} that the lock selects for this platform",
            found=found,
            fix=f"{suspect}: something changes what the sync selects",
        )


def is_version(package: Package, version: str) -> bool:
    """A build from source may name itself, and a wheel may add a local part such as +cu126."""
    if package.source.kind != "registry" or package.version is None:
        return True
    try:
        return Version(package.version) in (Version(version), Version(Version(version).public))
    except InvalidVersion:
        return True  # old tools mangled the version in the folder's name


def against_records(verified: Verified | None) -> Iterator[Finding]:
    for wheel in verified.damaged if verified else ():
        more = f" (and {wheel.count - 1} more)" if wheel.count > 1 else ""
        yield Finding(
            code="uv-sync.damaged-wheel",
            subject=wheel.name,
            summary=f"the cached wheel of {wheel.name} is damaged: {_described(wheel.sample[0])}{more}",
            expected="every file as the wheel's RECORD lists it",
            found="; ".join(map(_described, wheel.sample)),
            fix=f"{rewarm(wheel.name)}; if the wheel was published this way, list the path in `verify_exclude`",
        )


def _described(file: DamagedFile) -> str:
    how = {
        "missing": "is missing",
        "size": f"has {count(file.size or 0, 'byte')}, not {file.recorded}",
        "hash": "has another hash",
        "incomplete": "does not list the wheel's files",
    }
    return f"{file.path} {how[file.fault]}"
