"""Resolves a reference, once, to the image that the whole run is about."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from harness.image.engine import ENGINE_FAULTS, Engine
from harness.model.errors import HarnessError
from harness.model.image import ImageConfig
from harness.model.report import Subject
from harness.registry.platform import canonical
from harness.registry.reference import is_image_id, parse_reference

if TYPE_CHECKING:
    from harness.registry.contents import Contents


@dataclass(frozen=True)
class Pinned:
    id: str
    subject: Subject
    config: ImageConfig
    layer_count: int | None = None


def pin(engine: Engine, reference: str, inspected: dict[str, Any], ask_registry: bool = False) -> Pinned:
    repository, digests = _registry_identity(reference, inspected.get("RepoDigests") or [])
    descriptor = inspected.get("Descriptor") or {}
    if len(digests) > 1 and not descriptor:
        # One image can be in a repository under several digests: last night's index, tonight's, its own manifest.
        descriptor = _descriptor(engine, reference) or _tag_in_registry(reference)
    elif digests and ask_registry and not descriptor:
        descriptor = _descriptor(engine, f"{repository}@{digests[0]}")
    digest = descriptor["digest"] if descriptor.get("digest") in digests else next(iter(digests), None)
    is_single = "manifest.v" in descriptor.get("mediaType", "") and descriptor.get("digest") == digest
    # Under the containerd image store the ID is a manifest's or an index's digest, not the config's.
    id_is_config = "io.containerd.snapshotter" not in str(engine.info.get("DriverStatus"))
    platform = "/".join(filter(None, (inspected.get(key) for key in ("Os", "Architecture", "Variant"))))
    subject = Subject(
        reference=reference,
        id=inspected["Id"],
        config_digest=inspected["Id"] if id_is_config else (descriptor.get("annotations") or {}).get("config.digest"),
        repository=repository,
        digest=digest,
        manifest_digest=digest if is_single else None,
        platform=platform,
        size=inspected.get("Size"),
    )
    if digest and ask_registry and not is_single:
        subject = _with_manifest(subject)
    layer_count = len(inspected["RootFS"].get("Layers") or ()) if inspected.get("RootFS") else None
    return Pinned(inspected["Id"], subject, ImageConfig.of(inspected.get("Config") or {}, platform), layer_count)


def _registry_identity(reference: str, repo_digests: list[str]) -> tuple[str | None, list[str]]:
    """The digests in the reference's own repository: the same image has other digests elsewhere."""
    if is_image_id(reference):
        return None, []
    wanted = parse_reference(reference)
    known = (parse_reference(text) for text in repo_digests if not text.startswith("<"))
    digests = [each.version for each in known if each.repository == wanted.repository]
    digests = [digest for digest in digests if wanted.digest in (None, digest)]
    return wanted.repository if digests else None, digests


def _resolved(name: str) -> "Contents | None":
    from harness.registry.client import resolve
    from harness.registry.connection import Settings

    try:
        return resolve(parse_reference(name), Settings(retries=0))
    except HarnessError:
        return None  # the manifest digest stays unknown, and `promote` finds it by the config or the platform


def _tag_in_registry(reference: str) -> dict[str, Any]:
    """For an engine that cannot look a tag up."""
    return contents.root.as_descriptor() if (contents := _resolved(reference)) else {}


def _with_manifest(subject: Subject) -> Subject:
    """The engine does not say which child of an index it pulled, so the registry is asked."""
    images = contents.images if (contents := _resolved(f"{subject.repository}@{subject.digest}")) else ()
    platform = canonical(subject.platform or "")
    fitting = [image for image in images if image.config_digest == subject.config_digest]
    fitting = fitting if subject.config_digest else [image for image in images if image.platform == platform]
    if len({image.digest for image in fitting}) != 1:
        return subject
    return subject.model_copy(update={"manifest_digest": fitting[0].digest, "config_digest": fitting[0].config_digest})


def _descriptor(engine: Engine, name: str) -> dict[str, Any]:
    try:
        found: dict[str, Any] = engine.api.inspect_distribution(name)["Descriptor"]
    except ENGINE_FAULTS:
        return {}  # the manifest digest stays unknown, and the report says null
    return found
