"""Whether a nightly run's reports are signed, and with which key."""

from pathlib import Path

from harness.evidence.reading import parse_report, read_json
from harness.model.errors import InputError
from harness.model.report import Report
from harness.nightly.load import LoadedPlan
from harness.report.files import ENVELOPE


class Signing:
    def __init__(self, loaded: LoadedPlan, key: str | None) -> None:
        """A key that is bad or missing is named before any job runs."""
        self._key = None
        if key is not None:
            from harness.evidence.keys import load_signer

            self._key = load_signer(key).public_key
        for job in loaded.jobs:
            policy = loaded.policies.get(job.image)
            if key is None and policy and policy.keys_for(job.scenario_record.name):
                raise InputError(f"the policy of {job.image} takes only signed reports", "add --sign-key")

    def covers(self, report: Report, folder: Path) -> bool:
        """A report from before a resume is never signed afterwards: anyone could have written it meanwhile."""
        if self._key is None:
            return True
        from harness.evidence.signing import is_signed_by, open_envelope

        try:
            envelope, signed = open_envelope(file := folder / ENVELOPE, read_json(file))
            return is_signed_by(envelope, self._key) and parse_report(file, signed) == report
        except InputError:
            return False
