"""Pulls and pushes through the engine, with the user's Docker credentials."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import docker.errors

from harness.image.engine import ENGINE_FAULTS, Engine, reason, retrying
from harness.image.progress import Watch
from harness.model.errors import HarnessError, OutOfDisk, says_disk_is_full
from harness.model.units import format_size
from harness.registry.reference import parse_reference


def pull(engine: Engine, name: str, watch: Watch) -> None:
    reference = parse_reference(name)
    _follow(
        "pull",
        lambda: engine.api.pull(reference.repository, reference.version, stream=True, decode=True),
        watch,
        f"no such image here, and it could not be pulled: {name}",
        f"check the name and tag, build it first, or sign in: docker login {reference.registry}",
    )


def push(engine: Engine, name: str, watch: Watch) -> None:
    reference = parse_reference(name)
    _follow(
        "push",
        lambda: engine.api.push(reference.repository, reference.version, stream=True, decode=True),
        watch,
        f"the image could not be pushed: {name}",
        f"check the name, or sign in: docker login {reference.registry}",
    )


def _follow(doing: str, start: Callable[[], Iterable[Any]], watch: Watch, failure: str, fix: str) -> None:
    def attempt() -> None:
        moved: dict[str, int] = {}
        for event in watch.items(doing, lambda: _news(start())):
            if event.get("error"):
                raise docker.errors.DockerException(event["error"])
            layer, status = event.get("id", ""), event.get("status", "")
            if current := (event.get("progressDetail") or {}).get("current"):
                moved[layer] = max(current, moved.get(layer, 0))
                watch.show(f"{format_size(sum(moved.values()))}  {status} {layer}")
            elif status:
                watch.log(f"{layer} {status}".strip())

    try:
        retrying(attempt)
    except ENGINE_FAULTS as error:
        if says_disk_is_full(reason(error)):
            raise OutOfDisk(f"the {doing}", reason(error)) from error
        raise HarnessError(failure, fix, reason(error)) from error


def _news(events: Iterable[Any]) -> Iterator[Any]:
    """The containerd image store repeats each layer's state ten times a second, whether or not a byte has moved."""
    last: dict[str | None, Any] = {}
    for event in events:
        if event != last.get(event.get("id")) or event.get("status") == "Extracting":  # which may count nothing
            yield event
        last[event.get("id")] = event
