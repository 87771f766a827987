"""The verdict of `gpu-stack`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from harness.checks.base import Context, Outcome, judged
from harness.checks.gpu.stack import compilers, fleet, shadows, variables, versions, wheels
from harness.checks.gpu.stack.keys import GpuStackKeys
from harness.checks.gpu.stack.stack import Stack, gather
from harness.checks.gpu.stack.violation import Level, Violation
from harness.model.report import Accelerator, Status
from harness.model.units import count, listing


class GpuStackCheck(GpuStackKeys):
    def run(self, context: Context) -> Outcome:
        stack = gather(context, self.runtime(context), self.env, self.triton, self.limit)
        accelerator = self.accelerator or context.accelerator
        if accelerator == "none":
            accelerator = "cuda" if self.driver or self.nvidia_runtime else wheels.accelerator_of(stack.packages)
        findings = list(dict.fromkeys(self._findings(stack, accelerator)))
        ignored = [finding for finding in findings if {finding.rule, finding.subject} & set(self.ignore)]
        kept = [finding for finding in findings if finding not in ignored]
        if self.suspicious == "warning":  # a CPU framework beside a GPU one is nearly always meant
            kept = [finding for finding in kept if (finding.rule, finding.level) != ("wheels", Level.ADVICE)]
        unchecked = self._not_checked(stack, accelerator)
        facts = {**_facts(stack, accelerator, findings, ignored), "driver": self.driver, "not_checked": list(unchecked)}
        untold = None
        if accelerator == "cuda" and self.driver and (why := fleet.cannot_compare(stack.need)):
            untold = Outcome(
                Status.SKIPPED, f"{why[0]}, so driver {self.driver} was not compared", facts=facts, hint=why[1]
            )
        problems = [finding.finding(self._fails(finding)) for finding in kept]
        outcome = judged(problems, _summary(stack, accelerator, unchecked, ignored), facts=facts, unchecked=untold)
        return replace(untold, problems=problems) if untold and outcome.status is not Status.FAILED else outcome

    def _fails(self, finding: Violation) -> bool:
        return finding.level is Level.CERTAIN or (finding.level is Level.SUSPICIOUS and self.suspicious == "error")

    def _findings(self, stack: Stack, accelerator: Accelerator) -> Iterator[Violation]:
        if accelerator != "none":
            yield from wheels.overwritten(stack.packages, stack.overlaps)
            yield from wheels.mismatched(stack.packages, accelerator)
            yield from variables.hiding(stack.image_env or {}, accelerator)
            yield from compilers.judge(stack.trials)
        if accelerator == "rocm":
            return
        if stack.image_env is None:
            yield from shadows.without_an_image(stack.driver_libraries, stack.libcuda)
        else:
            yield from shadows.judge(stack.driver_libraries)
        if accelerator == "cuda":
            yield from self._of_cuda(stack)

    def _of_cuda(self, stack: Stack) -> Iterator[Violation]:
        yield from wheels.mixed_majors(stack.packages, stack.toolkit)
        if self.driver:
            yield from fleet.toolkit_fit(stack.need, self.driver, stack.compat)
        if (env := stack.image_env) is not None:
            yield from fleet.requirements(env, self.driver)
            yield from variables.capabilities(env, computes=wheels.accelerator_of(stack.packages) == "cuda")
            if self.nvidia_runtime:
                yield from variables.unset_devices(env)

    def _not_checked(self, stack: Stack, accelerator: Accelerator) -> dict[str, str]:
        """By rule, the words for what was left out."""
        left_out = {}
        if accelerator == "none":
            left_out["wheels"] = "the wheels (no `accelerator` is named)"
        if accelerator == "cuda" and not self.driver:
            left_out["driver-version"] = "the fleet's driver (no `driver` is named)"
        if accelerator == "rocm" and self.driver:
            left_out["driver-version"] = "`driver` (it is for CUDA)"
        if stack.image_env is None:
            left_out["variables"] = "an image's variables"
            left_out["driver-library"] = "baked-in drivers"
        return left_out


def _summary(stack: Stack, accelerator: Accelerator, unchecked: Mapping[str, str], ignored: Sequence[Violation]) -> str:
    fitting = [package for package in stack.packages if package.build == accelerator]
    title = wheels.TITLES.get(accelerator, "a GPU")
    parts = [f"{count(len(fitting), 'package')} for {title}" if fitting else f"no package known to be for {title}"]
    if accelerator == "cuda" and stack.need and stack.need.floor:
        parts.append(f"{stack.need} needs driver {stack.need.floor} or later")
    if ignored:
        parts.append(f"ignored: {listing(dict.fromkeys(finding.subject for finding in ignored))}")
    if unchecked:
        parts.append(f"not checked: {listing(unchecked.values())}")
    return "; ".join(parts)


def _facts(
    stack: Stack, accelerator: Accelerator, findings: Sequence[Violation], ignored: Sequence[Violation]
) -> dict[str, Any]:
    return {
        "python": stack.python,
        "accelerator": accelerator,
        "installed": dict(stack.installed),
        "builds": {package.name: package.build for package in stack.packages},
        "cuda": versions.show(stack.need.cuda) if stack.need else None,
        "min_driver": stack.need.floor if stack.need else None,
        "compilers": [trial.program for trial in stack.trials if trial.program],
        "findings": [
            {"rule": f.rule, "level": f.level.value, "subject": f.subject, "ignored": f in ignored} for f in findings
        ],
    }
