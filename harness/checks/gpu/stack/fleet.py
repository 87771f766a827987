"""Judges whether the fleet's oldest driver can run the image's CUDA, and would be let start it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness.checks.gpu.stack import requirement, versions
from harness.checks.gpu.stack.builds import Package
from harness.checks.gpu.stack.tables import tables
from harness.checks.gpu.stack.toolkit import Compat
from harness.checks.gpu.stack.versions import Version
from harness.checks.gpu.stack.violation import Level, Violation
from harness.model.units import listing, shortened


@dataclass(frozen=True)
class Need:
    """The newest CUDA in the image, and what brings it."""

    cuda: Version
    source: str

    def __str__(self) -> str:
        return f"CUDA {versions.show(self.cuda)} ({self.source})"

    @property
    def floor(self) -> str | None:
        return tables().floors.get(self.cuda[0])


def need_of(packages: Sequence[Package], toolkit: Version) -> Need | None:
    ordered = sorted(packages, key=lambda package: not package.framework)
    needs = [*(Need(package.cuda, str(package)) for package in ordered), Need(toolkit, "the image's toolkit")]
    return max((need for need in needs if need.cuda), key=lambda need: need.cuda, default=None)


def cannot_compare(need: Need | None) -> tuple[str, str] | None:
    """Why a stated driver cannot be judged, and what to do."""
    if need is None:
        return (
            "nothing tells which CUDA the image uses",
            "name its environment with `python` or `venv_from`, or drop `driver`",
        )
    if need.cuda[0] > max(tables().floors) and versions.show(need.cuda) not in tables().paired:
        return f"it is not known which driver {need} needs", "upgrade harness"
    return None


def toolkit_fit(need: Need | None, driver: str, compat: Compat | None) -> Iterator[Violation]:
    def finding(level: Level, summary: str, expected: str, found: str, fix: str) -> Violation:
        return Violation("driver-version", level, "toolkit", summary, expected, found, fix)

    if need is None:
        return
    host, floors = versions.parse(driver), tables().floors
    # A major that is newer than the table needs at least what the newest known one does.
    floor = need.floor or (floors[max(floors)] if need.cuda[0] > max(floors) else "0")
    paired = tables().paired.get(versions.show(need.cuda))
    has = f"driver {driver}, which goes up to CUDA {versions.show(versions.newest_cuda(host))}"
    fix = f"build for CUDA {versions.show(versions.newest_cuda(host))}, or upgrade the fleet's driver"
    if not versions.is_older(host, floor):
        if paired and versions.is_older(host, paired):
            summary = f"{need} runs on driver {driver} with limits: no PTX compilation, and no newer driver calls"
            yield finding(Level.ADVICE, summary, f"driver {paired} or later, for every feature", has, fix)
    elif compat and compat.serves(host, floor):
        summary = f"{need} runs on driver {driver} only by forward compatibility, so only on data-centre GPUs"
        yield finding(Level.ADVICE, summary, f"driver {floor} or later", f"{has}; {compat.path}", fix)
    else:
        no_help = f"; {compat.path} does not bridge the gap" if compat else ""
        summary = f"{need} needs driver {floor} or later, but the fleet has {driver}"
        yield finding(Level.CERTAIN, summary, f"driver {floor} or later", has + no_help, fix)


def requirements(env: Mapping[str, str], driver: str | None) -> Iterator[Violation]:
    for name, text in requirement.stated(env).items():
        if found := _unmet(name, text, driver):
            yield found


def _unmet(name: str, text: str, driver: str | None) -> Violation | None:
    def finding(level: Level, summary: str, fix: str) -> Violation:
        expected = "a condition that every node meets"
        return Violation("driver-version", level, name, summary, expected, shortened(text, 200), fix)

    parsed = requirement.parse(text)
    if invalid := requirement.first_invalid(parsed):
        # Only the toolkit's hook reads it; under CDI the container starts.
        fix = "write terms like cuda>=12.4 or brand=tesla, with a comma for and, and a space for or"
        return finding(Level.SUSPICIOUS, f"{name} has a term that the container toolkit refuses: {invalid}", fix)
    if driver is None:
        return None
    options = requirement.still_open(parsed, requirement.Machine(versions.parse(driver)))
    fix = "build on a CUDA base that is no newer than the fleet's driver, or upgrade the driver"
    if not options:
        return finding(Level.CERTAIN, f"{name} excludes driver {driver}: it asks for {text.split()[0][:100]}", fix)
    if all(options):
        conditions = listing(dict.fromkeys(",".join(map(str, terms)) for terms in options), 4)
        return finding(Level.ADVICE, f"{name} admits driver {driver} only with one of: {conditions}", fix)
    return None
