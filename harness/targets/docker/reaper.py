"""Removes all that carries one run's label.

A `Reaper` waits beside the harness and does that if the harness is killed. It covers what does not end by
itself: containers that were never started, and named volumes.
"""

import subprocess
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from harness.model.labels import RUN_LABEL

if TYPE_CHECKING:
    from harness.image.engine import Engine


class Reaper:
    def __init__(self, run_id: str) -> None:
        sweeper = [sys.executable, "-P", "-m", __name__, f"{RUN_LABEL}={run_id}"]
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", 'read -r _; exec "$@"', "harness-reaper", *sweeper],  # a shell waits more cheaply
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def dismiss(self) -> None:
        if self._process.returncode is None:
            self._process.kill()
            self._process.communicate()


def remove_container(engine: "Engine", name: str) -> None:
    """Podman refuses while a container that shares this one's network is still removing itself."""
    import docker.errors

    from harness.targets.docker import podman

    def remove() -> None:
        with suppress(docker.errors.NotFound):
            try:
                engine.api.remove_container(name, force=True, v=True)
            except docker.errors.APIError as error:
                if error.status_code != 409:  # the engine has begun to remove it by itself
                    raise
                while engine.api.inspect_container(name)["State"]["Status"] == "removing":
                    time.sleep(0.01)
                engine.api.remove_container(name, force=True, v=True)

    patiently = podman.waiting_out("has dependent containers", 30)
    engine.call(f"remove the container {name}", lambda: patiently(remove))


def sweep(engine: "Engine", label: str) -> None:
    import docker.errors

    mine = {"label": label}
    found = engine.call("list containers", lambda: engine.api.containers(all=True, filters=mine))
    for container in sorted(found, key=lambda each: -each["Created"]):  # an observer before what it watches
        remove_container(engine, container["Id"])
    for volume in engine.call("list volumes", lambda: engine.api.volumes(filters=mine)).get("Volumes") or []:
        with suppress(docker.errors.APIError):  # another run has mounted it by name
            engine.api.remove_volume(volume["Name"])


if __name__ == "__main__":
    from harness.image.engine import Engine

    for pause in (0, 5):  # a request to create may still have been on its way
        time.sleep(pause)
        sweep(Engine(), sys.argv[1])
