"""A promotion: read everything and decide; only then copy, and move the tag last."""

import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness.evidence.validity import not_evidence_because
from harness.model.errors import HarnessError, InputError
from harness.model.units import format_size, listing
from harness.registry import referrers
from harness.registry.client import Client
from harness.registry.connection import Settings
from harness.registry.copy import copy_blobs, copy_manifests, missing_blobs
from harness.registry.reference import Reference, parse_reference
from harness.registry.repository import Repository
from harness.release import coverage, validity
from harness.release.evidence import Evidence, read_evidence
from harness.release.outcome import Outcome, Refusal, Result, Transfer
from harness.release.policy import Policy, default_policy
from harness.release.source import Found, Local, locate, named
from harness.release.tag import Tag, check_current, parse_destination

if TYPE_CHECKING:
    from harness.release.attaching import SignedReports


def promote(
    reports: Sequence[Path],
    to: str,
    policy: Policy | None = None,
    *,
    apply: bool = False,
    source: str | None = None,
    current: str | None = None,
    sign_key: str | None = None,
    settings: Settings | None = None,
    progress: Callable[[str], None] = lambda text: None,
) -> Outcome:
    """A refusal is an outcome. HarnessError means that it could not tell, or could not finish."""
    if not reports:
        raise InputError("there is no report to promote on", "name one with --report")
    destination, origin = parse_destination(to), _parse_source(source)
    check_current(current)
    policy = policy or default_policy()
    evidence, damaged = read_evidence(reports, policy)
    signed = _signed_reports(evidence, sign_key)
    with ExitStack() as stack:
        client = stack.enter_context(closing(Client(settings)))
        promotion = _Promotion(client, stack, policy, evidence, signed, progress, damaged)
        return promotion.run(destination, origin, current, apply)


def _signed_reports(evidence: Sequence[Evidence], sign_key: str | None) -> "SignedReports | None":
    if sign_key is None and not any(each.envelope for each in evidence):
        return None
    from harness.release.attaching import SignedReports

    return SignedReports(evidence, sign_key)


def _parse_source(text: str | None) -> Reference | None:
    try:
        return None if text is None else parse_reference(text)
    except ValueError as error:
        raise InputError(f"--from: {error}") from None


