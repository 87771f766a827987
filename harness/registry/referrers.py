"""What is stored beside an image: signatures, statements, SBOMs. They belong to a repository, not to a digest."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from harness.registry.contents import Contents, contents_of
from harness.registry.copy import copy_blobs, copy_manifests, missing_blobs
from harness.registry.errors import NotFound, RegistryError
from harness.registry.manifest import OCI_INDEX, OCI_MANIFEST, Descriptor, Manifest, compose, describe, digest_of
from harness.registry.repository import Chunks, Repository

_EMPTY_TYPE, _EMPTY = "application/vnd.oci.empty.v1+json", b"{}"
_COSIGN_SUFFIXES = (".sig", ".att", ".sbom")
_MOST_CARRIED = 1000
_TRIES = 4


def attach(
    repository: Repository,
    subject: Manifest,
    artifact_type: str,
    media_type: str,
    content: bytes,
    annotations: Mapping[str, str],
) -> str:
    """Returns the artifact's digest, which is the same each time for the same content."""
    artifact = compose(
        OCI_MANIFEST,
        artifactType=artifact_type,
        config=put_content(repository, _EMPTY_TYPE, _EMPTY),
        layers=[put_content(repository, media_type, content)],
        subject=subject.as_descriptor(),
        annotations=dict(annotations),
    )
    _put_referrer(repository, subject.digest, artifact)
    return artifact.digest


def note(repository: Repository, artifact_type: str, annotations: Mapping[str, str]) -> Manifest:
    """An artifact that is only its annotations, ready to be tagged."""
    empty = put_content(repository, _EMPTY_TYPE, _EMPTY)
    return compose(
        OCI_MANIFEST, artifactType=artifact_type, config=empty, layers=[empty], annotations=dict(annotations)
    )


def put_content(repository: Repository, media_type: str, content: bytes) -> dict[str, Any]:
    """Returns the blob's descriptor."""
    described = describe(media_type, digest_of(content), len(content))
    if not repository.has_blob(blob := Descriptor.model_validate(described)):
        repository.put_blob(blob, partial(_whole, content))
    return described


def referrers(repository: Repository, digest: str) -> list[Descriptor]:
    if (listed := repository.referrers(digest)) is not None:
        return listed
    index = repository.find(fallback_tag(digest))
    return list(index.children) if index else []


def artifacts(repository: Repository, digest: str) -> list[Manifest]:
    """The referrers that still exist. Some clients list them with no annotations, or under the wrong type."""
    return [found for each in referrers(repository, digest)[:_MOST_CARRIED] if (found := repository.find(each.digest))]


def carry(contents: Contents, source: Repository, destination: Repository) -> tuple[int, list[str]]:
    """Copies what refers to an image, and what refers to that. Returns how many, and notes on what was left."""
    subjects = [manifest.digest for manifest in contents.manifests]
    carried, notes = 0, []
    for digest in subjects:
        found = [referrer.digest for referrer in referrers(source, digest) if referrer.digest not in subjects]
        if len(subjects) + len(found) > _MOST_CARRIED:
            raise RegistryError(f"more than the limit of {_MOST_CARRIED} artifacts refer to {source.named(digest)}")
        for referrer in dict.fromkeys(found):
            try:
                _put_referrer(destination, digest, _copied(source.manifest(referrer), source, destination))
            except NotFound:
                notes.append(f"{source.named(referrer)} is listed beside the image, but is gone; it was not copied")
            else:
                subjects.append(referrer)
                carried += 1
    for tag in (fallback_tag(each.digest) + suffix for each in contents.manifests for suffix in _COSIGN_SUFFIXES):
        if not (theirs := source.find(tag)):
            continue
        if not (ours := destination.find(tag)):
            destination.put_manifest(_copied(theirs, source, destination), tag)
            carried += 1
        elif ours.digest != theirs.digest and not (tag.endswith(".att") and set(theirs.layers) <= set(ours.layers)):
            notes.append(f"{destination.named(tag)} exists and differs from the source's; it was left as it is")
    return carried, notes


def _copied(root: Manifest, source: Repository, destination: Repository) -> Manifest:
    contents = contents_of(source, root)
    copy_blobs(missing_blobs(contents, destination), source, destination)
    copy_manifests(contents, destination)
    return root


def _put_referrer(repository: Repository, subject: str, artifact: Manifest) -> None:
    """Without the referrers API, the client keeps the list under a tag. Writers can race, so it is read back."""
    if repository.put_manifest(artifact):
        return
    tag = fallback_tag(subject)
    kind = artifact.artifact_type or (artifact.config and artifact.config.media_type)
    extras = {"artifactType": kind, "annotations": artifact.annotations}
    entry = artifact.as_descriptor() | {key: value for key, value in extras.items() if value}
    for _ in range(_TRIES):
        index = repository.find(tag)
        if index and index.media_type != OCI_INDEX:
            raise RegistryError(f"{repository.named(tag)} should list referrers, but is no index", "remove that tag")
        if index and any(child.digest == artifact.digest for child in index.children):
            return
        # One that was deleted or collected would make the registry refuse the whole list.
        entries = (json.loads(index.raw).get("manifests") or []) if index else []
        kept = [other for other in entries if repository.find(other["digest"])]
        repository.put_manifest(compose(OCI_INDEX, manifests=[*kept, entry]), tag)
    raise RegistryError(f"another writer keeps changing {repository.named(tag)}", "run the same command again")


def fallback_tag(digest: str) -> str:
    algorithm, _, digits = digest.partition(":")
    return f"{algorithm}-{digits[:64]}"


def _whole(data: bytes) -> Chunks:
    yield data
