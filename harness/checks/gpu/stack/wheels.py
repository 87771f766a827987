"""Judges the wheels: built for the accelerator, not overwritten by a twin, and with a runtime for their CUDA major."""

from collections.abc import Iterator, Sequence

from harness.checks.gpu.stack.builds import Package
from harness.checks.gpu.stack.tables import tables
from harness.checks.gpu.stack.versions import Version
from harness.checks.gpu.stack.violation import Level, Violation
from harness.checks.python.packages.queries import Overlap
from harness.model.report import Accelerator
from harness.model.units import listing

TITLES = {"cuda": "CUDA", "rocm": "ROCm", "cpu": "the CPU"}


def accelerator_of(packages: Sequence[Package]) -> Accelerator:
    """For an image that nobody has said anything about. Frameworks speak first."""
    ordered = sorted(packages, key=lambda package: not package.framework)
    return next((p.build for p in ordered if p.build and p.build != "cpu" and not p.says_nothing_alone), "none")


def mismatched(packages: Sequence[Package], accelerator: Accelerator) -> Iterator[Violation]:
    telling = [package for package in packages if not package.says_nothing_alone]
    fitting = [package for package in telling if package.build == accelerator]
    on_the_gpu = {package.framework for package in fitting if package.framework}
    wrong = [package for package in telling if package.build != accelerator]
    for package in wrong:
        # jaxlib is the CPU half of a GPU jax, and a twin is judged by whose files are there.
        if package.framework and (package.framework == "torch" or package.framework not in on_the_gpu):
            is_a_sideline = package.build == "cpu" and on_the_gpu and package.framework in tables().often_on_the_cpu
            yield _mismatch([package], accelerator, Level.ADVICE if is_a_sideline else Level.SUSPICIOUS)
    foreign = [package for package in wrong if package.build != "cpu"]
    if foreign and not fitting and not any(package.framework for package in foreign):
        yield _mismatch(foreign, accelerator, Level.SUSPICIOUS)


def _mismatch(packages: Sequence[Package], accelerator: Accelerator, level: Level) -> Violation:
    names, built, wanted = listing(map(str, packages), 3), TITLES[packages[0].build or "cpu"], TITLES[accelerator]
    return Violation(
        "wheels",
        level,
        packages[0].name,
        f"{names} {'is' if len(packages) == 1 else 'are'} built for {built}, but the image is for {wanted}",
        f"a {wanted} build",
        f"a build for {built}, which imports and then never uses the GPU",
        f"lock the {wanted} build: its own package, or its own index under [tool.uv.sources]",
    )


def overwritten(packages: Sequence[Package], overlaps: Sequence[Overlap]) -> Iterator[Violation]:
    known = {package.name: package for package in packages}
    by_rivals: dict[tuple[str, ...], list[Overlap]] = {}
    for overlap in overlaps:
        by_rivals.setdefault(overlap.claimed_by, []).append(overlap)
    for names, shared in by_rivals.items():
        rivals = [known[name] for name in names if name in known]
        if len({(rival.build, rival.cuda[:1]) for rival in rivals}) > 1:
            yield _overwrite(rivals, shared)


def _overwrite(rivals: Sequence[Package], shared: Sequence[Overlap]) -> Violation:
    cpu = next((rival for rival in rivals if rival.build == "cpu"), None)
    lost = [overlap for overlap in shared if cpu and overlap.written_by == cpu.name]
    example = (lost or shared)[0]
    if cpu:
        others = listing(str(rival) for rival in rivals if rival is not cpu)
        summary = f"{cpu} overwrote {others}" if lost else f"{cpu} can overwrite {others} at the next install"
        never = f"override-dependencies = [\"{cpu.name}; sys_platform == 'never'\"]"
        fix = f"keep {cpu.name} out of the lock ({never} under [tool.uv]), and install into a new environment"
    else:
        summary = f"{' and '.join(map(str, rivals))} overwrite each other"
        fix = "lock only one of them; `uv tree --invert --package NAME` shows what asks for each"
    return Violation(
        "overwritten",
        Level.CERTAIN if all(rival.framework for rival in rivals) and (lost or not cpu) else Level.SUSPICIOUS,
        (cpu or rivals[0]).name,
        summary,
        "one distribution for each native file",
        f"each installs {example.path}, and the one there is from {example.written_by or 'neither'}",
        fix,
    )


def mixed_majors(packages: Sequence[Package], toolkit: Version) -> Iterator[Violation]:
    """Majors live side by side if each has its runtime. `toolkit` is the image's own, outside the environment."""
    by_major: dict[int, list[Package]] = {}
    for package in packages:
        if package.cuda:
            by_major.setdefault(package.cuda[0], []).append(package)
    runtimes = {package.cuda[0] for package in packages if len(package.cuda) > 1} | set(toolkit[:1])
    stranded = [
        package for package in packages if package.framework and package.cuda and package.cuda[0] not in runtimes
    ]
    if not stranded or not runtimes:
        return
    major, others = stranded[0].cuda[0], " and ".join(map(str, sorted(runtimes)))
    has = f"the image's toolkit is {others}" if len(by_major) == 1 else f"the only runtime is for {others}"
    yield Violation(
        "cuda-majors",
        Level.SUSPICIOUS,
        "cuda-majors",
        f"CUDA majors are mixed: {stranded[0]} is for {major}, and {has}",
        f"a CUDA {major} runtime",
        "\n".join(f"CUDA {each}: {listing(map(str, by_major[each]), 4)}" for each in sorted(by_major)),
        f"lock its build for CUDA {max(runtimes)}, or add the runtime of CUDA {major}",
    )
