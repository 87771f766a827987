"""Reaches the Docker engine, retries its transient errors and explains the rest."""

import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeVar

import docker
import docker.errors
import docker.utils
import requests
import urllib3.exceptions
from docker.context.config import get_current_context_name
from tenacity import Retrying, retry_if_exception, stop_after_attempt, wait_exponential, wait_random

from harness.model import tls
from harness.model.errors import HarnessError, OutOfDisk, OutOfMemory, says_disk_is_full
from harness.model.transient import TRANSIENT_STATUSES, is_transient_message

T = TypeVar("T")

ENGINE_FAULTS = (
    docker.errors.DockerException,
    requests.RequestException,
    urllib3.exceptions.HTTPError,
    OSError,
)
_CALL_SECONDS = 300  # removing a container that wrote 30 GB is one call
_CONNECT_SECONDS = 6
_ATTEMPTS = 4


class Stalled(HarnessError):
    """Long work stopped making progress. It is not tried again: the wait was already long."""


def reason(error: BaseException) -> str:
    if isinstance(error, docker.errors.APIError) and error.explanation:
        return str(error.explanation)
    while (inner := error.__cause__ or error.__context__) is not None:
        error = inner
    return (error.strerror if isinstance(error, OSError) else None) or str(error) or type(error).__name__


def is_transient(error: BaseException) -> bool:
    if isinstance(error, docker.errors.APIError):
        if error.status_code == 500:  # the engine answers so for most errors, lasting or not
            return is_transient_message(reason(error))
        return error.status_code in TRANSIENT_STATUSES
    return isinstance(error, ENGINE_FAULTS) and is_transient_message(str(error))


def retrying(call: Callable[[], T]) -> T:
    policy = Retrying(
        retry=retry_if_exception(is_transient),
        stop=stop_after_attempt(_ATTEMPTS),
        wait=wait_exponential(multiplier=0.25, exp_base=3) + wait_random(0, 0.25),
        reraise=True,
    )
    return policy(call)


@contextmanager
def explained(doing: str) -> Iterator[None]:
    try:
        yield
    except ENGINE_FAULTS as error:
        cause = reason(error)
        if says_disk_is_full(cause):
            raise OutOfDisk(f"the engine to {doing}", cause) from error
        if "OOM-killed" in cause or "cannot allocate memory" in cause:
            raise OutOfMemory("the container", cause) from error
        raise HarnessError(f"the engine could not {doing}: {cause}", "check it with: docker info") from error


class _Client(docker.APIClient):
    def mount(self, prefix: Any, adapter: Any) -> None:
        """It connects as it is made, so afterwards would be too late."""
        super().mount(prefix, tls.Adapter() if prefix == "https://" else adapter)

    def merge_environment_settings(self, url: Any, proxies: Any, stream: Any, verify: Any, cert: Any) -> Any:
        """Or REQUESTS_CA_BUNDLE would replace the engine's own authority."""
        return super().merge_environment_settings(url, proxies, stream, self.verify, cert)


class Engine:
    def __init__(
        self, otherwise: str = "use --target local", info: dict[str, Any] | None = None, is_expected: bool = True
    ) -> None:
        """`otherwise` is what the user can do with no engine, and `info` what it has already said of itself.

        One that `is_expected` may only be restarting, so it is waited for.
        """
        if info:
            self.info = info
        settings = _settings()
        self.address: str = settings.get("base_url") or "the default socket"

        def connect() -> docker.APIClient:
            return _Client(version="auto", timeout=_CONNECT_SECONDS, use_ssh_client=True, **settings)

        try:
            self.api = retrying(connect) if is_expected else connect()
        except ENGINE_FAULTS as error:
            cause = reason(error)
            fix = f"start Docker, point DOCKER_HOST or a Docker context at an engine, or {otherwise}"
            if shutil.which("podman") and not os.path.lexists("/var/run/docker.sock"):
                fix = f"start Podman's service (systemctl --user start podman.socket), or {otherwise}"
            if "denied" in cause:
                fix = "add this user to the `docker` group, or use a rootless engine"
            raise HarnessError(f"no Docker engine at {self.address}: {cause}", fix) from error
        self.api.timeout = _CALL_SECONDS

    def call(self, doing: str, call: Callable[[], T]) -> T:
        with explained(doing):
            return retrying(call)

    @cached_property
    def info(self) -> dict[str, Any]:
        return self.call("describe itself", self.api.info)

    @property
    def is_podman(self) -> bool:
        return "BuildahVersion" in self.info

    @property
    def has_containerd_store(self) -> bool:
        """There, an image's ID is its manifest's or its index's digest, and every name has a RepoDigest."""
        return "io.containerd.snapshotter" in str(self.info.get("DriverStatus"))

    @property
    def version(self) -> str | None:
        number: str | None = self.info.get("ServerVersion")
        return f"Podman {number}" if self.is_podman else number

    @property
    def architecture(self) -> str:
        machine: str = self.info.get("Architecture", "")
        return {"x86_64": "amd64", "aarch64": "arm64"}.get(machine, machine)

    def inspect_image(self, name: str) -> dict[str, Any] | None:
        def inspect() -> dict[str, Any] | None:
            try:
                return dict(self.api.inspect_image(name))
            except docker.errors.NotFound:
                return None

        return self.call(f"inspect {name}", inspect)

    def manifests_of(self, image_id: str) -> list[dict[str, Any]] | None:
        """The manifests under an ID of the containerd image store, held or not. Engines before 28 do not say."""

        def ask() -> list[dict[str, Any]] | None:
            url = f"{self.api.base_url}/v{self.api.api_version}/images/{image_id}/json"
            answer = self.api.get(url, params={"manifests": "true"}, timeout=self.api.timeout)
            return answer.json().get("Manifests") if answer.ok else None

        return self.call(f"inspect {image_id[:19]}", ask)


def _settings() -> dict[str, Any]:
    """As the docker command chooses: DOCKER_HOST, else DOCKER_CONTEXT, else the current context."""
    try:
        settings: dict[str, Any] = dict(docker.utils.kwargs_from_env())
        name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
        if "base_url" in settings:
            return settings
        if name == "default":
            return {**settings, **_podman_instead()}
        context = docker.ContextAPI.get_context(name)
    except (docker.errors.DockerException, OSError, ValueError) as error:
        raise HarnessError(f"the Docker settings cannot be used: {error}", "check them with: docker info") from error
    if context is None:  # the SDK would fall back to the local engine without a word
        raise HarnessError(f"there is no Docker context named '{name}'", "list them with: docker context ls")
    return {"base_url": context.Host, "tls": context.TLSConfig or False}


def _podman_instead() -> dict[str, str]:
    """Only where there is no Docker: one that is stopped or refuses us must not be replaced without a word."""
    if os.path.lexists("/var/run/docker.sock"):
        return {}
    named = os.environ.get("CONTAINER_HOST", "")
    if named.startswith("unix://"):
        return {"base_url": named}
    sockets = (f"{folder}/podman/podman.sock" for folder in (os.environ.get("XDG_RUNTIME_DIR"), "/run") if folder)
    return next(({"base_url": f"unix://{path}"} for path in sockets if os.path.exists(path)), {})
