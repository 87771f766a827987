"""Chooses the modules for `modules: auto` and `modules: all`, and tells which distributions they really exercised."""

import re
import tomllib
from collections.abc import Sequence, Set
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from harness.checks.python.installed import INSTALLERS, plain
from harness.targets.answers import Distribution

_STRAYS = frozenset(
    {
        "test",
        "tests",
        "testing",
        "doc",
        "docs",
        "example",
        "examples",
        "benchmarks",
        "build",
        "scripts",
        "setup",
        "conftest",
        "__main__",
    }
)
_MOST_PER_DISTRIBUTION = 10
_MOST_IN_A_NAMESPACE = 3


@dataclass(frozen=True)
class Choice:
    modules: tuple[str, ...]
    optional: frozenset[str]  # known submodules, which this version may not have


@cache
def _known_submodules() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads(files(__package__).joinpath("native_modules.toml").read_text())


def choose(distributions: Sequence[Distribution], only_native: bool = False) -> Choice:
    """Where nothing is native, the pure packages stand in: an environment must show that something loads."""
    own = [found for found in distributions if found.name not in INSTALLERS]
    native = _choice([found for found in own if found.native])
    return native if native.modules or only_native else _choice(own)


def is_stray(module: str) -> bool:
    """What a wheel ships by accident, or for its makers alone."""
    return bool(_STRAYS & set(module.split("."))) or module.endswith("__mypyc")


def main_modules(distribution: Distribution) -> list[str]:
    """What its users import: the module of its own name, or else its public packages, or else its public modules."""
    public = [name for name in distribution.modules if not is_stray(name) and "._" not in f".{name}"]
    same_named = [name for name in public if plain(name) == plain(distribution.name)]
    candidates = same_named or [name for name in public if name in distribution.packages] or public
    tops = [name for name in candidates if "." not in name]
    return tops[:_MOST_PER_DISTRIBUTION] or candidates[:_MOST_IN_A_NAMESPACE]


def first_for(distribution: Distribution) -> list[str]:
    """What must be imported before it. An extension built against torch finds torch's libraries only then."""
    needs_torch = distribution.native and any(re.match(r"torch(?![\w.-])", line) for line in distribution.requires)
    return [*(["torch"] if needs_torch else []), *_known_submodules()["first"].get(distribution.name, [])]


def _choice(chosen: Sequence[Distribution]) -> Choice:
    modules: list[str] = []
    optional: set[str] = set()
    # Extensions built against torch find its libraries only once torch has loaded them.
    for distribution in sorted(chosen, key=lambda found: (found.name != "torch", found.name)):
        known = _known_submodules()["also"].get(distribution.name, [])
        own = _entry_points(distribution, has_known=bool(known))
        modules += [*_known_submodules()["first"].get(distribution.name, []), *own, *known]
        optional.update(set(known) - set(own))
    return Choice(tuple(dict.fromkeys(modules)), frozenset(optional))


def _entry_points(distribution: Distribution, has_known: bool) -> list[str]:
    def usable(names: Sequence[str]) -> list[str]:
        return [name for name in names if not is_stray(name)]

    modules = usable(distribution.modules)
    same_named = [name for name in modules if plain(name) == plain(distribution.name)]
    # Loose extensions in a namespace are many and optional; the known submodules speak for them.
    native = [name for name in usable(distribution.extension_modules) if "." not in name or not has_known]
    public = [name for name in modules if not name.rpartition(".")[2].startswith("_")]
    fallback = [] if has_known else usable(distribution.library_modules) or public[: 3 if distribution.native else 1]
    ordered = [*same_named, *sorted(native, key=lambda name: name.startswith("_"))] or fallback
    return list(dict.fromkeys(ordered))[:_MOST_PER_DISTRIBUTION]


def loaded_files(distributions: Sequence[Distribution], mapped: Set[str]) -> dict[str, list[str]]:
    """For each distribution with native code, its files that the process really mapped."""
    return {found.name: [path for path in found.native if path in mapped] for found in distributions if found.native}
