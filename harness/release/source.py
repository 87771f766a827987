"""Finds the image that the reports are about: in a registry by digest, or else in the engine by ID."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from harness.model.errors import HarnessError
from harness.model.report import Subject
from harness.registry.client import Client
from harness.registry.contents import Contents, Store, contents_of
from harness.registry.errors import RegistryError
from harness.registry.manifest import Manifest
from harness.registry.platform import canonical
from harness.registry.reference import Reference, parse_reference
from harness.registry.repository import Repository
from harness.release.coverage import Runnable, Shipment
from harness.release.outcome import Refusal, refusal

_ENGINE = "the local engine"
_FULL_ID = re.compile(r"(sha256:)?[0-9a-f]{64}")


@dataclass(frozen=True)
class Found:
    store: Store
    contents: Contents
    was_named: bool = False

    @property
    def shipment(self) -> Shipment:
        images = (Runnable(i.platform, i.built_for, i.digest, i.config_digest) for i in self.contents.images)
        return Shipment(
            f"{self.store.name}@{self.contents.digest}", self.contents.digest, tuple(images), self.was_named
        )


@dataclass(frozen=True)
class Local:
    """An image of the engine. Exporting takes long, so it waits until nothing else refuses."""

    shipment: Shipment
    export: Callable[[Path, Callable[[str, int], None]], "Found | Refusal"]


def named(client: Client, reference: Reference, subjects: Sequence[Subject]) -> Found | Refusal:
    """A tag is read once, and must name the reports' image. A bare repository is searched for their digest."""
    repository = client.repository(reference)
    if not (version := reference.digest or reference.tag or _digest(_main(subjects))):
        summary, fix = "the reports name no digest to look for", f"give --from a tag, like {repository.name}:nightly"
        return refusal("source", summary, "a tag or a digest in --from", repository.name, fix)
    if root := repository.find(version):
        return Found(repository, contents_of(repository, root), was_named=bool(reference.digest or reference.tag))
    name = repository.named(version)
    return refusal("source", f"{name} does not exist", "the qualified image", "nothing", "check --from")


def locate(
    client: Client, subjects: Sequence[Subject], destination: Repository, current: Manifest | None
) -> Found | Local | Refusal:
    subject = _main(subjects)
    if not (digest := _digest(subject)):
        # Compression may differ between machines, but one config is one image.
        if current and current.config and current.config.digest == subject.config_digest:
            return Found(destination, contents_of(destination, current))
        return _in_engine(subject)
    if current and current.digest == digest:
        return Found(destination, contents_of(destination, current))
    names = dict.fromkeys(each.repository for each in subjects if each.repository and _digest(each) == digest)
    places = [client.repository(reference) for name in names if (reference := _repository(name))]
    failure: RegistryError | None = None
    for place in (*places, destination):
        try:
            if root := place.find(digest):
                return Found(place, contents_of(place, root))
        except RegistryError as error:
            failure = failure or error
    # The containerd image store gives a digest to images that were never pushed, and uses it as their ID.
    if subject.id == digest and subject.id != subject.config_digest:
        with suppress(HarnessError):  # the run may have been on a cluster, with no engine here
            if isinstance(local := _in_engine(subject), Local):
                return local
    if failure:
        raise failure
    found = f"nothing in {' or '.join(dict.fromkeys(place.name for place in (*places, destination)))}"
    fix = "if it is kept elsewhere, name that with --from; otherwise build and qualify again"
    return refusal("source", "the qualified digest is not in the registry", digest, found, fix)


def _digest(subject: Subject) -> str:
    return subject.digest or subject.manifest_digest or ""


def _main(subjects: Sequence[Subject]) -> Subject:
    """The one to go by, so that the odd report out is the one that is refused."""
    counts = Counter(_digest(subject) or subject.config_digest for subject in subjects)

    def weight(subject: Subject) -> tuple[bool, bool, int]:
        # One run may have pulled the index, and another the manifest for its own platform.
        is_index = bool(subject.digest) and subject.manifest_digest not in (None, subject.digest)
        return is_index, bool(_digest(subject)), counts[_digest(subject) or subject.config_digest]

    return max(subjects, key=weight, default=Subject())


def _repository(name: str) -> Reference | None:
    try:
        return parse_reference(name)
    except ValueError:
        return None


def _in_engine(subject: Subject) -> Local | Refusal:
    from harness.image.engine import Engine
    from harness.image.export import Export, NotThatImage
    from harness.image.pin import pin

    engine = Engine(otherwise="push the image and name it with --from")
    image_id = subject.id if _FULL_ID.fullmatch(subject.id or "") else subject.config_digest
    if not image_id or not (inspected := engine.inspect_image(image_id)):
        fix = "promote on the machine that qualified it, or push it and name it with --from"
        expected = f"{image_id} in the engine at {engine.address}"
        return refusal("source", "the qualified image is in no registry, and not here", expected, "no such image", fix)
    held = pin(engine, image_id, inspected).subject
    exact_id = f"sha256:{str(held.id).removeprefix('sha256:')}"
    platform = canonical(held.platform or "")
    # Where the engine does not show a digest, the export is what the report is held to.
    image = Runnable(platform, platform, subject.manifest_digest, held.config_digest or subject.config_digest)

    def export(folder: Path, show: Callable[[str, int], None]) -> Found | Refusal:
        store = Export(_ENGINE, folder, show)
        store.fill(engine, exact_id)
        try:
            return Found(store, contents_of(store, store.root(exact_id, subject.config_digest)))
        except NotThatImage as error:
            summary, fix = "the engine's image is not the qualified one", "build and qualify the image again"
            return refusal("digest", summary, f"config {subject.config_digest}", error.message, fix)

    return Local(Shipment(f"{exact_id} in {_ENGINE}", subject.digest, (image,)), export)
