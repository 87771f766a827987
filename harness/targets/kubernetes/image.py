"""Pins a reference to one image, and confirms that each container really runs that image."""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from harness.cluster.connection import Object
from harness.image.remote import RemoteImage
from harness.model.errors import HarnessError
from harness.model.report import Subject
from harness.registry.client import resolve
from harness.registry.connection import Settings
from harness.registry.errors import RegistryError
from harness.registry.reference import parse_reference


@dataclass(frozen=True)
class PodImage(RemoteImage):
    chosen_architecture: str | None = None  # where the config is unknown

    @property
    def architecture(self) -> str | None:
        return self.config.platform.split("/")[1] if self.config else self.chosen_architecture

    def confirmed(self, status: Object, is_alias: Callable[[str], bool]) -> "PodImage":
        """By a running container's status. The first one settles a tag that no registry could.

        `is_alias` asks the node whether a digest is its other name for this image.
        """
        repository, running = reported(status.get("imageID", ""))
        subject = self.subject
        if not running:
            raise HarnessError("the node does not say which image it runs: the container has no imageID")
        if not subject.id:
            if repository and parse_reference(repository).repository == subject.repository:
                found = {"id": running, "digest": running}
                return replace(self, name=f"{subject.repository}@{running}", subject=subject.model_copy(update=found))
            return replace(self, subject=subject.model_copy(update={"id": running, "repository": None}))
        known = {subject.id, subject.digest, subject.manifest_digest, subject.config_digest} - {None}
        if running in known or status.get("image") in known:
            return self
        if self._is_another_name(repository, running) or is_alias(running):
            return self
        fix = "see whether an admission webhook rewrites images; no verdict can be given on another image"
        raise HarnessError(f"the pod runs {status['imageID']}, and not {self.name}", fix)

    def _is_another_name(self, repository: str, digest: str) -> bool:
        """containerd reports the first digest under which it got the image, which may be another repository's."""
        with suppress(RegistryError, ValueError):
            if self.config:  # only the registry that the user named is asked
                reference = parse_reference(f"{repository}@{digest}")
                own = parse_reference(self.name)
                reference = reference if reference.registry == own.registry else replace(own, digest=digest)
                image = resolve(reference, self.registry).image_for(self.config.platform)
                return bool(image and image.config_digest == self.subject.config_digest)
        return False


def reported(image_id: str) -> tuple[str, str]:
    """The repository, if any, and the digest of an `imageID`. CRI-O may give the config's digest as bare hex."""
    repository, _, digest = image_id.rpartition("://")[2].rpartition("@")
    return repository, f"sha256:{digest}" if re.fullmatch(r"[0-9a-f]{64}", digest) else digest


def pin(reference: str, architectures: Sequence[str], registry: Settings | None = None) -> PodImage:
    """Raises RegistryError."""
    fix = "select nodes of the image's architecture with `node_selector`, or build it for these"
    return PodImage.pin(reference, architectures, registry, fix)


def unread(reference: str, architectures: Sequence[str] = ()) -> PodImage:
    """For an image whose registry only the nodes can read.

    An index has one digest on every architecture, so pods on two of them would pass for pods of one image.
    """
    wanted = parse_reference(reference)
    subject = Subject(reference=reference, id=wanted.digest, repository=wanted.repository, digest=wanted.digest)
    name = f"{wanted.repository}{'@' if wanted.digest else ':'}{wanted.version}"
    return PodImage(name, subject, chosen_architecture=architectures[0] if len(architectures) > 1 else None)
