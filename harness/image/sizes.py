"""The size of each layer, as the engine has recorded it."""

from harness.image.engine import Engine
from harness.image.pin import Pinned
from harness.model.report import Contents, Layer


def by_layer(engine: Engine, image: Pinned) -> Contents:
    history = engine.call("read the image's history", lambda: engine.api.history(image.id)) or []
    if len(history) < (image.layer_count or 0):  # some builders write none
        # The containerd image store's own figure is, or includes, the compressed size.
        return Contents(size=None if engine.has_containerd_store else image.subject.size, layer_count=image.layer_count)
    layers = tuple(
        Layer(step=number, size=step["Size"], command=str(step.get("CreatedBy") or step.get("Comment") or ""))
        for number, step in enumerate(reversed(history), 1)
        if (step.get("Size") or 0) > 0
    )
    return Contents(size=sum(layer.size for layer in layers), layer_count=image.layer_count, layers=layers)


def history(engine: Engine, image: Pinned) -> list[str]:
    """The command of each build step, oldest first."""
    steps = engine.call("read the image's history", lambda: engine.api.history(image.id))
    return [str(step.get("CreatedBy") or "") for step in reversed(steps or ())]
