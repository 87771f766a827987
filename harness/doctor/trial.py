"""Starts a container that has no image, so that an engine is proven with nothing pulled or built.

The engine mounts its own static init program into an empty root, and that program prints its version.
"""

import re
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from harness.image.engine import Engine
from harness.image.pin import Pinned
from harness.model.container import Container
from harness.model.errors import HarnessError
from harness.model.image import ImageConfig
from harness.model.report import Subject
from harness.model.units import last_lines
from harness.targets.docker.containers import Containers
from harness.targets.docker.nvidia import ALL_GPUS, VISIBLE_DEVICES, NvidiaRequest
from harness.targets.docker.settings import Settings

_INIT = "/sbin/docker-init"
_SECONDS = 60
_NO_IMAGE = Pinned("", Subject(), ImageConfig("", "/", {}, {}, (), (), (), ""))
# What an engine says when it wants an image or has no init program, and NVIDIA's hook when it wants a real root.
_LIMITS_OF_THE_TRIAL = re.compile(
    r"no such image|invalid reference|repository name|docker-init.*(not found|no such file)|ldcache", re.IGNORECASE
)


@dataclass(frozen=True)
class Trial:
    refusal: str | None = None

    @property
    def proves_nothing(self) -> bool:
        return bool(_LIMITS_OF_THE_TRIAL.search(self.refusal or ""))


class _WithInit(Settings):
    def request(self, argv: Sequence[str], user: str | None = None) -> dict[str, Any]:
        request = super().request(argv, user)
        request["HostConfig"]["Init"] = True
        return request


def start(
    engine: Engine, nvidia: NvidiaRequest | None = None, devices: Sequence[str] = (), node: str | None = None
) -> Trial:
    """With `node`, init is told to run that device: how it fails shows whether the device is there."""
    run_id = uuid.uuid4().hex[:12]
    container = Container(devices=tuple(devices), env=nvidia.env if nvidia else {VISIBLE_DEVICES: "void"})
    settings = _WithInit(_NO_IMAGE, container, run_id, cuda=nvidia is not None, nvidia=nvidia or ALL_GPUS)
    containers = Containers(engine, run_id)
    try:
        ran = containers.run_once(settings, (node,) if node else (_INIT, "--version"), _SECONDS)
    except HarnessError as error:
        return Trial(error.detail or error.message)
    finally:
        containers.close()
    if ran.start_error:
        return Trial(f"{_INIT}: {ran.start_error}")
    said = ran.stdout.text + ran.stderr.text
    # By its words as well: the status comes from the engine's events, which a busy engine may have dropped.
    if ran.succeeded or ("Permission denied" if node else "version") in said:
        return Trial()
    if node and "No such file" in said:
        return Trial(f"the engine took the request, but the container has no {node}")
    return Trial(last_lines(said) or f"the container gave {ran.ending}")
