"""Pins the reference once for every cluster, and knows the digests under which a node may report it."""

import re
import threading
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace

from harness.model.errors import HarnessError, InputError
from harness.registry.client import resolve
from harness.registry.connection import Settings
from harness.registry.contents import Contents
from harness.registry.errors import RegistryError
from harness.registry.manifest import DIGEST
from harness.registry.reference import Reference, is_image_id, parse_reference


@dataclass(frozen=True)
class Image:
    reference: Reference
    digest: str
    contents: Contents | None  # unknown where only the nodes can read the registry
    registry: Settings
    _twins: dict[str, bool] = field(default_factory=dict)

    @property
    def pinned(self) -> str:
        return f"{self.reference.repository}@{self.digest}"

    @property
    def platforms(self) -> list[str]:
        return sorted({image.platform for image in self.contents.images}) if self.contents else []

    def runs_on(self, platform: str) -> bool:
        return self.contents is None or self.contents.image_for(platform) is not None

    def is_named_by(self, digest: str) -> bool:
        """A runtime keeps one image for each config, and reports the first digest that it pulled it by."""
        if digest == self.digest or self.contents is None:
            return digest == self.digest
        configs = {image.config_digest for image in self.contents.images}
        if digest in configs or any(digest == manifest.digest for manifest in self.contents.manifests):
            return True
        if not re.fullmatch(DIGEST, digest):
            return False
        if digest not in self._twins:
            try:
                other = resolve(replace(self.reference, digest=digest), replace(self.registry, retries=1))
                self._twins[digest] = any(image.config_digest in configs for image in other.images)
            except RegistryError:
                self._twins[digest] = False
        return self._twins[digest]


class Pin:
    """The first cluster that answers has the tag read, and the others get the same answer."""

    def __init__(self, text: str, plain_http: Collection[str], note: Callable[[str], None]) -> None:
        if is_image_id(text):
            raise InputError(f"'{text}' is the ID of a local image, which no node can pull", "push it to a registry")
        try:
            self._reference = parse_reference(text)
        except ValueError as error:
            raise InputError(f"--image: {error}") from None
        self._settings = Settings(plain_http=plain_http, retries=1 if self._reference.digest else 4)
        self._note = note
        self._lock = threading.Lock()
        self._error: HarnessError | None = None
        self.image: Image | None = None

    def get(self) -> Image:
        with self._lock:
            if self._error:
                raise self._error
            try:
                self.image = self.image or self._read()
            except HarnessError as error:
                self._error = error
                raise
            return self.image

    def _read(self) -> Image:
        reference = self._reference
        try:
            contents = resolve(reference, self._settings)
        except RegistryError as error:
            if not reference.digest:
                fix = "if only the nodes can read the registry, name the image by its digest"
                raise HarnessError(error.message, "; ".join(filter(None, (error.fix, fix)))) from None
            # The nodes have their own credentials, mirrors and routes.
            self._note(f"the image's platform was not checked: {error.message}")
            return Image(reference, reference.digest, None, self._settings)
        if not contents.images:
            raise HarnessError(f"{reference.repository}@{contents.digest} holds no image that a node could run")
        return Image(reference, contents.digest, contents, self._settings)
