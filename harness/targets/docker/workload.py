"""What the image's own command is given: all that the scenario asks for, or nothing at all."""

from dataclasses import replace
from typing import Any

from harness.model.container import Container
from harness.targets import own_python
from harness.targets.docker.containers import Containers
from harness.targets.docker.observer import Observer
from harness.targets.docker.settings import Settings, changed
from harness.targets.docker.started import StartedContainer
from harness.targets.started import CannotIsolate, Command, OnOutput, Started

MOST_MEMORY = 16 << 30  # and at most half of the engine's
MOST_PROCESSES = 4096  # threads count too


def start(
    containers: Containers, given: Settings, python: tuple[str, bool] | None, command: Command, on_output: OnOutput
) -> Started:
    """`python` is the image's, and whether only root can start it."""
    info = containers.engine.info
    bare = _bare(given, info)
    if command.is_isolated and not (bare.container.memory and bare.most_processes):
        raise CannotIsolate("this engine cannot limit a container's memory and processes")
    settings = bare if command.is_isolated else given
    own = settings.container
    settings = changed(settings, entrypoint="ignore", env={**own.env, **command.env}, user=command.user or own.user)
    settings = replace(settings, is_workload=True)

    def observer_in(network: str) -> Observer:
        env = {**bare.container.env, **own_python.variables()}
        return Observer(containers, changed(bare, network=network, env=env), python)

    return StartedContainer(containers, settings, command, on_output, observer_in)


def _bare(given: Settings, info: dict[str, Any]) -> Settings:
    """Made anew, so that no setting can come along. A vendor's runtime gives GPUs to any image that asks for them."""
    runtime = info.get("DefaultRuntime", "")
    env = {f"{vendor.upper()}_VISIBLE_DEVICES": "void" for vendor in ("nvidia", "amd") if vendor in runtime}
    memory = min(MOST_MEMORY, info.get("MemTotal", 0) >> 21 << 20) if info.get("MemoryLimit") else None
    container = Container.model_construct(env=env, memory=memory)
    most_processes = MOST_PROCESSES if info.get("PidsLimit") else None
    return Settings(given.image, container, given.run_id, client=given.client, most_processes=most_processes)
