"""Decides, for each fault of the loader, whether it fails the check, warns, or is no fault here."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from harness.binaries.loader import Fault
from harness.checks.gpu.stack.builds import is_a_gpu_build
from harness.checks.native import libraries
from harness.checks.native.environment import Environment, Library
from harness.checks.native.explanation import elsewhere
from harness.checks.native.preloading import Preloaded, Preloading
from harness.checks.native.resolution import Resolved
from harness.checks.native.selection import Chosen
from harness.model.report import Accelerator

_GPU_PROVIDER = re.compile(r"(?i)(?<![a-z])(lib)?(cuda|gpu|rocm|hip)(?![a-z])")


class Weight(StrEnum):
    FATAL = "fatal"
    OPTIONAL = "optional"  # it will not load, but its package does without it
    ALTERNATIVE = "alternative"  # it will not load, but another build of it does
    UNUSABLE = "unusable"  # it is opened on demand, but none of its package's native code loads
    UNPROVEN = "unproven"  # it loads only if its package opens another library first
    LATENT = "latent"  # it loads under this glibc, and not under a newer one
    PRELOADED = "preloaded"
    DRIVER = "driver"
    ALLOWED = "allowed"

    @property
    def stops_loading(self) -> bool:
        return self in (Weight.FATAL, Weight.OPTIONAL, Weight.ALTERNATIVE, Weight.UNUSABLE)

    @property
    def is_fault(self) -> bool:
        return self not in (Weight.PRELOADED, Weight.DRIVER, Weight.ALLOWED)


@dataclass(frozen=True)
class WeighedFault:
    choice: Chosen
    fault: Fault
    weight: Weight

    def warns(self, is_named: bool) -> bool:
        """What a package opens on demand is only a fact, unless the scenario names it or the file is damaged."""
        if self.weight is Weight.FATAL or not self.weight.is_fault:
            return False
        if self.weight in (Weight.UNPROVEN, Weight.LATENT):
            return is_named or self.choice.is_required or self.weight is Weight.LATENT
        return is_named or self.weight is Weight.UNUSABLE or self.fault.kind == "damaged"


@dataclass(frozen=True)
class Rules:
    allow_missing: Sequence[str]
    excludes: Callable[[Library], bool]
    has_driver: bool
    is_named: bool = False
    accelerator: Accelerator = "none"


def findings(found: Environment, roots: Sequence[tuple[Chosen, Resolved]], rules: Rules) -> list[WeighedFault]:
    names = (fault.name for _, root in roots for fault in (*root.loans, *root.loaded.faults))
    judge = _Judge(found, Preloading(found, filter(None, names)), rules)
    each = [finding for choice, root in roots for finding in judge.findings(choice, root)]
    broken = {finding.choice for finding in each if finding.weight.stops_loading}
    served = {
        found.library(file).family for choice, root in roots if choice not in broken for file in root.loaded.files
    }
    served.discard(None)
    each = [
        replace(finding, weight=Weight.ALTERNATIVE)
        if finding.weight.stops_loading and finding.choice.family in served
        else finding
        for finding in each
    ]
    return list(_with_lost_packages(found, roots, each, rules.accelerator))


def _with_lost_packages(
    found: Environment, roots: Sequence[tuple[Chosen, Resolved]], each: Sequence[WeighedFault], accelerator: Accelerator
) -> Iterator[WeighedFault]:
    """A file that is opened on demand matters where it is what its package is for, and a library of it is nowhere."""
    broken = {finding.choice for finding in each if finding.weight.stops_loading}
    with_code = {choice.library.owner for choice, _ in roots if choice not in broken}
    on_the_gpu = {
        choice.library.owner
        for choice, root in roots
        if choice not in broken and any(libraries.gpu_runtime_of(binary.name) for binary in root.loaded.files)
    }
    stems = {library.binary.name.partition(".")[0] for library in found.libraries}
    for finding in each:
        library, fault = finding.choice.library, finding.fault
        is_gone = finding.weight is Weight.OPTIONAL and fault.kind == "missing" and not fault.other
        if not is_gone or libraries.is_optional(library.shown) or libraries.may_lack(library.shown, fault.name):
            yield finding
        elif libraries.gpu_runtime_of(fault.name) and is_a_gpu_build(library.owner):
            yield _unless_elsewhere(found, finding, Weight.FATAL)
        elif libraries.gpu_runtime_of(fault.name):
            # A file for the other vendor, or for another CUDA major than the image's, was never meant to load.
            is_meant = libraries.gpu_runtime_of(fault.name) == accelerator and fault.name.partition(".")[0] not in stems
            is_lost = is_meant and not finding.choice.family and library.owner not in on_the_gpu
            weight = Weight.FATAL if _GPU_PROVIDER.search(library.binary.name) else Weight.UNUSABLE
            yield _unless_elsewhere(found, finding, weight) if is_lost else finding
        elif not finding.choice.family and (library.is_tagged or library.owner not in with_code):
            yield _unless_elsewhere(found, finding, Weight.UNUSABLE)
        else:
            yield finding


def _unless_elsewhere(found: Environment, finding: WeighedFault, weight: Weight) -> WeighedFault:
    """One that is in the image, off the loader's path, may be on a job's."""
    other = elsewhere(found, finding.fault.name)
    if other and weight is Weight.FATAL:
        weight = Weight.UNUSABLE
    return replace(finding, fault=replace(finding.fault, other=other), weight=weight)


@dataclass(frozen=True)
class _Judge:
    found: Environment
    preloading: Preloading
    rules: Rules

    def findings(self, choice: Chosen, root: Resolved) -> Iterator[WeighedFault]:
        for fault in (*root.loans, *root.loaded.faults):
            if self.rules.excludes(self.found.library(fault.chain[0])):
                continue
            weight = self._excuse(root, fault) or self._weight(choice, fault)
            if weight is Weight.FATAL and fault.kind == "missing" and not fault.other and not choice.family:
                fault = replace(fault, other=elsewhere(self.found, fault.name))
                weight = Weight.UNPROVEN if fault.other and self.preloading.is_named(root, fault.name) else weight
            yield WeighedFault(choice, fault, weight)

    def _excuse(self, root: Resolved, fault: Fault) -> Weight | None:
        if fault.kind == "stack" and not self.found.process.refuses_executable_stack:
            return Weight.LATENT
        if fault.kind == "missing" and libraries.fits(fault.name, self.rules.allow_missing):
            return Weight.ALLOWED
        if libraries.is_host_driver(fault.name):
            is_due = self.rules.is_named or libraries.is_compute_driver(fault.name)
            return None if self.rules.has_driver and is_due else Weight.DRIVER
        # Loaded first, a library also takes the place of an older one on the search path.
        serving = [
            provider
            for provider in self.found.providers(fault.name, root.library)
            if provider.binary.elf and provider.binary.elf.versions_defined.issuperset(fault.versions)
            if fault.name not in self.found.process.loader.resident.names
        ]
        best = max((self.preloading.weigh(root, fault.name, p) for p in serving), default=Preloaded.NO)
        return {Preloaded.YES: Weight.PRELOADED, Preloaded.PERHAPS: Weight.UNPROVEN}.get(best)

    def _weight(self, choice: Chosen, fault: Fault) -> Weight:
        may_lack = fault.kind == "missing" and libraries.may_lack(choice.library.shown, fault.name)
        return Weight.FATAL if choice.by_path or (choice.is_required and not may_lack) else Weight.OPTIONAL
