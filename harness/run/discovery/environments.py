"""The Python environments that an image ships with something in them."""

import posixpath
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from packaging.markers import default_environment

from harness.checks.code import Runtime
from harness.checks.gpu.stack.builds import of_conda
from harness.checks.python.installed import DEBIANS_OWN, INSTALLERS
from harness.checks.uv.sync.contents import is_version
from harness.lock.lockfile import Lock, Package
from harness.lock.selection import Request, select
from harness.model.errors import ImageFault
from harness.targets.answers import FoundSite
from harness.targets.protocol import Session

_TOOL_FOLDERS = ("/uv/tools/", "/pipx/", "/.cache/pre-commit/")


@dataclass(frozen=True)
class Environment:
    python: str
    sites: tuple[FoundSite, ...]

    @property
    def prefix(self) -> str:
        return self.python.rpartition("/bin/")[0]

    @property
    def packages(self) -> dict[str, str]:
        return {name: v for site in self.sites for name, v in site.distributions.items() if name not in INSTALLERS}

    @property
    def conda_gpu_packages(self) -> frozenset[str]:
        """Conda installs CUDA and ROCm as packages of its own, which no site lists."""
        found = (package for site in self.sites for package in of_conda(site.conda))
        return frozenset(package.name for package in found if not package.says_nothing_alone)

    def is_a_tool(self, env: Mapping[str, str]) -> bool:
        """Whether a stray tool's environment works says little about the image."""
        is_on_path = posixpath.dirname(self.python) in env.get("PATH", "").split(":")
        return not is_on_path and any(folder in self.python for folder in _TOOL_FOLDERS)

    def is_venv_of(self, lock: Lock, env: Mapping[str, str]) -> bool:
        """A base image may ship some of the same packages, so only a place that uv syncs into counts."""
        synced = self.prefix == env.get("UV_PROJECT_ENVIRONMENT", "").rstrip("/") or bool(env.get("UV_SYSTEM_PYTHON"))
        return (synced or any(site.is_venv for site in self.sites)) and self.holds(lock)

    def holds(self, lock: Lock) -> bool:
        return self.holds_all_of(lock) or bool(self.members(lock))

    def members(self, lock: Lock) -> list[Package]:
        """Of a workspace, those that are installed here with all that they need."""
        installed = [member for member in lock.members if member.name in self.packages]
        return [member for member in installed if self.holds_all_of(lock.rooted_at(member), or_nothing=True)]

    def holds_all_of(self, lock: Lock, or_nothing: bool = False) -> bool:
        """All that the project needs, at the locked versions; where it needs nothing, all of one extra."""
        held = {name: version for site in self.sites for name, version in site.distributions.items()}
        version = next((site.python_version for site in self.sites if site.python_version), "3")
        markers = {name: str(value) for name, value in default_environment().items()}
        markers |= {"sys_platform": "linux", "python_version": version, "python_full_version": f"{version}.99"}
        local = set(lock.outside())
        base, *with_extras = (
            [package for package in select(lock, Request(markers, frozenset(extras))).certain if package not in local]
            for extras in ((), *([extra] for extra in lock.extras))
        )
        return (or_nothing and not base) or any(
            wanted and all(package.name in held and is_version(package, held[package.name]) for package in wanted)
            for wanted in ([base] if base else with_extras)
        )


@dataclass(frozen=True)
class Shipped:
    environments: tuple[Environment, ...]
    unseen: tuple[FoundSite, ...]  # packages that no interpreter finds, as the image's user


def shipped(session: Session, sites: Sequence[FoundSite], env: Mapping[str, str]) -> Shipped:
    """`env` is what a wrapper ENTRYPOINT sets."""
    by_python: defaultdict[str | None, list[FoundSite]] = defaultdict(list)
    default = Runtime(session, None, env).interpreter()
    for site in sites:
        if site.distributions.keys() - INSTALLERS and site.path != DEBIANS_OWN:
            # A folder outside any prefix, as from `pip install --target`, can only be on PYTHONPATH.
            by_python[site.python if site.python_version else default].append(site)
    environments, unseen = [], []
    for python, own in by_python.items():
        searched = _searched(session, python, env) if python else ()
        seen = tuple(site for site in own if searched is None or site.path in searched)
        unseen += [site for site in own if site not in seen and site.python_version]
        if python and seen:
            environments.append(Environment(python, seen))
    return Shipped(tuple(environments), tuple(unseen))


def _searched(session: Session, python: str, env: Mapping[str, str]) -> Sequence[str] | None:
    try:
        return Runtime(session, python, env).layout().real_sites
    except ImageFault:
        return None  # it does not start, which its imports check will say
