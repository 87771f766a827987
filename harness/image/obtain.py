"""Builds, finds or pulls an image in the engine, and pins it."""

from harness.image import transfer
from harness.image.build import build
from harness.image.engine import Engine
from harness.image.pin import Pinned, is_in_its_registry, pin
from harness.image.progress import Watch
from harness.model.errors import HarnessError
from harness.model.image import Build
from harness.model.journal import Journal
from harness.registry.reference import is_image_id


def obtain(engine: Engine, reference: str, spec: Build | None, stall_seconds: float, journal: Journal) -> Pinned:
    def watch(name: str) -> Watch:
        def log(line: str) -> None:
            journal.log(name, line + "\n")

        return Watch(stall_seconds, log, journal.progress)

    transferred = False
    if spec:
        for secret in spec.secrets:
            journal.secrets.add(secret.value())
        with journal.step("build") as step:
            step.text = reference
            name = build(engine, spec, reference, watch("build"))
        if transferred := spec.push:
            with journal.step("push") as step:
                step.text = reference
                transfer.push(engine, reference, watch("push"))
        inspected = engine.inspect_image(name)
    elif (inspected := engine.inspect_image(reference)) is None and not is_image_id(reference):
        with journal.step("pull") as step:
            step.text = reference
            transfer.pull(engine, reference, watch("pull"))
        inspected, transferred = engine.inspect_image(reference), True
    if inspected is None:
        raise HarnessError(f"no such image in the engine: {reference}", "list what it has with: docker images")
    with journal.step("pin") as step:
        if engine.has_containerd_store and not (spec or transferred):
            transferred = is_in_its_registry(engine, reference, inspected["Id"])
        pinned = pin(engine, reference, inspected, ask_registry=transferred)
        step.text = f"{reference} is {pinned.id[:19]}, {pinned.config.platform}"
    return pinned
