"""Whether a report is evidence about an image, and whether its checks bear its verdict out."""

import re

from harness.model.report import Report, Verdict
from harness.model.verdict import decide
from harness.registry.manifest import DIGEST


def is_image_run(report: Report) -> bool:
    return report.gate == "qualify" and report.runner.target != "local"


def not_evidence_because(report: Report) -> str | None:
    subject = report.subject
    digests = list(filter(None, (subject.digest, subject.manifest_digest, subject.config_digest)))
    if not is_image_run(report):
        return f"a report of `{'--target local' if report.gate == 'qualify' else report.gate}`"
    if malformed := [digest for digest in digests if not re.fullmatch(DIGEST, digest)]:
        return f"'{malformed[0][:80]}', which is not a digest"
    return None if digests else "a run that pinned no image by digest"


def checked_verdict(report: Report) -> tuple[Verdict, str]:
    """The verdict and its reason. The word `qualified` is not trusted: it must follow from the report's checks."""
    if report.verdict is Verdict.QUALIFIED:
        return decide(report.checks, report.error, ())
    return report.verdict, report.reason
