"""Holds reports to the policy's keys. Where one is signed, the signed payload is judged, not the file beside it."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.evidence.reading import Unreadable, envelope_beside, is_envelope, parse_report, read_json
from harness.model.report import Report
from harness.model.units import listing
from harness.release.outcome import Judged, Refusal, refusal
from harness.release.policy import Policy

if TYPE_CHECKING:
    from securesystemslib.dsse import Envelope
    from securesystemslib.signer import Key  # type: ignore[attr-defined]

_SIGN = "qualify again with --sign-key, and keep report.dsse.json beside report.json"


@dataclass(frozen=True)
class Evidence:
    name: str
    report: Report
    envelope: bytes | None = None
    signed_by: Path | None = None
    signature_errors: tuple[Refusal, ...] = ()

    @property
    def scenario(self) -> str:
        return self.report.scenario.name

    def judged(self) -> Judged:
        report = self.report
        return Judged(
            file=self.name,
            scenario=self.scenario,
            verdict=report.verdict,
            scope=report.scope,
            platform=report.subject.platform,
            gpus=tuple(dict.fromkeys(gpu.name for gpu in report.runner.gpus)),
            started_at=report.started_at,
            signed_by=str(self.signed_by) if self.signed_by else None,
        )


def read_evidence(paths: Iterable[Path], policy: Policy) -> tuple[list[Evidence], list[Refusal]]:
    """Each path is a report, an envelope, or the folder of a run. The refusals are for envelopes past reading."""
    keys = _trusted_keys(policy)
    files = [path / "report.json" if os.path.isdir(path) else path for path in paths]
    # `out/*.json` names both files of one run.
    beside = {os.path.realpath(envelope_beside(file)) for file in files}
    distinct = {real: file for file in files if (real := os.path.realpath(file)) not in beside}
    read = [_read(file, policy, keys) for file in distinct.values()]
    return [each for each in read if isinstance(each, Evidence)], [each for each in read if isinstance(each, Refusal)]


def _trusted_keys(policy: Policy) -> "dict[Path, Key]":
    if not (paths := [*policy.keys, *(path for scenario in policy.scenarios for path in scenario.keys)]):
        return {}
    from harness.evidence.keys import load_public_key

    return {path: load_public_key(path) for path in paths}


def _read(file: Path, policy: Policy, keys: "Mapping[Path, Key]") -> Evidence | Refusal:
    if is_envelope(data := read_json(file)):
        return _signed(file, data, None, policy, keys)
    report = parse_report(file, data)
    if os.path.lexists(envelope := envelope_beside(file)):
        return _signed(envelope, None, (file, data), policy, keys)
    if not (trusted := policy.keys_for(report.scenario.name)):
        return Evidence(str(file), report)
    unsigned = refusal("signature", "is not signed", _signature_by(trusted), f"no {envelope}", _SIGN, str(file))
    return Evidence(str(file), report, signature_errors=(unsigned,))


def _signed(
    file: Path, data: Any, plain: tuple[Path, Any] | None, policy: Policy, keys: "Mapping[Path, Key]"
) -> Evidence | Refusal:
    """`data` is what the envelope's file holds, or None if it is yet to be read."""
    from harness.evidence.signing import open_envelope

    try:
        envelope, predicate = open_envelope(file, data := data or read_json(file))
        report = parse_report(file, predicate)
    except Unreadable as error:
        return refusal("signature", "is damaged", "a signed report", error.cause, _SIGN, str(file))
    # Stored as plain JSON, whatever marks and line ends the file gained on its way here.
    evidence = Evidence(str(plain[0] if plain else file), report, json.dumps(data).encode())
    evidence = _verified(evidence, envelope, {path: keys[path] for path in policy.keys_for(evidence.scenario)})
    if plain and plain[1] != predicate:
        changed = [key for key in {**plain[1], **predicate} if plain[1].get(key) != predicate.get(key)]
        expected, found = f"the report in {file}", f"differences in {listing(changed)}"
        edited = refusal("signature", "is not the report that was signed", expected, found, _SIGN, evidence.name)
        evidence = replace(evidence, signature_errors=(*evidence.signature_errors, edited))
    return evidence


def _verified(evidence: Evidence, envelope: "Envelope", trusted: "Mapping[Path, Key]") -> Evidence:
    from harness.evidence.signing import is_signed_by

    signer = next((path for path, key in trusted.items() if is_signed_by(envelope, key)), None)
    if signer or not trusted:
        return replace(evidence, signed_by=signer)
    if claimed := [str(path) for path, key in trusted.items() if key.keyid in envelope.signatures]:
        summary, found, fix = "was changed after it was signed", f"a signature by {claimed[0]} on other content", _SIGN
    else:
        summary, fix = (
            "is not signed by a trusted key",
            "sign with a trusted key, or add this one to the policy's `keys`",
        )
        keyids = dict.fromkeys(str(keyid)[:16] for keyid in envelope.signatures)
        found = listing(f"a signature by the key {keyid}" for keyid in keyids) or "no signature"
    untrusted = refusal("signature", summary, _signature_by(trusted), found, fix, evidence.name)
    return replace(evidence, signature_errors=(untrusted,))


def _signature_by(keys: Iterable[Path]) -> str:
    return "a signature by " + " or ".join(map(str, keys))
