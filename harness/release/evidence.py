"""Reads reports. Where one is signed, what is judged is the signed payload, never the file beside it."""

import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pydantic import ValidationError

from harness.model.errors import InputError
from harness.model.report import Report
from harness.model.units import listing
from harness.model.waits import waiting_for
from harness.release.outcome import Judged, Refusal, refusal
from harness.release.policy import Policy

if TYPE_CHECKING:
    from securesystemslib.dsse import Envelope
    from securesystemslib.signer import Key  # type: ignore[attr-defined]

_LARGEST = 64 << 20
_SIGN = "qualify again with --sign-key, and keep report.dsse.json beside report.json"
_WHAT_TO_GIVE = "give the report.json that `harness qualify` wrote"


@dataclass(frozen=True)
class Evidence:
    name: str
    report: Report
    envelope: bytes | None = None
    signed_by: Path | None = None
    doubts: tuple[Refusal, ...] = ()  # on who wrote it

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
    beside = {os.path.realpath(_envelope_beside(file)) for file in files}
    distinct = {real: file for file in files if (real := os.path.realpath(file)) not in beside}
    read = [_read(file, policy, keys) for file in distinct.values()]
    return [each for each in read if isinstance(each, Evidence)], [each for each in read if isinstance(each, Refusal)]


def _trusted_keys(policy: Policy) -> "dict[Path, Key]":
    if not (paths := [*policy.keys, *(path for scenario in policy.scenarios for path in scenario.keys)]):
        return {}
    from harness.release.keys import load_public_key

    return {path: load_public_key(path) for path in paths}


def _envelope_beside(file: Path) -> Path:
    return file.parent / f"{file.name.removesuffix('.json')}.dsse.json"


def _read(file: Path, policy: Policy, keys: "Mapping[Path, Key]") -> Evidence | Refusal:
    data = _json(file, raw := _bytes(file))
    if isinstance(data, dict) and "payload" in data:
        return _signed(file, raw, None, policy, keys)
    report = _report(file, data)
    if os.path.lexists(envelope := _envelope_beside(file)):
        return _signed(envelope, _bytes(envelope), (file, data), policy, keys)
    if not (trusted := policy.keys_for(report.scenario.name)):
        return Evidence(str(file), report)
    doubt = refusal("signature", "is not signed", _signature_by(trusted), f"no {envelope}", _SIGN, str(file))
    return Evidence(str(file), report, doubts=(doubt,))


def _signed(
    file: Path, raw: bytes, plain: tuple[Path, Any] | None, policy: Policy, keys: "Mapping[Path, Key]"
) -> Evidence | Refusal:
    from harness.release.statement import open_envelope

    try:
        envelope, predicate = open_envelope(data := _json(file, raw))
        report = _report(file, predicate)
    except (ValueError, InputError) as error:
        return refusal("signature", "is damaged", "a signed report", str(error), _SIGN, str(file))
    # Stored as plain JSON, whatever marks and line ends the file gained on its way here.
    evidence = Evidence(str(plain[0] if plain else file), report, json.dumps(data).encode())
    evidence = _verified(evidence, envelope, {path: keys[path] for path in policy.keys_for(evidence.scenario)})
    if plain and plain[1] != predicate:
        changed = [key for key in {**plain[1], **predicate} if plain[1].get(key) != predicate.get(key)]
        found = f"differences in {listing(changed)}"
        doubt = refusal("signature", "is not the report that was signed", f"the report in {file}", found, _SIGN)
        evidence = replace(evidence, doubts=(*evidence.doubts, doubt.model_copy(update={"report": evidence.name})))
    return evidence


def _verified(evidence: Evidence, envelope: "Envelope", trusted: "Mapping[Path, Key]") -> Evidence:
    from harness.release.statement import is_signed_by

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
        found = listing(f"a signature by the key {str(keyid)[:16]}" for keyid in envelope.signatures) or "no signature"
    return replace(evidence, doubts=(refusal("signature", summary, _signature_by(trusted), found, fix, evidence.name),))


def _signature_by(keys: Iterable[Path]) -> str:
    return "a signature by " + " or ".join(map(str, keys))


def _bytes(file: Path) -> bytes:
    try:
        with waiting_for(f"{file} to be read"), file.open("rb") as opened:
            raw = opened.read(_LARGEST + 1)
    except OSError as error:
        raise InputError(f"{file}: cannot be read: {error.strerror}", _WHAT_TO_GIVE) from None
    if len(raw) > _LARGEST:
        raise InputError(f"{file}: larger than the limit of {_LARGEST >> 20} MiB")
    return raw


def _json(file: Path, raw: bytes) -> Any:
    try:
        return json.loads(raw)
    except json.JSONDecodeError as error:
        cause = f"{file}:{error.lineno}:{error.colno}: not valid JSON: {error.msg}" if raw else f"{file}: is empty"
    except RecursionError:
        cause = f"{file}: nested too deeply to be a report"
    except UnicodeError:
        cause = f"{file}: not valid UTF-8"
    except ValueError:
        cause = f"{file}: holds a number that is too long"
    raise InputError(cause, _WHAT_TO_GIVE)


def _report(file: Path, data: Any) -> Report:
    if not isinstance(data, dict) or "verdict" not in data:
        raise InputError(f"{file}: not a report: it has no `verdict`", _WHAT_TO_GIVE)
    if isinstance(version := data.get("schema"), int) and version > 1:
        raise InputError(f"{file}: this release reads schema 1, not {version}", "upgrade gpu-image-harness")
    try:
        return Report.model_validate(data)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][:6]))
        raise InputError(f"{file}: not a valid report: {place}: {first['msg']}", _WHAT_TO_GIVE) from None
