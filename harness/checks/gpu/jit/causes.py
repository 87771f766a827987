"""From an attempt that failed to its cause. What may be the probe's fault, or the runner's, is never the image's."""

import re
import tomllib
from collections.abc import Iterator
from functools import cache
from importlib.resources import files

from harness.checks.gpu.jit.attempt import Attempt
from harness.model.report import Finding
from harness.model.spec import Spec
from harness.model.units import last_lines, shortened

_TELLING = re.compile(r"(?i)\b(error|fatal|cannot|not found)\b")
_WANTS_THE_DRIVER = re.compile(r"libcuda\.so[.\d]*:? cannot|cannot find -l:?(lib)?cuda\b")


class Cause(Spec):
    code: str
    pattern: str
    says: str
    fix: str


@cache
def _causes() -> list[Cause]:
    return [Cause(**row) for row in tomllib.loads(files(__package__).joinpath("causes.toml").read_text())["causes"]]


def finding(attempt: Attempt, code: str, says: str, fix: str, found: str | None = None) -> Finding:
    name = attempt.compiler.name
    return Finding(
        code=code,
        subject=name,
        summary=f"{attempt.title} cannot compile: {says}",
        expected=f"a kernel that {attempt.compiler.library or name} compiles at run time",
        found=found or _lines(attempt),
        fix=fix,
    )


def untold(attempt: Attempt, what: str, fix: str) -> Finding:
    return Finding(
        code="jit.not-checked",
        subject=attempt.compiler.name,
        severity="unknown",
        summary=f"could not tell whether {attempt.title} {what}",
        found=_lines(attempt),
        fix=fix,
    )


def is_cut_short(attempt: Attempt) -> bool:
    return attempt.told.timed_out or attempt.told.out_of_memory or attempt.told.stage in (None, "device")


def known(attempt: Attempt) -> Finding | None:
    said = f"{attempt.error}\n{attempt.told.log}"
    for cause in _causes():
        if found := re.search(cause.pattern, said, re.MULTILINE):
            return finding(attempt, cause.code, cause.says.format(*found.groups()), cause.fix.format(*found.groups()))
    return None


def unsupported(attempt: Attempt, control: Attempt) -> Finding:
    says = f"it does not know {attempt.arch}, though it compiles for {control.arch}"
    return finding(attempt, "jit.unsupported-arch", says, f"ship a release of it that supports {attempt.arch}")


def unexplained(attempt: Attempt) -> Finding:
    """The C calls have been the same for years, and so is a compiler's exit code. Triton's own calls keep changing."""
    told, first = attempt.told, shortened(_lines(attempt).partition("\n")[0], 200)
    a_tool_failed = re.match(r"CalledProcessError|PTXASError|RuntimeError: Error building", told.exception or "")
    is_proof = told.failure or told.stage == "load" or a_tool_failed or not told.finished
    if is_cut_short(attempt) or not is_proof or _WANTS_THE_DRIVER.search(f"{attempt.error}\n{told.log}"):
        fix = "raise the check's `timeout`" if told.timed_out else "compile a kernel of your own in a `command` check"
        return untold(attempt, f"compiles: {first}", fix)
    return finding(attempt, "jit.broken", first, "read the check's log, and reinstall the compiler that it names")


def of_the_run(attempt: Attempt) -> Iterator[Finding]:
    """Only code that the driver refuses says something of the compiler. A `gpu` check judges the device."""
    told = attempt.told
    if told.stage == "run" and told.failure and told.failure.call.endswith("ModuleLoadData"):
        yield Finding(
            code="jit.refused",
            subject=attempt.compiler.name,
            summary=f"the driver refuses what {attempt.title} compiled for {attempt.arch}: {attempt.error}",
            expected="code that the runner's driver loads",
            found=attempt.error,
            fix="ship a compiler of a release that the fleet's driver supports, or upgrade the driver",
        )
    elif not attempt.ran and (attempt.compiled or told.stage == "device"):
        why = "the numbers were wrong" if told.values else shortened(attempt.error)
        yield untold(attempt, f"makes a kernel that runs: {why}", "a `gpu` check says what is wrong with the device")


def _lines(attempt: Attempt) -> str:
    """What the tools said, then the error that it ended in. The traceback between them is in the log."""
    printed = attempt.told.log.partition("Traceback (most recent")[0].partition("Fatal Python error")[0]
    own = attempt.error.splitlines()
    telling = [line for line in (*printed.splitlines(), *own[1:]) if _TELLING.search(line) and "ld.so: " not in line]
    return last_lines("\n".join(dict.fromkeys([*telling[:4], *own[:1]])))
