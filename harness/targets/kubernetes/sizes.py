"""An image's size as its registry has it. A node does not say what it takes unpacked."""

from contextlib import closing
from typing import TYPE_CHECKING

from harness.model.report import Contents, Layer
from harness.registry.client import Client
from harness.registry.reference import parse_reference
from harness.targets.kubernetes.image import PodImage

if TYPE_CHECKING:
    from harness.image.waste import Waste


def by_layer(image: PodImage) -> Contents | None:
    if not image.config:
        return None
    layers = tuple(
        Layer(step=step, size=layer.size, command=command)
        for layer, (step, command) in zip(image.layers, image.steps, strict=True)
    )
    return Contents(size=sum(layer.size for layer in layers), compressed=True, layer_count=len(layers), layers=layers)


def waste_in_registry(image: PodImage, timeout: float) -> "Waste | None":
    from harness.image.waste import Lister, waste

    if not image.config:
        return None
    lister, listed = Lister(timeout), []
    with closing(Client(image.registry)) as client:
        repository = client.repository(parse_reference(image.name))
        for layer in image.layers:
            with closing(repository.chunks(layer)) as chunks:
                listed.append(lister.entries(chunks, layer.digest))
                for _ in lister.in_time(chunks):  # its digest is checked at its end
                    pass
    return waste(listed, image.steps)
