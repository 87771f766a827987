"""Finds the image that the reports are about: in a registry by digest, or else in the engine by ID."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness.model.errors import HarnessError
from harness.model.report import Subject
from harness.registry.client import Client
from harness.registry.contents import Contents, Store, contents_of
from harness.registry.errors import Denied, RegistryError
from harness.registry.manifest import Manifest, Platform
from harness.registry.platform import canonical, family
from harness.registry.reference import Reference, is_image_id, is_short_name, parse_reference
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
    is_listed: bool = True  # False if the ID may hold platforms that only the export will show


def named(client: Client, reference: Reference, subjects: Sequence[Subject]) -> Found | Refusal:
    """A tag is read once, and must name the reports' image. A bare repository is searched for their digest."""
    repository = client.repository(reference)
    if not (version := reference.digest or reference.tag or _digest(_main(subjects))):
        summary, fix = "the reports name no digest to look for", f"give --from a tag, like {repository.name}:nightly"
        return refusal("source", summary, "a tag or a digest in --from", repository.name, fix)
    was_named = bool(reference.digest or reference.tag)
    root = repository.find(version)
    if not (root or was_named) and (manifest := _main(subjects).manifest_digest) not in (None, version):
        root, was_named = repository.find(str(manifest)), True  # a mirror may keep only one platform of an index
    if root:
        return Found(repository, contents_of(repository, root), was_named)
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
    about = [each for each in subjects if _digest(each) == digest]
    likely, on_docker_hub = ([client.repository(name) for name in names] for names in _repositories(about))
    search = _Search(digest)
    if found := search.among([*likely, destination]):
        return found

    def elsewhere() -> Found | None:
        return search.among(on_docker_hub, are_guesses=True)

    if subject.is_from_containerd_store:  # it may never have been pushed
        with suppress(HarnessError):  # the run may have been on another machine, with no engine here
            if not isinstance(local := _in_engine(subject, about, elsewhere), Refusal):
                return local
    return elsewhere() or search.refusal()


@dataclass
class _Search:
    digest: str
    asked: list[str] = field(default_factory=list)
    failure: RegistryError | None = None
    unanswered: list[str] = field(default_factory=list)

    def among(self, places: Sequence[Repository], are_guesses: bool = False) -> Found | None:
        for place in places:
            try:
                if root := place.find(self.digest):
                    return Found(place, contents_of(place, root))
                self.asked.append(place.name)
            except Denied as error:  # Docker Hub's answer for a repository that does not exist
                self.unanswered += [error.message]
                self.failure = self.failure or (None if are_guesses else error)
            except RegistryError as error:
                self.failure = self.failure or error
        return None

    def refusal(self) -> Refusal:
        if self.failure:
            raise self.failure
        found = "\n".join([f"nothing in {' or '.join(dict.fromkeys(self.asked))}", *self.unanswered])
        fix = "if it is kept elsewhere, name that with --from; otherwise build and qualify again"
        return refusal("source", "the qualified digest is not in the registry", self.digest, found, fix)


def _repositories(subjects: Sequence[Subject]) -> tuple[list[Reference], list[Reference]]:
    """Those to ask first, and those that only a short name points to: that may be a local build's."""
    likely: dict[str, Reference] = {}
    guessed: dict[str, Reference] = {}
    for each in subjects:
        with suppress(ValueError):
            if not each.is_from_containerd_store or (each.repository and each.config_digest):
                name, is_guess = each.repository, False
            else:  # the run did not see it in a registry, though it may have been pushed since
                name = each.repository or each.reference
                is_guess = bool(each.reference and is_short_name(each.reference))
            if name and not is_image_id(name):
                reference = parse_reference(name)
                (guessed if is_guess else likely)[reference.repository] = reference
    return list(likely.values()), [reference for name, reference in guessed.items() if name not in likely]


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


def _in_engine(
    subject: Subject, about: Sequence[Subject] = (), elsewhere: Callable[[], Found | None] = lambda: None
) -> Found | Local | Refusal:
    """`elsewhere` is for an index of which the engine pulled only one platform."""
    from harness.image.engine import Engine
    from harness.image.export import Export, NotThatImage, NotWhole
    from harness.image.pin import pin

    engine = Engine(otherwise="push the image and name it with --from")
    image_id = subject.id if _FULL_ID.fullmatch(subject.id or "") else subject.config_digest
    if not image_id or not (inspected := engine.inspect_image(image_id)):
        fix = "promote on the machine that qualified it, or push it and name it with --from"
        expected = f"{image_id} in the engine at {engine.address}"
        return refusal("source", "the qualified image is in no registry, and not here", expected, "no such image", fix)
    held = pin(engine, image_id, inspected).subject
    exact_id = f"sha256:{str(held.id).removeprefix('sha256:')}"
    listed = engine.manifests_of(exact_id) if engine.has_containerd_store else None
    if not all(each["Available"] for each in listed or ()) and (found := elsewhere()):
        return found

    def export(folder: Path, show: Callable[[str, int], None]) -> Found | Refusal:
        store = Export(_ENGINE, folder, show)
        store.fill(engine, exact_id)
        try:
            contents = contents_of(store, store.root(exact_id, subject.config_digest))
            store.require(contents.blobs)
        except NotThatImage as error:
            summary, fix = "the engine's image is not the qualified one", "build and qualify the image again"
            return refusal("digest", summary, f"config {subject.config_digest}", error.message, fix)
        except NotWhole:
            if found := elsewhere():
                return found
            raise
        return Found(store, contents)

    images = _images_in_engine(held, listed, about or [subject])
    is_complete = listed is not None or not engine.has_containerd_store
    return Local(Shipment(f"{exact_id} in {_ENGINE}", subject.digest, images), export, is_complete)


def _images_in_engine(
    held: Subject, listed: Sequence[Mapping[str, Any]] | None, reported: Sequence[Subject]
) -> tuple[Runnable, ...]:
    """What the engine does not show is taken from the reports, and the export is what they are then held to."""
    shown: list[tuple[str, str | None]]
    if listed is not None:
        images = (each for each in listed if each["Kind"] == "image")
        shown = [(str(Platform.model_validate(each["ImageData"]["Platform"])), each["ID"]) for each in images]
    else:
        named = [held, *(reported if held.is_from_containerd_store else ())]
        shown = [(platform, None) for platform in dict.fromkeys(canonical(each.platform or "") for each in named)]

    def runnable(platform: str, digest: str | None) -> Runnable:
        own = [each for each in reported if family(each.platform or "") == family(platform)] or reported
        manifest = digest or next(filter(None, (each.manifest_digest for each in own)), None)
        configs = (each.config_digest for each in (held, *own) if each.manifest_digest in (None, manifest))
        return Runnable(platform, platform, manifest, next(filter(None, configs), None))

    return tuple(runnable(*each) for each in shown)
