"""An image in a registry, for a target that has no engine: pinned, and measured as the registry has it."""

from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from harness.model.errors import HarnessError
from harness.model.image import ImageConfig, steps_with_layers
from harness.model.report import Contents, Layer, Subject
from harness.model.units import listing
from harness.registry.client import Client, resolve
from harness.registry.connection import Settings
from harness.registry.manifest import Descriptor
from harness.registry.reference import parse_reference

if TYPE_CHECKING:
    from harness.image.waste import Waste


@dataclass(frozen=True)
class RemoteImage:
    name: str  # by the digest of its platform's manifest, once it is pinned
    subject: Subject
    config: ImageConfig | None = None  # None where only the nodes can read the registry
    history: tuple[str, ...] | None = None
    registry: Settings | None = None
    layers: tuple[Descriptor, ...] = ()
    steps: tuple[tuple[int, str], ...] = ()  # the number and command of the build step behind each layer

    @classmethod
    def pin(cls, reference: str, architectures: Sequence[str], registry: Settings | None, fix: str) -> Self:
        """For the first of the nodes' architectures that the image has; `fix` is for none. Raises RegistryError."""
        wanted = parse_reference(reference)
        contents = resolve(wanted, registry)
        fitting = (contents.image_for(f"linux/{name}") for name in architectures or ("amd64", "arm64"))
        if not (image := next(filter(None, fitting), None)):
            has = listing(image.platform for image in contents.images) or "no platform"
            raise HarnessError(f"{reference} is for {has}, and the nodes are {listing(architectures) or 'not'}", fix)
        subject = Subject(
            reference=reference,
            id=image.config_digest,
            config_digest=image.config_digest,
            repository=wanted.repository,
            digest=contents.digest,
            manifest_digest=image.digest,
            platform=image.platform,
        )
        try:
            config = ImageConfig.of(image.config.get("config") or {}, image.platform)
            history = tuple(str(step.get("created_by") or "") for step in image.config.get("history") or ())
        except (AttributeError, TypeError):
            raise HarnessError(f"the config of {reference} is malformed", "build and push it again") from None
        steps = tuple(steps_with_layers(image.config.get("history"), len(layers := image.manifest.layers)))
        return cls(f"{wanted.repository}@{image.digest}", subject, config, history, registry, layers, steps)

    def by_layer(self) -> Contents | None:
        if not self.config:
            return None
        layers = tuple(
            Layer(step=step, size=layer.size, command=command)
            for layer, (step, command) in zip(self.layers, self.steps, strict=True)
        )
        size = sum(layer.size for layer in layers)
        return Contents(size=size, compressed=True, layer_count=len(layers), layers=layers)

    def waste(self, timeout: float) -> "Waste | None":
        from harness.image.waste import Lister, waste

        if not self.config:
            return None
        lister, listed = Lister(timeout), []
        with closing(Client(self.registry)) as client:
            repository = client.repository(parse_reference(self.name))
            for layer in self.layers:
                with closing(repository.chunks(layer)) as chunks:
                    listed.append(lister.entries(chunks, layer.digest))
                    for _ in lister.in_time(chunks):  # its digest is checked at its end
                        pass
        return waste(listed, self.steps)
