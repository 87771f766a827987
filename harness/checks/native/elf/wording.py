"""Gathers findings into problems: one for each cause of a failure, and one for each package that warns."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from harness.checks.native.elf.findings import WeighedFault, Weight
from harness.checks.native.environment import Environment
from harness.checks.native.explanation import explain, route
from harness.model.report import Finding
from harness.model.units import count, listing

_MOST_LINES = 6
_NOUNS = {Weight.OPTIONAL: "optional file", Weight.ALTERNATIVE: "alternative build", Weight.UNUSABLE: "native file"}


def _grouped(findings: Iterable[WeighedFault], key: Callable[[WeighedFault], Hashable]) -> Iterable[list[WeighedFault]]:
    groups: dict[Hashable, list[WeighedFault]] = {}
    for finding in findings:
        groups.setdefault(key(finding), []).append(finding)
    return groups.values()


def _cause(finding: WeighedFault) -> Hashable:
    fault = finding.fault
    return finding.choice.library.owner, finding.weight, fault.kind, fault.name


def causes(found: Environment, findings: Iterable[WeighedFault]) -> Iterator[Finding]:
    for first, *rest in _grouped(findings, _cause):
        problem = explain(found, first.fault)
        summary = problem.summary
        if first.weight is Weight.UNPROVEN:
            summary += f"; it loads only if {first.choice.library.owner} opens that first"
        elif first.weight is Weight.FATAL and not first.choice.is_required:
            summary += f", so {first.choice.library.owner} cannot use the GPU"
        elif first.weight is Weight.FATAL and first.choice.family:
            summary += "; no other build of it loads either"
        others = dict.fromkeys(other.choice.library.shown for other in rest if other.choice is not first.choice)
        also = f"\nlikewise {listing(others, 3)}" if others else ""
        yield problem.model_copy(update={"summary": summary, "found": f"{problem.found}{also}"})


def warnings(found: Environment, findings: Sequence[WeighedFault]) -> Iterator[Finding]:
    yield from causes(found, (f for f in findings if f.weight in (Weight.UNPROVEN, Weight.LATENT)))
    lesser = [finding for finding in findings if finding.weight in _NOUNS]
    for group in _grouped(lesser, lambda finding: (finding.choice.library.owner, finding.weight)):
        first, files = group[0], list(_grouped(group, lambda finding: finding.choice))
        noun, cause = _NOUNS[first.weight], explain(found, first.fault)
        lines = [_line(found, own) for own in files]
        more = [f"and {len(lines) - _MOST_LINES} more, in the log"] if len(lines) > _MOST_LINES else []
        lacking = listing(dict.fromkeys(f.fault.name for f in group if f.fault.kind == "missing"), 3)
        yield Finding(
            code=cause.code,
            subject=first.choice.library.owner,
            summary=f"{count(len(files), noun)} of {first.choice.library.owner} will not load"
            + (f" without {lacking}" if lacking and first.weight is not Weight.ALTERNATIVE else ""),
            expected="every library loads",
            found="\n".join([*lines[:_MOST_LINES], *more]),
            fix=f"if the job needs it: {cause.fix}. If not, `exclude` it",
        )


def _line(found: Environment, own: Sequence[WeighedFault]) -> str:
    if all(finding.fault.kind == "missing" and not finding.fault.other for finding in own):
        return f"{own[0].choice.library.shown} lacks {listing(dict.fromkeys(f.fault.name for f in own), 4)}"
    return explain(found, next(f.fault for f in own if f.fault.kind != "missing" or f.fault.other)).summary


def log(found: Environment, findings: Iterable[WeighedFault]) -> str:
    return "".join(f"{f.weight}: {explain(found, f.fault).summary}\n    {route(found, f.fault)}\n" for f in findings)
