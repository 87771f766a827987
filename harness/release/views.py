"""An outcome for people and for programs, and the line that shows a long copy going."""

import json
import os
import sys
import threading
import time
from collections.abc import Iterator

from harness.model.secrets import Secrets
from harness.model.units import count, format_size, listing
from harness.release.outcome import Judged, Outcome, Transfer
from harness.report import text


def as_json(outcome: Outcome) -> str:
    return json.dumps(_masked(outcome).model_dump(mode="json", by_alias=True), indent=2) + "\n"


def as_text(outcome: Outcome) -> str:
    outcome = _masked(outcome)
    blamed = {each.report for each in outcome.refusals}
    lines = [_report_line(report) for report in outcome.reports if report.file not in blamed]
    lines += filter(None, [text.details(text.accepted_rows(outcome.accepted), "    ")])
    for each in outcome.refusals:
        lines.append(text.one_line(f"✗ {each.rule:<10} {' '.join(filter(None, (each.report, each.summary)))}"))
        lines.append(text.details(text.problem_rows(each), "    "))
    lines += [text.one_line(f"  note: {note}") for note in outcome.notes]
    lines += [*([""] if lines else []), text.one_line(f"{outcome.result}  {_headline(outcome)}")]
    return "\n".join([*lines, text.details(_rows(outcome), "    ")]).rstrip("\n") + "\n"


def _masked(outcome: Outcome) -> Outcome:
    return Outcome.model_validate(Secrets().mask_all(outcome.model_dump()))


def _report_line(report: Judged) -> str:
    scope = f"gpu ({listing(report.gpus, 3)})" if report.scope == "gpu" else report.scope
    signed = f"signed by {os.path.basename(report.signed_by)}" if report.signed_by else None
    words = filter(None, (report.scenario, report.platform, scope, report.started_at, signed))
    return text.one_line(f"✓ {report.file}  {', '.join(words)}")


def _headline(outcome: Outcome) -> str:
    written = "only its attestations for cosign were" if outcome.attestations else "nothing was"
    return {
        "refused": f"{outcome.to} was not moved, and nothing was written: {count(len(outcome.refusals), 'reason')}",
        "planned": f"{outcome.to} would {'go back' if outcome.rollback else 'move'}; add --apply to do it",
        "unchanged": f"{outcome.to} already names this image; {written} written",
    }.get(outcome.result, outcome.to)


def _rows(outcome: Outcome) -> Iterator[tuple[str, str]]:
    if outcome.result == "refused":
        return
    platforms = f" ({listing(outcome.platforms)})" if outcome.platforms else ""
    yield "digest", (outcome.digest or "known once the image is exported") + platforms
    if outcome.result == "unchanged":
        return
    yield "previous", outcome.previous or "none: the tag is new"
    if outcome.source:
        yield "from", outcome.source
    if outcome.transfer:
        yield "blobs", _blobs(outcome.transfer, outcome.result == "planned")
    beside = [count(len(outcome.statements), "signed report")] if outcome.statements else []
    beside += [f"{count(outcome.attestations, 'attestation')} for cosign"] if outcome.attestations else []
    beside += [f"{count(outcome.carried, 'artifact')} from the source"] if outcome.carried else []
    if beside:
        yield "beside it", ", ".join(beside)
    if outcome.result == "promoted" and outcome.previous:
        yield "undo", f"harness promote --rollback --to {outcome.to} --current {outcome.digest} --apply"


def _blobs(transfer: Transfer, is_plan: bool) -> str:
    parts = (
        (transfer.missing if is_plan else 0, f"to copy ({format_size(transfer.missing_bytes)})"),
        (transfer.uploaded, f"uploaded ({format_size(transfer.uploaded_bytes)})"),
        (transfer.mounted, "mounted"),
        (transfer.present, "already there"),
    )
    return ", ".join(f"{number} {words}" for number, words in parts if number)


class Status:
    """On stderr, so that stdout stays one document. Threads may call it."""

    def __init__(self) -> None:
        self._is_live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._last = time.monotonic()
        self._lock = threading.Lock()
        self._is_over = False

    def progress(self, words: str) -> None:
        # A log that is silent through a long copy looks dead, and some CI systems end the job.
        if time.monotonic() - self._last > (0.2 if self._is_live else 15):
            self._last = time.monotonic()
            self._write(f"  {text.one_line(words)}" + ("" if self._is_live else "\n"))

    def note(self, words: str) -> None:
        self._write(f"  note: {text.one_line(Secrets().mask(words))}\n")

    def close(self) -> None:
        self._write("")
        self._is_over = True

    def _write(self, words: str) -> None:
        with self._lock:
            try:
                if not self._is_over:
                    sys.stderr.write(("\r\x1b[K" if self._is_live else "") + words)
                    sys.stderr.flush()
            except OSError:  # a closed pipe must not cost the promotion
                self._is_over = True
