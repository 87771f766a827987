"""Checks whose findings are either certain, or a fault only in some deployments."""

from collections.abc import Iterable
from typing import Any

from harness.checks.base import Check, Outcome, Severity, judged
from harness.model.report import Finding


class GradedCheck(Check):
    suspicious: Severity = "error"

    def verdict(self, findings: Iterable[Finding], if_none: str, **rest: Any) -> Outcome:
        """The findings that are not certain come as warnings, and count as `suspicious` says."""
        ordered = sorted(dict.fromkeys(findings), key=lambda finding: finding.severity == "warning")
        graded = [f.model_copy(update={"severity": self.suspicious}) if f.severity else f for f in ordered]
        return judged(graded, if_none, **rest)
