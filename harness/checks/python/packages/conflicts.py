"""Requirements that the environment does not meet. Working images have them, so each is tried before it fails."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.requirements import Requirement
from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from harness.checks.python.imports import diagnosis, shadowing
from harness.checks.python.installed import DEBIANS_OWN, INSTALLERS, Installation, resembles
from harness.checks.python.packages.trial import Broken, Trial
from harness.model.report import Finding
from harness.model.units import listing
from harness.targets.answers import Distribution

# Another build of the same code under a longer name, such as opencv-python-headless.
_BUILD = r"(-(contrib|headless|binary|simd|nightly|cpu|gpu|rocm|cuda\d*x?|cu\d+))+"


@dataclass(frozen=True)
class Unmet:
    requirement: Requirement
    installed: Distribution | None

    def __str__(self) -> str:
        has = f"{self.installed} is installed" if self.installed else "it is not installed"
        return f"{self.wanted}, but {has}"

    @property
    def wanted(self) -> str:
        return f"{self.requirement.name}{self.requirement.specifier}"

    def is_behind(self, broken: Broken) -> bool:
        result = broken.result
        if self.installed is None:
            return bool(result.absent and resembles(self.requirement.name, result.absent))
        names = [self.installed.name, *self.installed.modules]
        said = "\n".join([*result.errors, result.traceback]).replace("/", ".")
        return any(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", said, re.IGNORECASE) for name in names)


def fits(version: str, specifier: SpecifierSet) -> bool:
    try:
        return specifier.contains(Version(version), prereleases=True)
    except InvalidVersion:
        return not specifier


def findings(trial: Trial) -> Iterator[Finding]:
    for found in trial.installation.chosen:
        if found.site != DEBIANS_OWN and (unmet := list(_unmet(trial.installation, found))):
            yield _judged(trial, found, unmet)


def _unmet(installation: Installation, found: Distribution) -> Iterator[Unmet]:
    for requirement in installation.requirements(found):
        name = canonicalize_name(requirement.name)
        installed = installation.by_name.get(name)
        # Conda's solver has its own names and bounds, and has answered for what it installed.
        if found.installer == "conda" and (installed is None or installed.installer == "conda"):
            continue
        if installed and not fits(installed.version, requirement.specifier):
            yield Unmet(requirement, installed)
        elif not installed and not any(
            re.sub(_BUILD, "", other) == re.sub(_BUILD, "", name) for other in installation.by_name
        ):
            yield Unmet(requirement, None)


def _judged(trial: Trial, found: Distribution, unmet: list[Unmet]) -> Finding:
    """A main module that fails is put down to the conflict. A command must show the link: many need an extra."""
    broken = trial.broken(found) or trial.broken_plugins(found)
    broken = [each for each in broken if not each.result.missing_libraries or _lacks_wheel(unmet)]
    broken = [each for each in broken if not shadowing.shadowing(each.result)]
    linked = [(each, cause) for each in broken for cause in unmet if cause.is_behind(each)]
    likely = [(each, _likeliest(each, unmet)) for each in broken if not each.command]
    proof = next(((each, cause) for each, cause in (*linked, *likely) if cause), None)
    first = proof[1] if proof else unmet[0]
    expected = "; ".join(each.wanted for each in unmet)
    fix = f"install '{first.wanted}', or a release of {found.name} that fits; resolve them in one step, from one lock"
    summary = f"{found} requires {first}"
    if proof:
        trial.shown_by(proof[0].result.name)
        summary += f", and {proof[0].what} fails: {proof[0].error}"
        seen = diagnosis.traceback_of(proof[0].result)
    else:
        summary += f" (and {len(unmet) - 1} more)" if unmet[1:] else ""
        there = listing(str(each.installed or f"no {each.requirement.name}") for each in unmet)
        seen = f"{there}; nothing was seen to break"
    return Finding(
        code="packages.conflict",
        subject=found.name,
        severity="error" if proof else "warning",
        summary=summary,
        expected=expected,
        found=seen,
        fix=fix,
    )


def _likeliest(broken: Broken, unmet: list[Unmet]) -> Unmet | None:
    """A module that is absent points to a package that is, and any other error to a wrong version."""
    is_absent = bool(broken.result.absent or broken.result.missing_libraries)
    return next((each for each in unmet if (each.installed is None) == is_absent), None)


def _lacks_wheel(unmet: list[Unmet]) -> bool:
    return any(each.installed is None and each.requirement.name not in INSTALLERS for each in unmet)
