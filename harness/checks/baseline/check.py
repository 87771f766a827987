"""The keys of `baseline`, and its verdict."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, ClassVar, Self

from pydantic import model_validator

from harness.checks.base import Check, Context, Outcome, judged
from harness.checks.baseline import findings, growth, packages, slowdown
from harness.checks.baseline.margins import IGNORE, Growth, Slowdown
from harness.checks.baseline.part import Gap, Level
from harness.model.report import Finding, Report, Status, Verdict
from harness.model.request import Baseline
from harness.registry.platform import family

_MOST_FINDINGS = 500


class BaselineCheck(Check):
    runs_last: ClassVar[bool] = True
    only_measures: ClassVar[bool] = True

    kind: str = "baseline"
    max_growth: Growth = "20%"
    max_slowdown: Slowdown = IGNORE
    removed_packages: Level = "warning"
    downgrades: Level = "warning"
    new_findings: Level = "warning"

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if set(self._levels.values()) == {"ignore"}:
            raise ValueError("this `baseline` check ignores everything; remove it, or set one of its keys")
        return self

    @property
    def _levels(self) -> dict[str, Level]:
        return {
            growth.KEY: "ignore" if self.max_growth == IGNORE else "error",
            slowdown.KEY: "ignore" if self.max_slowdown == IGNORE else "error",
            packages.REMOVED: self.removed_packages,
            packages.DOWNGRADES: self.downgrades,
            findings.KEY: self.new_findings,
        }

    def run(self, context: Context) -> Outcome:
        baseline, after = context.baseline, context.report(context.results)
        if baseline is None or after is None:
            return Outcome(Status.SKIPPED, "there is no baseline to compare with", hint="give --baseline REPORT")
        if (before := baseline.report) is None:
            summary = "recorded the baseline: no earlier run of this job qualified, so the next is compared with this"
            return Outcome(Status.PASSED, summary, facts={"recorded": True})
        return self._compared(baseline, before, after)

    def _compared(self, baseline: Baseline, before: Report, after: Report) -> Outcome:
        levels, theirs, ours = self._levels, before.subject.platform, after.subject.platform
        if theirs and ours and family(theirs) != family(ours):
            parts, gaps = [], [Gap(key, f"the baseline is for {theirs}, and this image for {ours}") for key in levels]
        else:
            parts = [
                growth.compare(before, after, self.max_growth),
                packages.compare(before, after),
                slowdown.compare(before, after, self.max_slowdown),
                findings.compare(before, after),
            ]
            gaps = [gap for part in parts for gap in part.gaps]
        gaps = [gap for gap in gaps if levels[gap.key] != "ignore"]
        problems = [
            problem.model_copy(update={"severity": levels[key]})
            for part in parts
            for key, problem in part.findings
            if levels[key] != "ignore"
        ]
        facts: dict[str, Any] = {
            "baseline": {
                **before.model_dump(mode="json", include={"run_id", "started_at", "verdict"}),
                "image": before.subject.in_registry or before.subject.id,
                "origin": baseline.origin,
            },
            **{name: value for part in parts for name, value in part.facts.items()},
            "not_compared": {gap.key: gap.why for gap in gaps},
        }
        # What could have rejected the image, and was not compared, leaves the run incomplete.
        required = [
            gap
            for gap in gaps
            if levels[gap.key] == self.severity == "error" and not (baseline.is_automatic and gap.is_the_baselines)
        ]
        problems += _not_compared([gap for gap in gaps if gap not in required])
        verdict = "" if before.verdict is Verdict.QUALIFIED else f", {before.verdict}"
        against = f"against {baseline.origin} ({before.started_at}{verdict})"
        summary = f"{against}: " + "; ".join(part.words for part in parts if part.words)
        outcome = judged(problems, summary, facts=facts, most=_MOST_FINDINGS)
        if required:
            unmet = _not_compared(required)
            skipped = Outcome(Status.SKIPPED, "; ".join(each.summary for each in unmet), hint=unmet[0].fix)
            if outcome.status is not Status.FAILED:
                return replace(skipped, problems=outcome.problems, facts=facts, unchecked=skipped)
            return replace(outcome, summary=f"{outcome.summary}; {skipped.summary}", unchecked=skipped)
        return outcome if problems else replace(outcome, hint=next((part.hint for part in parts if part.hint), None))


def _not_compared(gaps: Sequence[Gap]) -> list[Finding]:
    by_cause: dict[str, list[Gap]] = {}
    for gap in dict.fromkeys(gaps):
        by_cause.setdefault(gap.why, []).append(gap)
    return [
        Finding(
            code="baseline.not-compared",
            subject=same[0].key,
            severity="warning",
            summary=f"{' and '.join(f'`{gap.key}`' for gap in same)} not compared: {why}",
            fix=("take a baseline from a run like this one" if same[0].is_the_baselines else "fix that")
            + ", or set the key to `ignore`",
        )
        for why, same in by_cause.items()
    ]
