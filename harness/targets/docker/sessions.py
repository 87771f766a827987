"""A container with a probe in it, and the stand-in for an image where no probe can run."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from json import loads
from typing import Any

from harness.model.errors import HarnessError, ImageFault
from harness.probe import server, wire
from harness.probe.files import credentials, paths, trees
from harness.targets.answers import Identity
from harness.targets.channel import Channel, ChannelLost, Reply, reply_to
from harness.targets.docker.containers import Containers
from harness.targets.docker.podman import files_of
from harness.targets.docker.settings import Settings
from harness.targets.launch import probe_command
from harness.targets.protocol import Session
from harness.targets.queries import Become, Query, Run

BOOT_SECONDS = 60
FROM_ARCHIVE: dict[str, Callable[..., object]] = {
    "files.paths.entries": paths.entries,
    "files.paths.read": paths.read,
    "files.paths.account": paths.account,
    "files.paths.locate": paths.locate,
    "files.credentials.gather": credentials.gather,
    "files.trees.summarise": trees.summarise,
}


class _DockerSession(Session):
    is_container = True

    def __init__(self, containers: Containers, settings: Settings, name: str) -> None:
        super().__init__()
        self.has_no_network = settings.container.network == "none"
        self.user_set_by = "`container.user`" if settings.container.user else None
        self._containers = containers
        self._settings = settings
        self._name = name

    def reproduce(self, argv: Sequence[str], env: Mapping[str, str | None], as_root: bool = False) -> str:
        return self._settings.command_line(argv, env, as_root)

    def shell_command(self) -> str:
        return self.reproduce(["sh"], {}).replace("--rm", "--rm -it", 1)

    def inspect_command(self) -> str:
        return f"{self._settings.client} image inspect {self._settings.image.id[:19]}"

    def close(self) -> None:
        self.alive = False
        self._containers.remove(self._name)


class ProbeSession(_DockerSession):
    """The probe is process 1, as the container's user. Root's probe is started when file facts need it."""

    def __init__(self, containers: Containers, settings: Settings, python: str, via_root: bool = False) -> None:
        name, stream = containers.start(settings, probe_command(python), "0" if via_root else None)
        super().__init__(containers, settings, name)
        self._python = python
        self._channels: dict[bool, Channel] = {}
        try:
            self._channels[False] = Channel(stream, BOOT_SECONDS)
        except ChannelLost as lost:
            if "ended" in lost.message and containers.ran_out_of_memory(name):
                raise containers.explain_death(name, lost) from None
            self.close()
            raise
        self.identity = self._channels[False].identity
        if via_root:
            keep_home = "HOME" in {**settings.image.config.env, **settings.container.env}
            self.identity = self.ask(Become(settings.user, settings.groups, keep_home))

    def _exchange(self, queries: Sequence[Query[Any]]) -> list[Reply]:
        replies: dict[Query[Any], Reply] = {}
        try:
            for as_root in (True, False):
                batch = [query for query in queries if (query.as_root and self.identity.uid != 0) == as_root]
                if batch:
                    replies.update(zip(batch, self._channel(as_root).exchange(batch), strict=True))
        except ChannelLost as lost:
            error = self._containers.explain_death(self._name, lost)
            self.close()
            raise error from None
        return [replies[query] for query in queries]

    def _channel(self, as_root: bool) -> Channel:
        if not self.alive:
            raise HarnessError("its container is gone", "see the check that was running when it died")
        if as_root not in self._channels:
            stream = self._containers.start_root_probe(self._name, self._python)
            self._channels[as_root] = Channel(stream, BOOT_SECONDS)
        return self._channels[as_root]

    def close(self) -> None:
        super().close()
        for channel in self._channels.values():
            channel.close()


class ArchiveSession(_DockerSession):
    """Files come from the archive API, and each command gets a container of its own."""

    def __init__(self, containers: Containers, settings: Settings, why_no_probe: ImageFault) -> None:
        super().__init__(containers, settings, containers.create(settings, ["none"]))
        self.identity = Identity(
            user=settings.user or "root", env={**settings.image.config.env, **settings.container.env}
        )
        self._fs = files_of(containers.engine, self._name, settings)
        self._why_no_probe = why_no_probe

    def _exchange(self, queries: Sequence[Query[Any]]) -> list[Reply]:
        return [self._answer(query) for query in queries]

    def _answer(self, query: Query[Any]) -> Reply:
        if isinstance(query, Run):
            return self._run(query)
        if query.operation not in FROM_ARCHIVE:
            return Reply(None, self._why_no_probe, 0)
        started = time.monotonic()
        self._fs.deadline = started + query.timeout
        try:
            answer = loads(wire.encode({"value": FROM_ARCHIVE[query.operation](**query.arguments, fs=self._fs)}))
        except HarnessError as error:
            return Reply(None, error, time.monotonic() - started)
        except Exception as error:
            answer = server.describe_fault(error)
        return reply_to(query, {**answer, "seconds": time.monotonic() - started})

    def _run(self, query: Run) -> Reply:
        spec = self._settings.container
        # Without a value, the engine takes the variable out of the environment.
        env = {**spec.env, **dict(query.env)}
        settings = replace(self._settings, container=spec.model_copy(update={"env": env}))
        ran = self._containers.run_once(settings, query.argv, query.timeout)
        return Reply(ran, None, ran.seconds)
