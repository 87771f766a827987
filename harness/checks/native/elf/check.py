"""The verdict of `elf`."""

from collections.abc import Iterator, Sequence
from typing import Any

from packaging.utils import canonicalize_name

from harness.checks.base import Context, Outcome, judged, warned
from harness.checks.native import resolution
from harness.checks.native.elf import instructions, wording
from harness.checks.native.elf.findings import Rules, WeighedFault, Weight, findings
from harness.checks.native.elf.keys import ElfKeys
from harness.checks.native.environment import Environment
from harness.checks.native.selection import Chosen, NativeCheck, survey
from harness.model.errors import HarnessError
from harness.model.report import Finding
from harness.model.units import count, listing

_MOST_FACTS = 500


class ElfCheck(ElfKeys, NativeCheck):
    def run(self, context: Context) -> Outcome:
        runtime = self.runtime(context)
        found = survey(runtime, self.limit)
        chosen = self.choose(found)
        if chosen and not found.process.glibc:
            return self._without_glibc()
        gaps = list(self._gaps(found, chosen))
        if not gaps and (nothing := self.nothing_to_check(found, chosen)):
            return nothing
        gaps += instructions.judge(found, chosen, self.cpu)
        has_driver = context.has_gpu and context.accelerator == "cuda"
        rules = Rules(
            self.allow_missing,
            lambda library: self.excludes(library.shown, library),
            has_driver,
            self.names_libraries,
            context.accelerator,
        )
        each = findings(found, list(resolution.roots(found, chosen)), rules)
        fatal = [finding for finding in each if finding.weight is Weight.FATAL]
        lesser = wording.warnings(found, [finding for finding in each if finding.warns(self.names_libraries)])
        problems = [*wording.causes(found, fatal), *(problem.as_warning() for problem in lesser), *gaps]
        rest: dict[str, Any] = {"facts": _facts(found, chosen, each), "log": wording.log(found, each)}
        if fatal:
            rest["rerun"] = runtime.reproduce(_trial(found, fatal[0]))
        return judged(problems, _summary(found, chosen, each), **rest)

    def _without_glibc(self) -> Outcome:
        message = "this Python does not run on glibc, and only glibc's loader is modelled"
        if self.names_libraries:
            raise HarnessError(f"could not tell: {message}", "use an `imports` check instead")
        return warned(
            Finding(
                code="elf.not-checked",
                subject="glibc",
                summary=f"not checked: {message}",
                fix="rely on an `imports` check",
            )
        )

    def _gaps(self, found: Environment, chosen: Sequence[Chosen]) -> Iterator[Finding]:
        """What never reaches the loader."""
        named = set(map(canonicalize_name, self.packages))
        gone: dict[str, list[str]] = {}
        for file, package in sorted(found.absent.items()):
            if (package.name in named or not self.names_libraries) and not self.excludes(file):
                gone.setdefault(package.name, []).append(file)
        for owner, absent in gone.items():
            yield Finding(
                code="elf.removed",
                subject=owner,
                severity="error" if named else "warning",
                summary=f"installed, but gone: {listing(absent, 3)}",
                expected="every library in RECORD",
                found=listing(absent),
                fix="warm the cache anew, or reinstall the package; if it was removed on purpose, `exclude` it",
            )
        # A published wheel may carry a stray file beside those that work, and its user can do nothing about it.
        working = {choice.library.owner for choice in chosen if choice.library.is_extension}
        for choice in (choice for choice in chosen if self.names_libraries or choice.library.owner not in working):
            if choice.library.for_another_python and not choice.library.is_extension:
                summary = f"{choice.library.shown} is built for another Python, so this one does not import it"
                yield Finding(
                    code="elf.other-python",
                    subject=choice.library.owner,
                    severity="error" if choice.is_required else "warning",
                    summary=summary,
                    expected=f"a name that ends in {listing(found.process.interpreter.suffixes)}",
                    found=summary,
                    fix="install the package with the interpreter that runs it",
                )
        if found.unreadable and not self.names_libraries:
            folders, user = listing(found.unreadable, 3), found.process.files.session.identity.name
            yield Finding(
                code="elf.not-checked",
                subject=found.unreadable[0],
                severity="warning",
                summary=f"not checked, since {user} cannot list it: {folders}",
                expected="readable folders",
                found="permission denied",
                fix="let the image's user read it: COPY --chown, or chmod a+rX",
            )


def _trial(found: Environment, finding: WeighedFault) -> list[str]:
    """A command in which the real loader meets the same fault."""
    binary = finding.choice.library.binary
    if binary.elf and binary.elf.is_program:
        return ["ldd", binary.path]
    return [found.process.interpreter.executable, "-c", f"import ctypes; ctypes.CDLL({binary.path!r})"]


def _names(each: Sequence[WeighedFault], weight: Weight) -> list[str]:
    return sorted({finding.fault.name for finding in each if finding.weight is weight})


def _summary(found: Environment, chosen: Sequence[Chosen], each: Sequence[WeighedFault]) -> str:
    if not chosen:
        return f"no package of {found.process.interpreter.executable} has native code"
    idle = {finding.choice for finding in each if finding.weight.stops_loading or finding.weight is Weight.UNPROVEN}
    resolved = len(chosen) - len(idle)
    parts = ["1 library resolves" if resolved == 1 else f"{resolved} libraries resolve"]
    if idle:
        owners = listing(sorted({choice.library.owner for choice in idle}), 3)
        parts.append(f"{count(len(idle), 'file')} of {owners}, opened only on demand, may not")
    for weight, words in (
        (Weight.PRELOADED, "taken as loaded first by a package"),
        (Weight.DRIVER, "not checked, since the host's driver brings it"),
        (Weight.ALLOWED, "allowed to be missing"),
    ):
        parts += [f"{words}: {listing(names, 3)}"] if (names := _names(each, weight)) else []
    return "; ".join(parts)


def _facts(found: Environment, chosen: Sequence[Chosen], each: Sequence[WeighedFault]) -> dict[str, Any]:
    told = sorted((f for f in each if f.weight.is_fault), key=lambda f: f.weight is not Weight.FATAL)
    return {
        "python": found.process.interpreter.executable,
        "glibc": ".".join(map(str, found.process.glibc)),
        "libraries": len(chosen),
        "faults": [
            {
                "library": finding.choice.library.shown,
                "kind": finding.fault.kind,
                "in": found.library(finding.fault.chain[0]).shown,
                "needs": finding.fault.name or None,
                "versions": list(finding.fault.versions),
                "weight": finding.weight.value,
            }
            for finding in told[:_MOST_FACTS]
        ],
        "preloaded": _names(each, Weight.PRELOADED),
        "driver_libraries": _names(each, Weight.DRIVER),
        "allowed_missing": _names(each, Weight.ALLOWED),
    }
