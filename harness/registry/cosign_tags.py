"""Where cosign 2 keeps what it signs: one layer for each, in images that are tagged sha256-DIGEST.sig and .att."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from harness.registry.manifest import OCI_CONFIG, OCI_MANIFEST, compose
from harness.registry.referrers import fallback_tag, put_content
from harness.registry.repository import Repository

_SIGNATURE = {"dev.cosignproject.cosign/signature": ""}  # required, and empty where the layer holds its own


def is_signed(repository: Repository, digest: str) -> bool:
    return any(repository.find(fallback_tag(digest) + suffix) for suffix in (".sig", ".att"))


def annotations(repository: Repository, digest: str) -> list[dict[str, str]]:
    """Of each attestation."""
    return [found for layer in _layers(repository, digest) if isinstance(found := layer.get("annotations"), dict)]


def add_attestations(
    repository: Repository, digest: str, media_type: str, new: Sequence[tuple[bytes, Mapping[str, str]]]
) -> None:
    """Each is its content and its annotations."""
    added = [put_content(repository, media_type, data) | {"annotations": {**_SIGNATURE, **more}} for data, more in new]
    layers = [*_layers(repository, digest), *added]
    config = {"architecture": "", "os": "", "rootfs": {"type": "layers", "diff_ids": [one["digest"] for one in layers]}}
    image = compose(
        OCI_MANIFEST, config=put_content(repository, OCI_CONFIG, json.dumps(config).encode()), layers=layers
    )
    repository.put_tag(image, fallback_tag(digest) + ".att")


def _layers(repository: Repository, digest: str) -> list[dict[str, Any]]:
    image = repository.find(fallback_tag(digest) + ".att")
    return json.loads(image.raw)["layers"] if image and image.layers else []
