"""Runs checks right here: inside a pod or a Slurm job, where there is no engine."""

import os
import shlex
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from harness.model.container import Container
from harness.model.errors import InputError
from harness.model.interrupts import uninterrupted
from harness.targets import devices
from harness.targets.answers import Vendor
from harness.targets.base import Job, Target
from harness.targets.channel import Channel, ChannelLost, Reply
from harness.targets.launch import probe_command
from harness.targets.pipes import ProcessPipe
from harness.targets.protocol import HOST_ROOT_VARIABLE, Backend, Passthrough, Purpose, Session, shell_words
from harness.targets.queries import Query

_BOOT_SECONDS = 60
_CLEAN_UP_SECONDS = 600  # the probe deletes its venv on the way out


class LocalSession(Session):
    def __init__(self, env: Mapping[str, str]) -> None:
        super().__init__()
        self._env = env
        pipe = ProcessPipe(probe_command(sys.executable), {**os.environ, **env}, _CLEAN_UP_SECONDS)
        self._channel = Channel(pipe, _BOOT_SECONDS)
        self.identity = self._channel.identity

    def _exchange(self, queries: Sequence[Query[Any]]) -> list[Reply]:
        try:
            return self._channel.exchange(queries)
        except ChannelLost:
            self.alive = False
            raise

    def reproduce(self, argv: Sequence[str], env: Mapping[str, str | None], as_root: bool = False) -> str:
        return shlex.join(shell_words(argv, {**self._env, **env}))

    def close(self) -> None:
        self.alive = False
        with uninterrupted():
            self._channel.close()


class LocalBackend(Backend):
    def __init__(self, container: Container) -> None:
        self._env = container.env
        self._narrowing: dict[str, str] = {}
        self._sessions: list[LocalSession] = []
        # A whole machine is no image: it has other people's files, and network mounts.
        self.search_roots = tuple(filter(None, (os.getcwd(), os.environ.get("VIRTUAL_ENV"))))
        self.notes = [
            "the local target has no containers: checks share files, user and uv cache; only a sync loses the network"
        ]
        if ignored := sorted(container.model_fields_set - {"env"}):
            self.notes.append(f"not applied on the local target: container.{', container.'.join(ignored)}")

    def open(self, purpose: Purpose) -> Session:
        self._sessions.append(LocalSession({**self._env, **self._narrowing}))
        return self._sessions[-1]

    def hardware(self, inspection: Session) -> dict[str, Vendor]:
        return devices.of_the_job(inspection, os.environ.get(HOST_ROOT_VARIABLE) or "/")

    def attach(self, passthrough: Passthrough) -> str:
        """Whoever started this job has already passed its GPUs through."""
        self._narrowing = devices.narrowing(passthrough, {**os.environ, **self._env})
        return "inherited"

    def inspection_can_work(self) -> bool:
        return not self._narrowing

    def close(self) -> None:
        for session in self._sessions:
            session.close()


class LocalTarget(Target):
    has_image = False

    @classmethod
    def validate(cls, job: Job) -> None:
        if job.request.passthrough:
            raise InputError("--passthrough is for an engine, and --target local has none", "drop one of them")

    def connect(self) -> Backend:
        return LocalBackend(self._job.container)
