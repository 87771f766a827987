"""Signs and verifies a report, as an in-toto statement in a DSSE envelope."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

from securesystemslib.dsse import Envelope
from securesystemslib.exceptions import Error as SigningError
from securesystemslib.signer import Key  # type: ignore[attr-defined]

from harness.evidence.keys import Signer, load_signer
from harness.evidence.reading import Unreadable
from harness.model.report import Report, Subject, Verdict
from harness.registry.manifest import digest_of

PAYLOAD_TYPE = "application/vnd.in-toto+json"
ENVELOPE_TYPE = "application/vnd.dsse.envelope.v1+json"
STATEMENT_TYPE = "https://in-toto.io/Statement/v1"
# Not in-toto's test-result predicate: that has no word for a check that did not run.
PREDICATE_TYPE = "urn:gpu-image-harness:report:v1"


def signing_with(key: str) -> Callable[[Report], str | None]:
    """Reads the key now, so that a bad one costs no run."""
    signer = load_signer(key)
    return lambda report: sign(report, signer)


def sign(report: Report, signer: Signer) -> str | None:
    """None for a run that pinned no image: a statement must have a subject."""
    if not (subjects := subjects_of(report.subject)):
        return None
    predicate = json.loads(written := report.model_dump_json(by_alias=True))
    if report.verdict is not Verdict.QUALIFIED:
        # cosign reads no verdict. If this named the image, whoever can push could attach it, and it would verify.
        subjects = [subject_entry("report", digest_of(written.encode()))]
    return json.dumps(signed_statement(subjects, predicate, signer).to_dict()) + "\n"


def signed_statement(subjects: list[dict[str, Any]], predicate: Any, signer: Signer) -> Envelope:
    statement = {"_type": STATEMENT_TYPE, "subject": subjects, "predicateType": PREDICATE_TYPE, "predicate": predicate}
    envelope = Envelope(json.dumps(statement, separators=(",", ":")).encode(), PAYLOAD_TYPE, {})
    envelope.signatures = {each.keyid: each for each in signer.signatures(envelope.pae())}
    return envelope


def subjects_of(subject: Subject) -> list[dict[str, Any]]:
    name = subject.repository or subject.reference or "_"
    digests = dict.fromkeys(filter(None, (subject.digest, subject.manifest_digest, subject.config_digest)))
    return [subject_entry(name, digest) for digest in digests]


def subject_entry(name: str, digest: str) -> dict[str, Any]:
    return {"name": name, "digest": dict([digest.partition(":")[::2]])}


def open_envelope(file: Path, data: Any) -> tuple[Envelope, Any]:
    """The envelope and its report's JSON, whoever signed it."""
    try:
        # The library rewrites the signatures that it is given.
        envelope = Envelope.from_dict({**data, "signatures": [{"keyid": "", **each} for each in data["signatures"]]})
        statement = json.loads(envelope.payload)
        kinds = (envelope.payload_type, statement["_type"], statement["predicateType"])
        predicate = statement["predicate"]
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError, SigningError):
        raise Unreadable(file, "not a DSSE envelope around an in-toto statement") from None
    if kinds != (PAYLOAD_TYPE, STATEMENT_TYPE, PREDICATE_TYPE):
        raise Unreadable(file, f"holds another kind of statement than {PREDICATE_TYPE}")
    return envelope, predicate


def is_signed_by(envelope: Envelope, key: Key) -> bool:
    try:
        envelope.verify([key], 1)
    except SigningError:
        return False
    return True
