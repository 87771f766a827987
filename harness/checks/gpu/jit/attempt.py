"""One compiler, one architecture, one process: a compiler may crash on an architecture that it does not know."""

import random
from dataclasses import dataclass
from typing import Literal

from harness.checks.code import Runtime, cannot_start
from harness.checks.gpu.compute.exercise import RunKernel, Told, Vendor
from harness.checks.gpu.jit.present import Compiler
from harness.model.errors import HarnessError
from harness.targets.queries import Scratch

# What the most releases of every compiler know.
COMMON: dict[Vendor, str] = {"cuda": "sm_80", "rocm": "gfx90a"}
_WORDS = 1024


class Compiled(Told):
    stage: Literal["device", "load", "kernel", "launcher", "run"] | None = None
    arch: str | None = None
    size: int = 0  # of the code
    values: tuple[int, ...] | None = None


@dataclass(frozen=True)
class Compile(RunKernel):
    returns = Compiled
    compiler: str
    path: str
    arch: str | None
    launcher: bool


@dataclass(frozen=True)
class Attempt:
    compiler: Compiler
    vendor: Vendor
    told: Compiled
    expected: tuple[int, ...] = ()  # if it was to run

    @property
    def arch(self) -> str:
        return self.told.arch or "the GPU"

    @property
    def title(self) -> str:
        return " ".join(filter(None, [self.compiler.name, (self.told.version or "")[:40]]))

    @property
    def compiled(self) -> bool:
        return self.told.size > 0

    @property
    def ran(self) -> bool:
        return bool(self.expected) and self.told.values == self.expected

    @property
    def error(self) -> str:
        told, failure = self.told, self.told.failure
        if told.timed_out:
            return "it did not end in time"
        if told.out_of_memory:
            return "it ran out of memory"
        if failure:
            return failure.text or f"{failure.call} " + (f"gave error {failure.code}" if failure.code else "is missing")
        return told.exception or f"it ended with {told.ending}"


def attempt(
    runtime: Runtime, compiler: Compiler, vendor: Vendor, arch: str | None, launcher: bool, timeout: float
) -> Attempt:
    """With no `arch`, it compiles for the first GPU and runs the kernel there."""
    session, python = runtime.session, runtime.interpreter()
    try:
        path = compiler.library or session.ask(Scratch())
    except HarnessError as error:
        return Attempt(compiler, vendor, Compiled(arch=arch, exception=error.message, finished=True))
    words = () if arch else tuple(random.getrandbits(32) for _ in range(_WORDS))
    factor = random.randrange(3, 1 << 16)
    asked = Compile(
        "jit", python, runtime.env, vendor, words, factor, compiler.name, path, arch, launcher, timeout=timeout
    )
    told = Compiled.model_validate(session.ask(asked))
    if not (told.doing or told.timed_out or told.out_of_memory):
        raise cannot_start(session, python, told.start_error or told.log or told.ending)
    return Attempt(compiler, vendor, told, tuple(asked.expected(0)))
