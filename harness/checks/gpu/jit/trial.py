"""All that is done with one compiler: each architecture, then the cause of what failed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from harness.checks.code import Runtime
from harness.checks.deployment import caches
from harness.checks.gpu.compute.exercise import Vendor
from harness.checks.gpu.jit import causes
from harness.checks.gpu.jit.attempt import COMMON, Attempt, attempt
from harness.checks.gpu.jit.present import Compiler
from harness.checks.gpu.stack import compilers
from harness.model.report import Finding


@dataclass
class Trial:
    runtime: Runtime
    compiler: Compiler
    vendor: Vendor
    timeout: float
    attempts: list[Attempt] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    @property
    def compiled_for(self) -> list[str]:
        return list(dict.fromkeys(each.arch for each in self.attempts if each.compiled))

    def run(self, wanted: Sequence[str], on_the_gpu: bool) -> None:
        if on_the_gpu:
            self._try(None)
        for arch in wanted:
            if all(each.arch != arch for each in self.attempts):
                self._try(arch)
        if all(each.told.stage == "device" for each in self.attempts):
            self._try(COMMON[self.vendor], is_wanted=False)

    def _attempt(self, arch: str | None) -> Attempt:
        launcher = not self.compiled_for  # it is the same for every architecture
        self.attempts.append(attempt(self.runtime, self.compiler, self.vendor, arch, launcher, self.timeout))
        return self.attempts[-1]

    def _try(self, arch: str | None, is_wanted: bool = True) -> None:
        made = self._attempt(arch)
        if not made.compiled and made.told.stage != "device":
            self.findings += self._causes(made, is_wanted)
        if arch is None:
            self.findings += causes.of_the_run(made)

    def _causes(self, failed: Attempt, is_wanted: bool) -> Iterator[Finding]:
        if causes.is_cut_short(failed):
            yield causes.unexplained(failed)
            return
        known, common = causes.known(failed), COMMON[self.vendor]
        if not known and failed.told.stage == "kernel" and failed.arch != common:
            # Compilers refuse an architecture in many ways, a crash among them. That another works is the proof.
            control = next((each for each in self.attempts if each.compiled or each.arch == common), None)
            if (control := control or self._attempt(common)).compiled:
                yield causes.unsupported(failed, control)
                return
            failed, known = control, causes.known(control)
        if not is_wanted and "invalid value for --gpu-architecture" in failed.error:
            yield causes.untold(failed, f"compiles: it does not know {common}", "name the fleet's GPUs with `arch`")
            return
        cause = known or causes.unexplained(failed)
        lacks = list(self._lacks(failed)) if cause.code in ("jit.no-compiler", "jit.not-checked") else []
        yield from lacks
        if not (lacks and (known or failed.error.startswith(("FileNotFoundError", "PermissionError")))):
            yield cause

    def _lacks(self, failed: Attempt) -> Iterator[Finding]:
        """Triton stops at the first thing that it lacks, and a release that the probe cannot drive needs them too."""
        if self.compiler.name != "triton":
            return
        (tried,) = compilers.try_out(self.runtime, {"triton": ""}, self.timeout)
        for says, expected, found, fix in compilers.lacks(tried) if not tried.failure else ():
            code = "jit.no-headers" if expected == tried.lacks_header else "jit.no-compiler"
            yield causes.finding(failed, code, says, fix, f"{expected}: {found}")


def unwritable_cache(runtime: Runtime) -> Iterator[Finding]:
    """The attempts use a cache of their own, which is empty and goes with them."""
    for cache in caches.unwritable(runtime.session, ["triton"], runtime.environment):
        yield cache.problem(runtime.session.identity.name).model_copy(update={"code": "jit.unwritable-cache"})
