"""Distributions whose code is not where they put it: overwritten by another, or left behind."""

from collections.abc import Iterator, Sequence

from harness.checks.python.imports import auto, diagnosis
from harness.checks.python.installed import Installation
from harness.checks.python.packages.queries import Overlap, Overlaps
from harness.checks.python.packages.trial import Trial
from harness.model.report import Finding
from harness.model.units import count, listing
from harness.targets.answers import Distribution


def lost(installation: Installation) -> Iterator[Finding]:
    for found in installation.chosen:
        if found.lost_source:
            yield Finding(
                code="packages.missing-source",
                subject=found.name,
                summary=f"{found} is an editable install, and its source is not at {listing(found.lost_source, 3)}",
                expected=f"the code of {found.name} at {found.lost_source[0]}",
                found="only the pointer to it",
                fix="COPY the source to the same path in the final stage, or install it with --no-editable",
            )
        if found.lost_pth and found.name != "setuptools":  # its own only redirects distutils, and distributors drop it
            yield Finding(
                code="packages.missing-pth",
                subject=found.name,
                severity="error" if _lives_in_a_subfolder(found) else "warning",
                summary=f"{found} has lost {listing(found.lost_pth, 3)}, which Python must read to find its code",
                expected=f"{found.site}/{found.lost_pth[0]}",
                found="no such file",
                fix="keep .pth files when you slim the image, and copy site-packages whole",
            )


def _lives_in_a_subfolder(found: Distribution) -> bool:
    """Then the file was its only way onto the path. Others only run a hook."""
    return all("." in module for module in found.modules)


def _matters(overlap: Overlap, rivals: Sequence[Distribution]) -> bool:
    """Wheels also ship tests and build scripts by accident, under the same few names."""
    starts = tuple(
        f"{found.site}/{main.replace('.', '/')}{end}"
        for found in rivals
        for main in auto.main_modules(found)
        for end in "/."
    )
    return overlap.path.startswith(starts) or not overlap.path.endswith(".py")


def overwritten(trial: Trial) -> Iterator[Finding]:
    installation = trial.installation
    sites = tuple(dict.fromkeys(found.site for found in installation.chosen))
    by_rivals: dict[tuple[str, ...], list[Overlap]] = {}
    for overlap in installation.runtime.session.ask(Overlaps(sites, timeout=trial.loader.timeout)):
        if _matters(overlap, [installation.by_name[name] for name in overlap.claimed_by]):
            by_rivals.setdefault(overlap.claimed_by, []).append(overlap)
    for names, shared in by_rivals.items():
        rivals = [installation.by_name[name] for name in names]
        # A library that the loader misses is the image's lack, whichever of them asks for it.
        broken = next((each for rival in rivals for each in trial.broken(rival) if not each.command), None)
        broken = None if broken and broken.result.missing_libraries else broken
        summary = f"{' and '.join(map(str, rivals))} overwrite each other's code"
        found = (
            f"{count(len(shared), 'file')}, such as {shared[0].path}, which is from {shared[0].written_by or 'neither'}"
        )
        if broken:
            trial.shown_by(broken.result.name)
        yield Finding(
            code="packages.overwritten",
            subject=next((name for name in names if name != shared[0].written_by), names[0]),
            severity="error" if broken else "warning",
            summary=summary + (f", and {broken.what} fails: {broken.error}" if broken else ""),
            expected="one distribution for each file",
            found=found + (f"\n{diagnosis.traceback_of(broken.result)}" if broken else ""),
            fix="uninstall both, and install one; `uv pip tree --invert --package NAME` shows what asks for each",
        )
