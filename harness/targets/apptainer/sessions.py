"""One Apptainer container with a probe in it."""

import os
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from harness.model.errors import HarnessError, OutOfMemory
from harness.model.units import last_lines
from harness.targets.apptainer.inventory import Inventory
from harness.targets.apptainer.node import Node
from harness.targets.apptainer.program import Apptainer
from harness.targets.apptainer.settings import Settings
from harness.targets.channel import Channel, ChannelLost, Reply
from harness.targets.launch import probe_command
from harness.targets.protocol import Session
from harness.targets.queries import Query

BOOT_SECONDS = 300  # the first read of a large image over a busy network filesystem
_NEED_NO_PYTHON = ("files.", "process.processes.", "process.workload.", "process.limits.", "gpu.hardware.")
_TELL_OWNERS = ("files.paths.entries", "files.paths.account", "files.trees.summarise")


@dataclass(frozen=True)
class Place:
    apptainer: Apptainer
    node: Node
    inventory: Inventory


@dataclass(frozen=True)
class _Limit(Query[dict[str, str]]):
    operation, returns, only_looks = "process.limits.impose", dict[str, str], True
    ulimits: tuple[tuple[str, int, int], ...]


@dataclass(frozen=True)
class _LearnOwners(Query[None]):
    operation, returns = "files.owners.learn", None
    owners: Mapping[str, tuple[int, int] | None]
    devices: Mapping[str, int]
    users: Sequence[tuple[str, int]]
    groups: Sequence[tuple[str, int]]


class ApptainerSession(Session):
    is_container = True
    runs_as_the_caller = True
    user_set_by = "Apptainer"
    like = "apptainer"

    def __init__(
        self, place: Place, settings: Settings, python: Sequence[str], why_no_python: HarnessError | None = None
    ) -> None:
        """With `why_no_python`, the interpreter is not the image's, and is asked nothing about Python."""
        super().__init__()
        self.has_no_network = settings.container.network == "none"
        if why := place.inventory.unknown_since:
            self.hides_owners = f"under Apptainer every file is the caller's, and {why}"
        self.refused: Mapping[str, str] = {}  # ulimits, with the reasons
        self._place, self._node, self._settings, self._why_no_python = place, place.node, settings, why_no_python
        self._knows_owners = bool(self.hides_owners)
        self._work, scratch = os.urandom(4).hex(), place.node.facts["scratch"]
        self._node.make(settings.folders(self._work))
        options = settings.options(f"{scratch}/{self._work}", f"{scratch}/hosts")
        inside = [*settings.entrypoint, *python[:-1], *probe_command(python[-1])]
        argv = [place.apptainer.path, "--silent", "--nocolor", "exec", *options, str(settings.image), *inside]
        self._pipe = self._node.launch(argv, settings.variables)
        try:
            self._channel = Channel(self._pipe, BOOT_SECONDS)
            if limits := tuple((name, each.soft, each.hard) for name, each in settings.container.ulimits.items()):
                self.refused = self.ask(_Limit(limits))
        except BaseException as error:
            self.close()
            if isinstance(error, ChannelLost):
                self._node.require_well(thoroughly=True)
            raise
        identity = self._channel.identity
        self.identity = identity.model_copy(update={"python": None}) if why_no_python else identity

    def _exchange(self, queries: Sequence[Query[Any]]) -> list[Reply]:
        if not self.alive:
            raise self._node.lost or HarnessError("its container is gone", "see the check that was running then")
        asked = list(filter(self._can_answer, queries))
        try:
            if not self._knows_owners and any(query.operation in _TELL_OWNERS for query in asked):
                self._teach_owners()
            replies = iter(self._channel.exchange(asked) if asked else ())
        except ChannelLost as lost:
            self.close()
            self._node.require_well(thoroughly=True)
            if "oom" in lost.detail.lower().replace("-", " ").replace("_", " ").split():
                raise OutOfMemory("the container", last_lines(lost.detail)) from None
            raise HarnessError(f"the container was lost: {lost.message}", None, last_lines(lost.detail)) from None
        return [next(replies) if self._can_answer(query) else Reply(None, self._why_no_python, 0) for query in queries]

    def _can_answer(self, query: Query[Any]) -> bool:
        return not self._why_no_python or query.operation.startswith(_NEED_NO_PYTHON)

    def _teach_owners(self) -> None:
        known, live = self._place.inventory, ("/proc", "/sys", "/dev", *self._settings.covered)
        owners = {path: owner for path, owner in known.owners.items() if not _is_in(path, live)}
        query = _LearnOwners({**owners, **dict.fromkeys(live)}, known.devices, known.users, known.groups)
        if error := self._channel.exchange([query])[0].error:
            raise error
        self._knows_owners = True

    def reproduce(self, argv: Sequence[str], env: Mapping[str, str | None], as_root: bool = False) -> str:
        return self._settings.command_line(self._node.command_line(), argv, env)

    def shell_command(self) -> str:
        prefix = self._node.command_line()
        return self._settings.command_line([*prefix, "--pty"] if prefix else (), ["sh"], {})

    def inspect_command(self) -> str:
        return shlex.join(["apptainer", "inspect", "--all", str(self._settings.image)])

    def hang_up(self) -> None:
        self._pipe.hang_up()

    def close(self) -> None:
        if self.alive:
            self.alive = False
            self._pipe.close()
            self._node.remove(self._work)


def _is_in(path: str, folders: Sequence[str]) -> bool:
    return any(f"{path}/".startswith(f"{folder.rstrip('/')}/") for folder in folders)
