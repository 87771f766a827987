"""Finds the containers and volumes that the harness made in an engine."""

import re
import time
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Any

import docker.errors

from harness.clean.leftovers import Found, moment
from harness.image.engine import Engine
from harness.model.labels import EXPIRES_LABEL, OWNER_LABEL, RUN_LABEL
from harness.targets.docker import lease, reaper


def now(engine: Engine) -> float:
    """The earlier of two clocks, so that one which runs ahead ends nobody's run."""
    return min(time.time(), _parsed(engine.info.get("SystemTime")) or time.time())


def found_in(engine: Engine) -> Iterator[Found]:
    """Containers first: they hold the volumes."""
    ours = {"label": RUN_LABEL}
    for container in engine.call("list containers", lambda: engine.api.containers(all=True, filters=ours)):
        labels = container["Labels"]
        # A container also has its image's labels, and an image committed from one of ours has these.
        pattern = rf"/harness-{re.escape(labels[RUN_LABEL])}-\d+"
        if name := next((name for name in container["Names"] or () if re.fullmatch(pattern, name)), None):
            remove = partial(reaper.remove_container, engine, container["Id"])
            yield Found("container", name[1:], labels[RUN_LABEL], *_life(labels, container["Created"], remove))
    for volume in engine.call("list volumes", lambda: engine.api.volumes(filters=ours)).get("Volumes") or ():
        labels, name = volume["Labels"], volume["Name"]
        life = _life(labels, _parsed(volume.get("CreatedAt")), partial(_remove_volume, engine, name))
        yield Found("volume", name, labels[RUN_LABEL], *life)


def _life(labels: dict[str, str], created: float | None, remove: Any) -> tuple[float | None, Any, bool | None]:
    expires = moment(labels.get(EXPIRES_LABEL))
    if EXPIRES_LABEL not in labels and created:  # an earlier release made it
        expires = created + lease.LIFE_SECONDS
    return expires, remove, lease.is_alive(labels.get(OWNER_LABEL, ""))


def _parsed(text: str | None) -> float | None:
    try:
        return datetime.fromisoformat(text or "").timestamp()
    except ValueError:
        return None


def _remove_volume(engine: Engine, name: str) -> str | None:
    def remove() -> str | None:
        try:
            engine.api.remove_volume(name)
        except docker.errors.APIError as error:
            if error.status_code == 409:
                return "another container has mounted it"
            if error.status_code != 404:  # an anonymous one went with its container
                raise
        return None

    return engine.call(f"remove the volume {name}", remove)
