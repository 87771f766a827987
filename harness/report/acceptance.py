"""Applies a scenario's `accept`, and --strict, to what the checks found."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, date, datetime

from harness.checks.base import Outcome, judged
from harness.model.codes import codes
from harness.model.report import Accepted, Finding, Status
from harness.model.units import count
from harness.scenario.accept import Accept

_ONLY_IN_LINT = ("lint", "dockerfile", "workflow")


class Acceptance:
    def __init__(self, entries: Sequence[Accept] = (), strict: bool = False, today: date | None = None) -> None:
        self.strict = strict
        self._entries = entries
        self._today = today or datetime.now(UTC).date()
        self._matched: set[Accept] = set()

    def applied(self, outcome: Outcome) -> Outcome:
        """The outcome as it would be without the accepted findings. To apply it twice changes nothing."""
        left, accepted, gone = [], [], set()
        for place, finding in enumerate(outcome.findings):
            entries = [entry for entry in self._entries if finding.severity != "unknown" and entry.matches(finding)]
            self._matched.update(entries)
            if valid := [entry for entry in entries if (entry.until or date.max) >= self._today]:
                entry = max(valid, key=lambda entry: entry.until or date.max)
                gone.add(place)
                accepted.append(Accepted(**finding.model_dump(), reason=entry.reason, until=entry.until))
            else:
                left.append(_expired(finding, entries[0]) if entries else finding)
        if not accepted:
            return replace(outcome, problems=left)
        unchecked = outcome.unchecked
        if any(codes()[str(each.code)].ends_check for each in accepted):
            unchecked = Outcome(Status.SKIPPED, "the check went no further")
        summary = f"{count(len(accepted), 'finding')} accepted"
        rest = judged(left, summary)
        facts = dict(outcome.facts)
        if "locations" in facts:  # lint has one for each problem
            facts["locations"] = [each for place, each in enumerate(facts["locations"]) if place not in gone]
        # A warning that is left must not stand for a check that was not finished.
        if unchecked and rest.status in (Status.PASSED, Status.WARNED):
            worst = rest if left and unchecked.status is Status.WARNED else unchecked
            rest = replace(worst, summary=f"{summary}, but {worst.summary}", problems=[*left, *unchecked.findings])
            facts |= (
                {"locations": facts["locations"] + unchecked.facts.get("locations", [])} if "locations" in facts else {}
            )
        return replace(
            outcome,
            facts=facts,
            status=rest.status,
            summary=rest.summary,
            problems=rest.problems,
            hint=rest.hint,
            needs_gpu=rest.needs_gpu,
            accepted=[*outcome.accepted, *accepted],
            unchecked=unchecked if rest.status is Status.FAILED else None,
        )

    def strictly(self, outcome: Outcome) -> Outcome:
        findings = outcome.findings
        if not self.strict or all(each.severity != "warning" for each in findings):
            return outcome
        raised = [
            each.model_copy(update={"severity": "error"}) if each.severity == "warning" else each for each in findings
        ]
        return replace(outcome, status=Status.FAILED, problems=raised, needs_gpu=False)

    def unused(self, is_lint: bool, unfinished_kinds: Collection[str]) -> Iterator[Finding]:
        """An entry is left alone where what could have matched it did not run: it may be for another gate or runner."""
        for entry in self._entries:
            area = entry.code.partition(".")[0]
            if entry not in self._matched and (area in _ONLY_IN_LINT) == is_lint and area not in unfinished_kinds:
                yield Finding(
                    code="accept.unused",
                    subject=entry.code,
                    severity="warning",
                    summary=f"the `accept` entry for {entry} matches no finding",
                    found=f"its reason: {entry.reason}",
                    fix="remove the entry, or correct its `code` or `subject`",
                )


def _expired(finding: Finding, entry: Accept) -> Finding:
    words = f"it was accepted until {entry.until} ({entry.reason}): move `until`, or fix it"
    if words in (finding.fix or ""):
        return finding
    return finding.model_copy(update={"fix": ": ".join(filter(None, [words, finding.fix]))})
