"""Shows a diagnosis: as text in the look of `harness qualify`, or as JSON."""

import json
from collections import Counter

from harness.doctor.findings import Diagnosis, Finding
from harness.model.report import CheckResult, Status
from harness.model.units import format_duration
from harness.report.terminal import Terminal


class Printout(Terminal):
    ends_in_verdict = False

    def finding(self, finding: Finding) -> None:
        self.check(CheckResult(kind=finding.id, **dict(finding)))

    def conclusion(self, diagnosis: Diagnosis) -> None:
        counts = Counter(finding.status for finding in diagnosis.checks)
        tally = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
        word = self._paint("1;32", "fit") if diagnosis.fit else self._paint("1;31", "unfit")
        self._print(f"\n{word}  {tally} in {format_duration(diagnosis.seconds)}; {diagnosis.summary}")

    def document(self, diagnosis: Diagnosis) -> None:
        self._is_live = False
        self._print(json.dumps(diagnosis.model_dump(by_alias=True), indent=2))
