"""Resolves a reference, once, to the image that the whole run is about."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from harness.image.engine import ENGINE_FAULTS, Engine
from harness.model.errors import HarnessError
from harness.model.image import ImageConfig
from harness.model.report import Subject
from harness.registry.platform import canonical
from harness.registry.reference import is_image_id, is_short_name, parse_reference

if TYPE_CHECKING:
    from harness.registry.contents import Contents, Image

_Digests = dict[str, str | None]


@dataclass(frozen=True)
class Pinned:
    id: str
    subject: Subject
    config: ImageConfig
    layer_count: int | None = None


def pin(engine: Engine, reference: str, inspected: dict[str, Any], ask_registry: bool = False) -> Pinned:
    """`ask_registry` says that the reference's registry is known to have the image."""
    platform = "/".join(filter(None, (inspected.get(key) for key in ("Os", "Architecture", "Variant"))))
    subject = Subject(reference=reference, id=inspected["Id"], platform=platform, size=inspected.get("Size"))
    digests = _in_containerd_store if engine.has_containerd_store else _in_classic_store
    subject = subject.model_copy(update=digests(engine, reference, inspected, ask_registry))
    diff_ids = list(inspected["RootFS"].get("Layers") or ()) if inspected.get("RootFS") else None
    if ask_registry and subject.repository and not (subject.manifest_digest and subject.config_digest):
        subject = _with_manifest(subject, diff_ids)
    config = ImageConfig.of(inspected.get("Config") or {}, platform)
    return Pinned(inspected["Id"], subject, config, None if diff_ids is None else len(diff_ids))


def is_in_its_registry(engine: Engine, reference: str, digest: str) -> bool:
    """Only a registry that the reference names is asked: the name of a local build is not sent to Docker Hub."""
    if is_image_id(reference) or is_short_name(reference):
        return False
    return _descriptor(engine, f"{parse_reference(reference).repository}@{digest}").get("digest") == digest


def _in_classic_store(engine: Engine, reference: str, inspected: dict[str, Any], ask_registry: bool) -> _Digests:
    """The ID is the config's digest, and only a pull or a push gives a RepoDigest."""
    repository, digests = _registry_identity(reference, inspected.get("RepoDigests") or [])
    descriptor = {}
    if len(digests) > 1:
        # One image can be in a repository under several digests: last night's index, tonight's, its own manifest.
        descriptor = _descriptor(engine, reference) or _tag_in_registry(reference)
    elif digests and ask_registry:
        descriptor = _descriptor(engine, f"{repository}@{digests[0]}")
    digest = descriptor["digest"] if descriptor.get("digest") in digests else next(iter(digests), None)
    manifest = digest if _is_manifest(descriptor) and descriptor.get("digest") == digest else None
    return {"config_digest": inspected["Id"], "repository": repository, "digest": digest, "manifest_digest": manifest}


def _in_containerd_store(engine: Engine, reference: str, inspected: dict[str, Any], ask_registry: bool) -> _Digests:
    """The ID is the digest that the image has, or will have, in any registry. A RepoDigest proves no push."""
    repository, _ = _registry_identity(reference, inspected.get("RepoDigests") or [])
    descriptor = inspected.get("Descriptor") or {}
    if descriptor and not _is_manifest(descriptor):
        descriptor = _child_that_runs(engine, inspected)
    return {
        "repository": repository if ask_registry else None,
        "digest": inspected["Id"],
        "manifest_digest": descriptor.get("digest"),
    }


def _child_that_runs(engine: Engine, inspected: dict[str, Any]) -> dict[str, Any]:
    """Nothing, where the engine holds several that it might pick."""
    held = [
        each for each in engine.manifests_of(inspected["Id"]) or () if each["Available"] and each["Kind"] == "image"
    ]
    if len(held) > 1:
        held = [each for each in held if each["ImageData"]["Platform"].get("architecture") == engine.architecture]
        held = held if inspected.get("Architecture") == engine.architecture else []
    return dict(held[0]["Descriptor"]) if len(held) == 1 else {}


def _is_manifest(descriptor: dict[str, Any]) -> bool:
    return "manifest.v" in descriptor.get("mediaType", "")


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


def _with_manifest(subject: Subject, diff_ids: list[str] | None) -> Subject:
    """The engine does not say which child of an index it pulled, so the registry is asked."""

    def fits(image: "Image") -> bool:
        if subject.config_digest:
            return image.config_digest == subject.config_digest
        if subject.manifest_digest:
            return image.digest == subject.manifest_digest
        # Among an index's variants, an engine may describe one and run another, so all three must agree.
        rootfs = image.config.get("rootfs")
        has_the_layers = isinstance(rootfs, dict) and (rootfs.get("diff_ids") or []) == diff_ids
        return has_the_layers and image.platform == image.built_for == canonical(subject.platform or "")

    images = contents.images if (contents := _resolved(f"{subject.repository}@{subject.digest}")) else ()
    fitting = list(filter(fits, images))
    if len({image.digest for image in fitting}) != 1:
        return subject
    return subject.model_copy(update={"manifest_digest": fitting[0].digest, "config_digest": fitting[0].config_digest})


def _descriptor(engine: Engine, name: str) -> dict[str, Any]:
    try:
        found: dict[str, Any] = engine.api.inspect_distribution(name)["Descriptor"]
    except ENGINE_FAULTS:
        return {}  # the manifest digest stays unknown, and the report says null
    return found
