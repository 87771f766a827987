"""The verdict of `gpu-arch`."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from packaging.utils import canonicalize_name

from harness.binaries.device_code.code import Form
from harness.binaries.device_code.compatibility import Support, support, vendor_of
from harness.checks.base import Context, Outcome, judged
from harness.checks.gpu.arch import runner, verdict
from harness.checks.gpu.arch.contents import Scanned, device_code, with_what_they_link
from harness.checks.gpu.arch.keys import GpuArchKeys
from harness.checks.native.environment import Library
from harness.checks.native.selection import Chosen, NativeCheck, survey
from harness.checks.python.installed import Installation
from harness.model.report import Accelerator, Finding, Status
from harness.model.units import listing


class GpuArchCheck(GpuArchKeys, NativeCheck):
    def is_vital(self, library: Library) -> bool:
        return library.is_extension or library.is_tagged

    def run(self, context: Context) -> Outcome:
        runtime = self.runtime(context)
        found = survey(runtime, self.limit)
        chosen = self.choose(found)
        if nothing := self.nothing_to_check(found, chosen):
            return nothing
        if not self.names_libraries:
            chosen = [c for c in with_what_they_link(found, chosen) if not self.excludes(c.library.shown, c.library)]
        wanted = tuple(dict.fromkeys(self.requires or runner.architectures(context, runtime.env)))
        held, unread = device_code(found, chosen, wanted, runtime.environment, in_full=self.names_libraries)
        is_blind = any(choice.is_required for choice in unread)
        if self.requires and not (held or is_blind or self.names_libraries):
            problem = verdict.no_code("the environment", wanted)
            return Outcome(Status.SKIPPED, f"nothing to check: {problem.summary}", hint=problem.fix)
        is_asked = bool(self.requires or self.names_libraries)
        remarks = [
            *self._unread({choice: why for choice, why in unread.items() if is_asked or choice.is_required}),
            *(self._without_code(held, wanted, context.accelerator) if not is_blind else ()),
            *(remark for name in wanted for remark in verdict.against(held, name, is_asked)),
            *(verdict.suspicious(held) if not wanted else ()),
        ]
        if not is_asked:  # nobody asked, so not knowing is no error
            remarks = [remark.as_warning() if remark.severity == "unknown" else remark for remark in remarks]
        if not is_asked and any(remark.code == "gpu-arch.missing" for remark in remarks):
            # Nothing shows that a package which another brought is called on this GPU. A `gpu` check runs what is.
            installation = Installation.of(runtime, self.limit)
            brought = {each.name for each in installation.every if not installation.is_asked_for(each)}
            remarks = [each for each in remarks if each.code != "gpu-arch.missing" or each.subject not in brought]
        facts = {"python": found.process.interpreter.executable, **_facts(held, wanted)}
        log = "".join(f"{each.shown}: {verdict.contents(each.code)}\n" for each in held)
        return judged(remarks, self._summary(held, wanted), facts=facts, log=log)

    def _unread(self, unread: Mapping[Chosen, str]) -> Iterator[Finding]:
        for choice, why in unread.items():
            is_broken = choice.library.binary.elf is None
            fix = "an `elf` check says how to fix it" if is_broken else "run a `gpu` check, or `exclude` it"
            problem = Finding(
                code="gpu-arch.unreadable",
                subject=choice.library.shown,
                summary=f"{choice.library.shown} {why}",
                expected="a library that can be read",
                fix=fix,
            )
            if not is_broken:
                problem = problem.model_copy(update={"code": "gpu-arch.not-checked", "severity": "unknown"})
            yield problem if choice.is_required else problem.as_warning()

    def _without_code(
        self, held: Sequence[Scanned], wanted: Sequence[str], accelerator: Accelerator
    ) -> Iterator[Finding]:
        """What was named, or else the environment, must hold code for the right vendor's GPUs."""
        scopes = {name: [each for each in held if _belongs(each, name)] for name in self.packages}
        if self.paths or not self.packages:
            scopes[listing(self.paths) or "the environment"] = [h for h in held if h.choice.by_path or not self.paths]
        vendors: set[Accelerator] = set(map(vendor_of, wanted))
        for scope, own in scopes.items():
            # That one wheel ships a build for every vendor says nothing of the others.
            core = [h for h in own if verdict.is_required(h) and not h.choice.family] or own
            if not own and self.names_libraries:
                yield verdict.no_code(scope, wanted)
            for vendor in sorted(vendors or {accelerator}) if own else ():
                if vendor != "none" and not any(vendor in each.code.vendors for each in core):
                    problem = verdict.other_vendor(scope, core, vendor, wanted)
                    if self.requires or self.names_libraries:
                        yield problem
                    elif any(map(verdict.is_required, core)):
                        yield problem.as_warning()

    def _summary(self, held: Sequence[Scanned], wanted: Sequence[str]) -> str:
        if not held:
            return "no library holds device code"
        vendors = {vendor_of(name) for name in wanted}
        checked = [h for h in held if verdict.is_judged(h) and vendors & h.code.vendors]
        unjudged = [h.choice.library.binary.name for h in held if not verdict.is_judged(h)]
        note = f"; not checked, since their kernels are packed in their own way: {listing(unjudged, 3)}"
        note = note if unjudged else ""
        if checked:
            whose = "" if self.requires else ", this runner's GPU,"
            native = [h for h in checked if any(support(h.code, name) is Support.NATIVE for name in wanted)]
            if lacking := dict.fromkeys(h.choice.library.owner for h in checked if h not in native):
                note = f"; none in some optional libraries of {listing(lacking, 3)}{note}"
            return f"native code for {listing(wanted)}{whose} in {_libraries(native)}{note}"
        common = [name for vendor in ("cuda", "rocm") for name in verdict.shared(held, vendor) or ()]
        seen = f"; those that are required all run on {listing(common, 16)}" if common else ""
        return f"device code in {_libraries(held)}{seen}; no architecture was required of it{note}"


def _libraries(held: Sequence[Scanned]) -> str:
    return held[0].shown if len(held) == 1 else f"{len(held)} libraries"


def _belongs(each: Scanned, package: str) -> bool:
    return canonicalize_name(each.choice.library.owner) == canonicalize_name(package)


def _facts(held: Sequence[Scanned], wanted: Sequence[str]) -> dict[str, Any]:
    def fact(each: Scanned) -> dict[str, Any]:
        code, is_judged = each.code, verdict.is_judged(each)
        return {
            "path": each.shown,
            "required": is_judged and verdict.is_required(each),
            "native": code.architectures(),
            "ptx": code.architectures(Form.PTX),
            "relocatable": code.architectures(relocatable=True),
            "relocatable_ptx": code.architectures(Form.PTX, relocatable=True),
            "complete": not (code.stopped_early or code.undecoded),
            "support": {name: support(code, name).value if is_judged else "unknown" for name in wanted},
        }

    return {"requires": list(wanted), "libraries": [fact(each) for each in held]}
