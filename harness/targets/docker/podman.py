"""Makes up for where Podman's Docker API answers otherwise than Docker's."""

import errno
import json
import os
import stat
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import docker.errors
from tenacity import Retrying, retry_if_exception, stop_after_delay, wait_fixed

from harness.image.engine import Engine, explained
from harness.targets.docker import lease
from harness.targets.docker.archive import ArchiveFilesystem
from harness.targets.docker.settings import Settings


def waiting_out(refusal: str, seconds: float) -> Retrying:
    """Podman says that a container has ended before it has cleaned up, and refuses some requests until then."""
    is_too_soon = retry_if_exception(lambda error: refusal in str(error))
    return Retrying(retry=is_too_soon, stop=stop_after_delay(seconds), wait=wait_fixed(0.1), reraise=True)


def create_volumes(engine: Engine, settings: Settings) -> None:
    """Podman would create them without the run's label, and they would stay behind."""
    for name in (mount.volume for mount in settings.container.mounts if isinstance(mount.volume, str)):
        try:
            engine.api.inspect_volume(name)
        except docker.errors.NotFound:
            engine.api.create_volume(name, labels=lease.labels(settings.run_id))


def past_events(engine: Engine, container: str) -> list[dict[str, Any]]:
    """Given Docker's `until`, Podman stops before it has read its log."""
    api, query = engine.api, {"stream": "false", "since": "1", "filters": json.dumps({"container": [container]})}
    response = api.get(f"{api.base_url}/v{api.api_version}/events", params=query, timeout=api.timeout)
    response.raise_for_status()
    return [json.loads(line) for line in response.content.splitlines()]


def files_of(engine: Engine, container: str, settings: Settings) -> ArchiveFilesystem:
    return _Exported(engine, container, settings) if engine.is_podman else ArchiveFilesystem(engine, container)


class _Exported(ArchiveFilesystem):
    """Podman's archives follow links and give every file to the container's user. Only its export is true."""

    def __init__(self, engine: Engine, container: str, settings: Settings) -> None:
        super().__init__(engine, container)
        self._mounts = [f"{mount.target}/" for mount in settings.container.mounts if mount.source]
        self._known["/"] = os.stat_result((stat.S_IFDIR | 0o755, 0, 0, 1, 0, 0, 0, 0, 0, 0)), ""

    def _look(self, real: str) -> tuple[os.stat_result, str]:
        if f"{real}/".startswith(tuple(self._mounts)):
            raise OSError(errno.ENOTSUP, "Podman shows a mount's files only in an image that has Python", real)
        if "/" not in self._listed:
            self._index("/")
        return super()._look(real)

    @contextmanager
    def _archive(self, path: str) -> Iterator[tarfile.TarFile]:
        if path != "/":
            with super()._archive(path) as archive:
                yield archive
            return
        api = self._engine.api
        url = f"{api.base_url}/v{api.api_version}/containers/{self._container}/export"
        with explained("export the container"):
            response = api.get(url, stream=True, timeout=api.timeout)
            if not response.ok:
                raise docker.errors.APIError("", response, response.text)
        with response, tarfile.open(fileobj=response.raw, mode="r|", bufsize=1 << 16) as archive:
            yield archive