@dataclass
class _Promotion:
    client: Client
    stack: ExitStack
    policy: Policy
    evidence: list[Evidence]
    signed: "SignedReports | None"
    progress: Callable[[str], None]
    refusals: list[Refusal]
    notes: list[str] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)

    def run(self, destination: Reference, origin: Reference | None, current: str | None, apply: bool) -> Outcome:
        now = datetime.now(UTC)
        self.refusals += [one for each in self.evidence for one in validity.refusals_of(each, self.policy, now)]
        self.refusals += self.signed.refusals() if self.signed else ()
        self.facts["to"] = f"{destination.repository}:{destination.tag}"
        try:
            tag = Tag.read(self.client.repository(destination, to_write=apply), destination.version)
            self.facts["previous"] = tag.digest
            found = self._find(tag, origin)
        except HarnessError as error:
            self._judge(None)
            if not self.refusals:
                raise
            self.notes.append(f"there may be more reasons: {error.message}")
            return self._outcome("refused")
        self._judge(found)
        if not self._is_there(found, tag):
            self.refusals += tag.objections(self.policy, current)
        if isinstance(found, Local) and apply and not self.refusals:
            self._judge(found := self._export(found))
        if self.refusals or not isinstance(found, Found | Local):
            return self._outcome("refused")
        self._note_what_is_not_proved(found)
        if isinstance(found, Local):
            if not found.is_listed:
                self.notes.append("this engine does not list an image's platforms, so --apply judges them again")
            return self._outcome("planned")
        if not self._is_there(found, tag):
            return self._ship(found, tag, apply)
        if apply:
            self._attest(found, tag, is_new=False)
        return self._outcome("unchanged")

    def _is_there(self, found: Found | Local | Refusal | None, tag: Tag) -> bool:
        if isinstance(found, Found | Local):
            return isinstance(found, Found) and found.contents.digest == tag.digest
        return tag.digest is not None and any(each.report.subject.digest == tag.digest for each in self.evidence)

    @property
    def _usable(self) -> list[Evidence]:
        return [each for each in self.evidence if not not_evidence_because(each.report)]

    def _find(self, tag: Tag, origin: Reference | None) -> Found | Local | Refusal | None:
        # A report of doubtful origin does not get to choose which host is contacted.
        subjects = [each.report.subject for each in self._usable if not each.signature_errors]
        if origin:
            return named(self.client, origin, subjects)
        return locate(self.client, subjects, tag.repository, tag.current) if subjects else None

    def _judge(self, found: Found | Local | Refusal | None) -> None:
        shipment = found.shipment if isinstance(found, Found | Local) else None
        self.refusals += [found] if isinstance(found, Refusal) else []
        self.refusals += coverage.gaps_in(shipment, self._usable, self.policy)
        if shipment:
            platforms = tuple(dict.fromkeys(image.platform for image in shipment.images))
            self.facts.update(digest=shipment.digest, platforms=platforms)
            if "source" not in self.facts or (isinstance(found, Found) and isinstance(found.store, Repository)):
                self.facts["source"] = shipment.name

    def _export(self, local: Local) -> Found | Refusal:
        folder = Path(self.stack.enter_context(tempfile.TemporaryDirectory(prefix="harness-export-")))
        return local.export(folder, lambda doing, size: self.progress(f"{doing}: {format_size(size)} written"))

    def _note_what_is_not_proved(self, found: Found | Local) -> None:
        if untested := coverage.untested(found.shipment, self.evidence):
            platforms = listing(dict.fromkeys(image.platform for image in untested))
            self.notes.append(f"{platforms} ships in the index untested, because the policy does not ask for it")
        if unverified := [each.name for each in self.evidence if each.envelope and not each.signed_by]:
            self.notes.append(f"the signature of {listing(unverified)} was not verified: the policy names no `keys`")
        if discovered := [each.name for each in self.evidence if each.report.scenario.discovered]:
            self.notes.append(f"{listing(discovered)} used discovery, which checks only what it finds in the image")
        if all(each.report.scope != "gpu" for each in self.evidence):
            self.notes.append("the evidence is cpu-only: no GPU qualification is claimed")
        self.notes += self.signed.notes(found.shipment.digest) if self.signed else ()

    def _ship(self, found: Found, tag: Tag, apply: bool) -> Outcome:
        contents, source, destination = found.contents, found.store, tag.repository
        missing = missing_blobs(contents, destination)
        size = sum(blob.size for blob in missing)
        counts = {"present": len(contents.blobs) - len(missing), "missing": len(missing), "missing_bytes": size}
        if not apply:
            return self._outcome("planned", transfer=Transfer(**counts))

        def show(done: int, total: int) -> None:
            self.progress(f"copying: {format_size(done)} of {format_size(total)}")

        copied = copy_blobs(missing, source, destination, show)
        copy_manifests(contents, destination)
        if isinstance(source, Repository) and source.name != destination.name:
            self.facts["carried"], notes = referrers.carry(contents, source, destination)
            self.notes += notes
        statements = self.signed.store_envelopes(contents.root, destination) if self.signed else []
        self._attest(found, tag, is_new=True)
        tag.promote(contents.root)
        transfer = Transfer(**counts, mounted=copied.mounted, uploaded=copied.uploaded, uploaded_bytes=copied.bytes)
        return self._outcome("promoted", transfer=transfer, statements=statements)

    def _attest(self, found: Found, tag: Tag, is_new: bool) -> None:
        if self.signed:
            self.facts["attestations"], notes = self.signed.store_attestations(found.contents, tag.repository, is_new)
            self.notes += notes

    def _outcome(self, result: Result, **more: Any) -> Outcome:
        reports = tuple(each.judged() for each in self.evidence)
        refusals, notes = tuple(dict.fromkeys(self.refusals)), tuple(self.notes)
        checks = (check for each in self.evidence for check in each.report.checks)
        accepted = tuple(dict.fromkeys(finding for check in checks for finding in check.accepted))
        return Outcome(
            result=result, accepted=accepted, reports=reports, refusals=refusals, notes=notes, **self.facts, **more
        )
