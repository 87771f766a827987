"""Points a tag back at what it named before its present digest was promoted. It needs only the registry."""

from contextlib import closing

from harness.model.units import listing
from harness.registry.client import Client
from harness.registry.connection import Settings
from harness.registry.contents import contents_of
from harness.registry.copy import missing_blobs
from harness.registry.errors import NotFound
from harness.registry.manifest import Manifest
from harness.release.outcome import Outcome, Refusal, Result, refusal
from harness.release.policy import Policy, default_policy
from harness.release.tag import Tag, check_current, parse_destination
from harness.release.trail import Trail, list_name, record_name

_BY_REPORTS = "promote the image that you want, with its reports"


def roll_back(
    to: str,
    policy: Policy | None = None,
    *,
    apply: bool = False,
    current: str | None = None,
    settings: Settings | None = None,
) -> Outcome:
    destination = parse_destination(to)
    check_current(current)
    with closing(Client(settings)) as client:
        tag = Tag.read(client.repository(destination, to_write=apply), destination.version)
        trail = tag.trail()
        refusals = list(tag.objections(policy or default_policy(), current))
        earlier = _whole(tag, trail.previous) if trail.previous else _no_record(tag, trail)
        if isinstance(earlier, Refusal):
            refusals.append(earlier)
        elif apply and not refusals:
            tag.roll_back(earlier, trail)
    result: Result = "refused" if refusals else "rolled-back" if apply else "planned"
    return Outcome(
        result=result, rollback=True, to=str(tag), digest=trail.previous, previous=tag.digest, refusals=(*refusals,)
    )


def _no_record(tag: Tag, trail: Trail) -> Refusal:
    if not tag.digest:
        return refusal("rollback", f"{tag} does not exist", "a tag that was promoted", "nothing", "check --to")
    record = list_name(tag.name) if tag.digest in trail.listed[-2:] else record_name(tag.name, tag.digest)
    expected = f"an earlier image in the record {tag.repository.named(record)}"
    found = f"none: {tag.digest} is the first image on record, or was not put there by `harness promote`"
    return refusal("rollback", f"nothing is recorded before what {tag} names", expected, found, _BY_REPORTS)


def _whole(tag: Tag, digest: str) -> Manifest | Refusal:
    """Retention rules delete untagged manifests and their layers, even those that an index still names."""
    try:
        earlier = tag.repository.manifest(digest)
        if not (gone := missing_blobs(contents_of(tag.repository, earlier), tag.repository)):
            return earlier
        found = f"no {listing((blob.digest for blob in gone), 3)}"
    except NotFound as error:
        found = error.message
    return refusal("rollback", "the previous image is no longer whole", f"all of {digest}", found, _BY_REPORTS)
