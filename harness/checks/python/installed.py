"""The distributions of an environment: their modules, who requires whom, and which are the image's own."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from harness.checks.code import Runtime
from harness.checks.gpu.stack.builds import has_a_framework
from harness.checks.native.files import NativeFiles
from harness.targets.answers import Distribution
from harness.targets.queries import Installed

# What an image has because it has Python, not because its makers chose it.
INSTALLERS = frozenset({"pip", "setuptools", "wheel", "uv", "packaging", "distribute"})
DEBIANS_OWN = "/usr/lib/python3/dist-packages"
_MOST_OWN_WHEELS = 3  # more than that from files is a folder of other people's wheels


def plain(name: str) -> str:
    """The same for a distribution and the module that is named after it."""
    return re.sub(r"[-_.]", "", name.lower())


def resembles(distribution: str, module: str) -> bool:
    """Nothing says which modules an absent distribution has, but the names mostly show it: PyYAML, yaml."""
    top, name = plain(module.partition(".")[0]), plain(distribution)
    return name in (top, plain(module)) or top in (
        re.sub(r"^(python|py)", "", name),
        re.sub(r"(python|py|binary)$", "", name),
    )


@dataclass(frozen=True)
class Installation:
    runtime: Runtime
    every: Sequence[Distribution]
    _requirements: dict[tuple[str, str], list[Requirement]] = field(default_factory=dict)

    @classmethod
    def of(cls, runtime: Runtime, timeout: float) -> "Installation":
        found = runtime.session.ask(Installed(runtime.layout().sites, timeout=timeout))
        files = NativeFiles(runtime.session, timeout)
        files.fetch(path for each in found for path in each.extension_files.values())
        return cls(runtime, [_without_plain_libraries(each, files) for each in found])

    @cached_property
    def chosen(self) -> Sequence[Distribution]:
        """The system's own packages must not vouch for those that the image's makers installed."""
        others = [found for found in self.every if found.site != DEBIANS_OWN]
        return others if any(found.name not in INSTALLERS for found in others) else self.every

    @cached_property
    def by_name(self) -> Mapping[str, Distribution]:
        return {found.name: found for found in self.every}

    def requirements(self, of: Distribution) -> list[Requirement]:
        """Those that hold for this interpreter, with no extra."""
        return self._holding_for(of, "")

    def is_optional_for(self, of: Distribution, module: str) -> bool:
        """Whether only one of its extras would bring the module."""
        names = (re.match(r"[\w.-]+", line) for line in of.requires if "extra" in line.partition(";")[2])
        return not self.is_required_by(of, module) and any(name and resembles(name[0], module) for name in names)

    def is_required_by(self, of: Distribution, module: str) -> bool:
        return any(resembles(each.name, module) for each in self.requirements(of))

    def is_asked_for(self, found: Distribution) -> bool:
        """It is there for its own sake, and not because another package brought it. A framework always is."""
        return found in self.own or found.name not in self._brought or has_a_framework([found.name])

    def may_be_an_extra(self, found: Distribution) -> bool:
        """Which extras the image's makers asked for is not recorded."""
        named = (re.match(r"[\w.-]+", line) for other in self.every if other is not found for line in other.requires)
        return found not in self.own and any(name and canonicalize_name(name[0]) == found.name for name in named)

    @cached_property
    def own(self) -> list[Distribution]:
        """Those that were installed from a path. Conda's all were, on the machine that built them."""
        origins = {found.name: _origin(found) for found in self.chosen if found.installer != "conda"}
        wheels = sum(origin == "wheel" for origin in origins.values())
        kinds = ("folder", "wheel") if wheels <= _MOST_OWN_WHEELS else ("folder",)
        return [found for found in self.chosen if origins.get(found.name) in kinds]

    @cached_property
    def _brought(self) -> set[str]:
        """By a requirement, or by an extra that a requirement names."""
        brought, asked = set[str](), [(found.name, "") for found in self.every]
        for name, extra in asked:
            for each in self._holding_for(self.by_name[name], extra):
                wanted = canonicalize_name(each.name)
                brought |= {wanted} - {name}
                asked += [(wanted, e) for e in each.extras if wanted in self.by_name and (wanted, e) not in asked]
        return brought

    def _holding_for(self, found: Distribution, extra: str) -> list[Requirement]:
        if (found.name, extra) not in self._requirements:
            markers = {**self._markers, "extra": extra}
            self._requirements[found.name, extra] = [
                each for line in found.requires if (each := _holding(line, markers))
            ]
        return self._requirements[found.name, extra]

    @cached_property
    def _markers(self) -> dict[str, str]:
        return self.runtime.markers()


def _holding(line: str, markers: dict[str, str]) -> Requirement | None:
    """Installers pass over what they cannot read, too."""
    with suppress(InvalidRequirement, ValueError, KeyError, RecursionError):
        requirement = Requirement(line)
        if requirement.marker is None or requirement.marker.evaluate(markers):
            return requirement
    return None


def _origin(found: Distribution) -> str | None:
    with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        record = json.loads(found.direct_url)
        if record["url"].startswith("file:"):
            # A wheel with native code that comes as a file is mostly a download: flash-attn, torch.
            return "folder" if "dir_info" in record else None if found.native else "wheel"
    return None


def _without_plain_libraries(found: Distribution, files: NativeFiles) -> Distribution:
    """A library with no PyInit_ function is no module, whatever its name."""
    binaries = {module: files.look(path) for module, path in found.extension_files.items()}
    others = {module for module, binary in binaries.items() if binary and binary.elf and not binary.elf.has_symbol}
    kept = {key: tuple(m for m in getattr(found, key) if m not in others) for key in ("modules", "extension_modules")}
    return found.model_copy(update=kept)
