"""What `modules: all` adds to `auto`: the main modules of every other package, and what their failures prove.

Nobody named these modules, and working images hold many that do not load: an add-on whose host is absent, a
module for another system, a client that wants its credentials.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from harness.checks.python.imports import auto
from harness.checks.python.installed import INSTALLERS, Installation
from harness.targets.answers import Distribution, ImportResult

Weight = Literal["error", "warning", "fact"]

_WITHHELD = {
    "a GPU": r"(?i)^(?!.*undefined symbol).*(\b(gpus?|nvml|nvidia-smi|active drivers)\b|nvmlerror|cuda_?error"
    r"|\b(cuda|nvidia|hip|rocm)\b.{0,60}\b(drivers?|devices?|not available|unavailable)\b|requires cuda)",
    "the network": r"^(gaierror|URLError|Connect\w*Error|MaxRetryError)|Network is unreachable|Connection refused",
    "a display": r"DISPLAY|[Dd]isplay (name|connection)",
    "a setting": r"^(KeyError: '[A-Z][A-Z0-9_]+'$|ImproperlyConfigured|UndefinedValueError|NoCredentials|NoRegion)"
    r"|validation errors? for \w*(Settings|Config)|(?i:environment variable|env var|api[ _]key|credentials)"
    r"|\b[A-Z][A-Z0-9]*_[A-Z0-9_]+\b.{0,40}(not set|must be set|is required|not configured)",
}


def withheld(result: ImportResult) -> str | None:
    """What the import asked for that a job is given, and this run is not."""
    said = [] if result.absent or result.missing_libraries else [error[:2000] for error in result.errors]
    return next((what for what, sign in _WITHHELD.items() if any(re.search(sign, error) for error in said)), None)


@dataclass(frozen=True)
class Others:
    installation: Installation
    native: auto.Choice

    @cached_property
    def owners(self) -> Mapping[str, Distribution]:
        """By module."""
        chosen = [found for found in self.installation.chosen if found.name not in INSTALLERS]
        modules = {module: found for found in chosen for module in auto.main_modules(found)}
        return {module: found for module, found in modules.items() if module not in self.native.modules}

    def weigh(self, result: ImportResult, found: Distribution, results: Sequence[ImportResult]) -> Weight:
        installation = self.installation
        if result.absent and f"{result.name}.".startswith(f"{result.absent}."):
            return "error"  # its own files are gone
        if result.outcome == "crash" or (result.absent and installation.is_required_by(found, result.absent)):
            return "error"
        is_one_of_several = any(each.outcome == "loaded" and each.name in found.modules for each in results)
        if withheld(result) or (is_one_of_several and found not in installation.own):
            return "fact"
        if result.absent and installation.is_optional_for(found, result.absent):
            return "fact"
        if result.outcome in ("exit", "hang"):
            return "warning"
        # Whatever needs it at once has failed as well. An import that it does not declare makes it an add-on.
        is_asked_for = installation.is_asked_for(found)
        if result.absent and (not is_asked_for or installation.may_be_an_extra(found)):
            return "fact"
        return "error" if is_asked_for else "warning"
