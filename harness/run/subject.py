"""Builds, finds or pulls the image, and pins it."""

import re

from harness.image import transfer
from harness.image.build import build
from harness.image.engine import Engine
from harness.image.pin import Pinned, pin
from harness.image.progress import Watch
from harness.model.errors import HarnessError
from harness.registry.reference import is_image_id
from harness.report.recorder import Recorder
from harness.run.options import Options
from harness.scenario.schema import Scenario


def reference_of(options: Options, scenario: Scenario) -> str:
    slug = "-".join(re.findall(r"[a-z0-9]+", scenario.name.lower()))[:100].strip("-")
    return options.image or scenario.image or f"harness-built/{slug or 'image'}:latest"


def obtain(engine: Engine, options: Options, scenario: Scenario, recorder: Recorder) -> Pinned:
    reference = reference_of(options, scenario)

    def watch(name: str) -> Watch:
        def log(line: str) -> None:
            recorder.log(name, line + "\n")

        return Watch(options.stall_seconds, log, recorder.progress)

    spec = None if options.image else scenario.build
    transferred = False
    if spec:
        for secret in spec.secrets:
            recorder.secrets.add(secret.value())
        with recorder.step("build") as step:
            step.text = reference
            name = build(engine, spec, reference, watch("build"))
        if transferred := spec.push:
            with recorder.step("push") as step:
                step.text = reference
                transfer.push(engine, reference, watch("push"))
        inspected = engine.inspect_image(name)
    elif (inspected := engine.inspect_image(reference)) is None and not is_image_id(reference):
        with recorder.step("pull") as step:
            step.text = reference
            transfer.pull(engine, reference, watch("pull"))
        inspected, transferred = engine.inspect_image(reference), True
    if inspected is None:
        raise HarnessError(f"no such image in the engine: {reference}", "list what it has with: docker images")
    with recorder.step("pin") as step:
        pinned = pin(engine, reference, inspected, ask_registry=transferred)
        step.text = f"{reference} is {pinned.id[:19]}, {pinned.config.platform}"
    return pinned
