"""The keys of `jit`, and its verdict."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar

from pydantic import AfterValidator

from harness.binaries.device_code.compatibility import architecture, vendor_of
from harness.checks.base import Context, Outcome, Severity, judged
from harness.checks.code import CodeCheck, Runtime
from harness.checks.gpu.compute.exercise import Vendor
from harness.checks.gpu.jit import needs
from harness.checks.gpu.jit.present import Compiler, Name, Present, find
from harness.checks.gpu.jit.trial import Trial, unwritable_cache
from harness.checks.gpu.stack import ngc
from harness.model.report import Finding, Status, Step
from harness.model.spec import Many
from harness.model.units import listing

_TO_INSTALL: dict[Name, str] = {
    "triton": "lock triton",
    "nvrtc": "lock nvidia-cuda-nvrtc for this CUDA major, or install the toolkit's cuda-nvrtc",
    "hiprtc": "install ROCm's HIP runtime, and set ENV ROCM_PATH",
    "torch-extension": "lock a GPU build of torch",
}


class JitCheck(CodeCheck):
    default_timeout: ClassVar[float] = 600

    kind: str = "jit"
    compilers: Many[Name] = ()
    arch: Many[Annotated[str, AfterValidator(architecture)]] = ()
    suspicious: Severity = "error"

    def run(self, context: Context) -> Outcome:
        runtime, _ = ngc.as_the_image_starts(context, self.runtime(context), self.limit)
        present = find(runtime)
        trials = [
            Trial(runtime, compiler, vendor, self.limit)
            for compiler in present.compilers
            if (compiler.name in self.compilers if self.compilers else compiler.has_its_tools)
            for vendor in self._vendors(compiler, context)
        ]
        for trial in trials:
            wanted = [arch for arch in self.arch if vendor_of(arch) == trial.vendor]
            trial.run(wanted, on_the_gpu=context.has_gpu and context.accelerator == trial.vendor)
        findings = list(self._findings(runtime, present, trials))
        gaps = [] if self.suspicious == "error" else [each for each in findings if each.code == "jit.not-checked"]
        if not any(trial.compiled_for for trial in trials) or context.has_gpu:
            gaps = []  # they are all that there is to say, or may be about a kernel that went wrong
        problems = [each for each in findings if each not in gaps]
        rest = _record(runtime, trials)
        untried = self._untried(trials)
        skipped = Outcome(Status.SKIPPED, untried, hint="name its environment with `python` or `venv_from`", **rest)
        outcome = judged(problems, _summary(trials, gaps), unchecked=skipped if untried else None, **rest)
        is_decided = outcome.status in (Status.FAILED, Status.ERROR)
        return replace(skipped, problems=problems) if untried and not is_decided else outcome

    def _vendors(self, compiler: Compiler, context: Context) -> list[Vendor]:
        meant: list[Vendor] = [*map(vendor_of, self.arch)]
        if not meant and context.accelerator != "none":
            meant = [context.accelerator]
        own: Vendor = "rocm" if compiler.built_for == "rocm" else "cuda"
        fitting = [vendor for vendor in dict.fromkeys(meant) if compiler.library is None or vendor == own]
        return fitting or ([own] if self.compilers or not meant else [])

    def _untried(self, trials: Sequence[Trial]) -> str:
        if arch := [name for name in self.arch if all(trial.vendor != vendor_of(name) for trial in trials)]:
            return f"nothing to check: there is no run-time compiler for {listing(arch)}"
        return "" if trials or self.compilers else "nothing to check: there is no run-time compiler"

    def _findings(self, runtime: Runtime, present: Present, trials: Sequence[Trial]) -> Iterator[Finding]:
        for name in self.compilers or dict.fromkeys(trial.compiler.name for trial in trials):
            own = [trial for trial in trials if trial.compiler.name == name]
            found = list({each.summary: each for trial in own for each in trial.findings}.values())
            if not own:
                found.append(_absent(name, runtime))
            elif name == "triton":
                found += unwritable_cache(runtime)
            is_seen = bool(found) and not any(each.severity == "unknown" for each in found)
            is_lost = is_seen and not any(trial.compiled_for for trial in own)
            yield from found if self.suspicious == "error" else self._graded(runtime, present, name, found, is_lost)

    def _graded(
        self, runtime: Runtime, present: Present, name: Name, found: Sequence[Finding], is_lost: bool
    ) -> Iterator[Finding]:
        user = needs.needed_by(runtime, present, name, self.limit) if is_lost else None
        for each in found:
            lacks_cc = (name, each.code) == ("triton", "jit.no-compiler")
            if lacks_cc and (idle := needs.idle_compiler(runtime, present)):
                yield each.as_warning().model_copy(update={"fix": f"the image has {idle}: name it with ENV CC"})
                user = None
            elif user and each.code in needs.FATAL[name]:
                yield each.model_copy(update={"summary": f"{user} compiles at run time, and {each.summary}"})
            else:
                yield each.as_warning()


def _absent(name: Name, runtime: Runtime) -> Finding:
    return Finding(
        code="jit.absent",
        subject=name,
        summary=f"there is no {name} for {runtime.interpreter()}",
        expected=name,
        found="none in the environment, on LD_LIBRARY_PATH or in a toolkit" if "rtc" in name else "no such package",
        fix=_TO_INSTALL[name],
    )


def _summary(trials: Sequence[Trial], gaps: Sequence[Finding]) -> str:
    parts = []
    for trial in (trial for trial in trials if trial.compiled_for):
        what = "a kernel and its launcher" if trial.compiler.name == "triton" else "a kernel"
        ran = ", and it gave the right numbers on a GPU" if any(each.ran for each in trial.attempts) else ""
        parts.append(f"{trial.attempts[-1].title} compiled {what} for {listing(trial.compiled_for)}{ran}")
    return "; ".join([*parts, *(gap.summary for gap in gaps)])


def _record(runtime: Runtime, trials: Sequence[Trial]) -> dict[str, Any]:
    attempts = [each for trial in trials for each in trial.attempts]
    facts = [
        {
            "name": trial.compiler.name,
            "version": trial.attempts[-1].told.version,
            "library": trial.compiler.library,
            "compiled_for": trial.compiled_for,
            "ran": any(each.ran for each in trial.attempts),
        }
        for trial in trials
    ]
    return {
        "facts": {"python": runtime.interpreter(), "compilers": facts},
        "steps": [Step(name=f"{each.title} {each.arch}", seconds=round(each.told.seconds, 4)) for each in attempts],
        "log": "".join(f"--- {a.title} {a.arch}: {a.error}\n{a.told.log}\n" for a in attempts if not a.compiled),
    }
