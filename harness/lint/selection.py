"""Which packages a `uv sync` installs."""

from dataclasses import dataclass, replace

from harness.lock.lockfile import Lock
from harness.lock.selection import Request, select

EVERY = "*"
_LINUX = {"os_name": "posix", "sys_platform": "linux", "platform_system": "Linux", "platform_machine": "x86_64"}
Pin = tuple[str, str | None, str]


@dataclass(frozen=True)
class Selection:
    base: bool = True  # the project's own dependencies
    extras: frozenset[str] = frozenset()
    groups: frozenset[str] = frozenset()
    no_extras: frozenset[str] = frozenset()
    no_groups: frozenset[str] = frozenset()
    no_packages: frozenset[str] = frozenset()
    members: frozenset[str] = frozenset()  # of a workspace, in place of its root

    def has_extra(self, name: str) -> bool:
        return bool({name, EVERY} & self.extras) and name not in self.no_extras

    def has_group(self, name: str) -> bool:
        return bool({name, EVERY} & self.groups) and name not in self.no_groups

    def packages(self, lock: Lock, python: str) -> set[Pin]:
        """What it installs on Linux."""
        if not self.members:
            return self._of_root(lock, python)
        named = (package for package in lock.members if {package.name, EVERY} & self.members)
        roots = [lock] * bool({lock.root and lock.root.name, EVERY} & self.members) + list(map(lock.rooted_at, named))
        return {pin for root in roots for pin in self._of_root(root, python)}

    def _of_root(self, lock: Lock, python: str) -> set[Pin]:
        if not self.base and lock.root:
            root = replace(lock.root, dependencies=())
            lock = replace(lock, root=root, packages=tuple(root if p is lock.root else p for p in lock.packages))
        environment = {**_LINUX, "python_version": python, "python_full_version": f"{python}.0"}
        request = Request(
            environment, set(filter(self.has_extra, lock.extras)), set(filter(self.has_group, lock.groups))
        )
        chosen = (package for package in select(lock, request).possible if package.name not in self.no_packages)
        return {(p.name, p.version, p.source.location) for p in chosen if p.source.kind != "workspace"}
