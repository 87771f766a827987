"""Whether the image's own work takes longer. Two runs say nothing of their noise, so the margins are wide."""

from harness.checks.baseline.margins import IGNORE, allowed
from harness.checks.baseline.part import Gap, Part
from harness.model.comparable import runner_class, work
from harness.model.report import PART, Finding, Report, Status
from harness.model.units import format_duration, listing, parse_duration

KEY = "max_slowdown"
_TIMED = ("command", "uv-sync", "imports", "pytest", "start", "jit", "gpu")  # the others time our own reading
_NOISE_SECONDS = 1
_ADVICE_SECONDS, _ADVICE_RATIO = 10, 3


def compare(before: Report, after: Report, margin: str) -> Part:
    if (theirs := runner_class(before)) != (ours := runner_class(after)):
        return Part(gaps=[Gap(KEY, f"the baseline ran on another kind of runner ({theirs}; this is {ours})")])
    old, new = _timings(before), _timings(after)
    if not (times := {name: (old[name], now) for name, now in new.items() if name in old}):
        return Part(gaps=[Gap(KEY, "no check that runs the image's code passed in both runs", bool(new))])
    part = Part(facts={"times": {name: {"before": was, "after": now} for name, (was, now) in times.items()}})
    if margin == IGNORE:
        slow = [name for name, (was, now) in times.items() if now > max(was + _ADVICE_SECONDS, was * _ADVICE_RATIO)]
        if slow:
            changes = listing((f"{name} {_change(*times[name])}" for name in slow), 3)
            part.hint = f"slower than the baseline: {changes}; set `max_slowdown` to judge times"
        return part
    part.words = f"{listing(times, 3)} within {margin}"
    for name, (was, now) in times.items():
        if now - was > max(allowed(margin, was, parse_duration), _NOISE_SECONDS):
            problem = Finding(
                code="baseline.slowdown",
                subject=name,
                summary=f"{name} is slower: {_change(was, now)}",
                expected=f"at most {format_duration(was + allowed(margin, was, parse_duration))}",
                found=format_duration(now),
                fix="compare its steps with: harness diff; on a shared runner, widen `max_slowdown`",
            )
            part.findings.append((KEY, problem))
    return part


def _timings(report: Report) -> dict[str, float]:
    """Only work that succeeded: a failure may end at once, or at its timeout."""
    times = {
        check.id: check.facts.get("ready_seconds") if check.kind == "start" else work(check)
        for check in report.checks
        if check.kind in _TIMED and check.status in (Status.PASSED, Status.WARNED) and PART not in check.id
    }
    return {name: seconds for name, seconds in times.items() if isinstance(seconds, int | float)}


def _change(was: float, now: float) -> str:
    return f"{format_duration(was)} → {format_duration(now)}"
