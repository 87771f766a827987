"""Sessions, and what opens them: all that checks may rely on, whichever target is behind it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from harness.model.errors import HarnessError
from harness.model.image import ImageConfig
from harness.model.report import Contents, Gpu
from harness.targets.answers import Identity, Vendor
from harness.targets.channel import Reply
from harness.targets.queries import Query
from harness.targets.started import Command, OnOutput, Started, cannot_start

if TYPE_CHECKING:
    from harness.image.waste import Waste
    from harness.model.request import Route

T = TypeVar("T")

HOST_ROOT_VARIABLE = "HARNESS_HOST_ROOT"


class Purpose(Enum):
    INSPECT = "the image as it is: no GPU, no entrypoint"
    UNMOUNTED = "as INSPECT, but without the scenario's mounts"
    WORK = "commands and imports, as the scenario runs them"
    SYNC = "as WORK, but with no network"
    START = "no session: the check starts the image's own command"


@dataclass(frozen=True)
class Passthrough:
    accelerator: Literal["cuda", "rocm"]
    gpus: tuple[Gpu, ...]
    driver: str | None
    devices: tuple[str, ...] = ()  # the chosen ones, by index or by UUID; none means all
    by_count: bool = False
    route: "Route | None" = None  # None takes the first that works


@dataclass(frozen=True)
class Restriction:
    """What a pod's security context takes away, or what another runtime changes."""

    user: str | None  # UID or UID:GID; None keeps the container's own
    read_only: bool
    writable: tuple[str, ...]  # folders that get an empty mount
    like: str | None = None  # that runtime; under any of them, setuid programs and ports below 1024 are denied
    home: str | None = None  # replaces the image's HOME, unless the scenario sets one
    accounts: Mapping[str, str] = field(default_factory=dict)  # by path, the text of /etc/passwd and /etc/group
    owns_files: bool = False  # the user has an owner's rights to every file, an empty HOME, and a host's /dev/shm
    ignores_volumes: bool = False  # a VOLUME is a folder like any other


class NotImitated(HarnessError):
    """Says why a runtime's rules cannot be had on this target, or with this image."""


class Session(ABC):
    """One container, or the nearest thing to it that the target has."""

    identity: Identity
    is_container: bool = False
    has_no_network: bool = False
    shortfall: str | None = None  # what it lacks of what the run asked for; no failure in it is then the image's
    user_set_by: str | None = None  # what replaced the image's USER
    stricter_since: str | None = None  # why it may be denied what the scenario's container would be allowed
    runs_as_the_caller: bool = False  # whatever the image's USER, with the caller's groups and the job's GPUs
    like: str | None = None  # the runtime whose rules hold in it, as in a Restriction
    hides_owners: str | None = None  # why the owners of its files are not known

    def __init__(self) -> None:
        self.alive = True
        self.is_untouched = True  # it has only been looked at
        self._fetched: dict[Query[Any], Reply] = {}
        self._unclaimed_seconds = 0.0

    def prefetch(self, queries: Iterable[Query[Any]]) -> None:
        """Asks in one batch what will be asked later. The answers stand until `forget`."""
        fresh = [query for query in dict.fromkeys(queries) if query not in self._fetched]
        if fresh:
            self._fetched.update(zip(fresh, self._put(fresh), strict=True))

    def forget(self) -> None:
        self._fetched.clear()

    def ask(self, query: Query[T]) -> T:
        if reply := self._fetched.get(query):
            self._unclaimed_seconds += reply.seconds
        else:
            (reply,) = self._put([query])
        if reply.error:
            raise reply.error
        answer: T = reply.value
        return answer

    def claim_prefetched_seconds(self) -> float:
        """The time that the batched answers used since the last call took inside the target."""
        seconds, self._unclaimed_seconds = self._unclaimed_seconds, 0.0
        return seconds

    def _put(self, queries: Sequence[Query[Any]]) -> list[Reply]:
        self.is_untouched &= all(query.only_looks for query in queries)
        return self._exchange(queries)

    @abstractmethod
    def _exchange(self, queries: Sequence[Query[Any]]) -> list[Reply]: ...

    @abstractmethod
    def reproduce(self, argv: Sequence[str], env: Mapping[str, str | None], as_root: bool = False) -> str:
        """A shell command that runs `argv` in a new session like this one."""

    def shell_command(self) -> str | None:
        """A shell command that opens a shell in a new session like this one."""
        return None

    def inspect_command(self) -> str | None:
        """A shell command that prints the image's config."""
        return None

    @abstractmethod
    def close(self) -> None: ...


class Backend(ABC):
    """Opens sessions on the pinned image. The defaults say what one cannot do."""

    config: ImageConfig | None = None
    search_roots: tuple[str, ...] = ("/",)
    has_mounts: bool = False
    notes: Sequence[str] = ()  # where it cannot give what the scenario asks for
    early_seconds: float = 0  # of the first boot, that passed before it was asked for
    gpus_are_exclusive: bool = False  # only one session at a time can have them
    has_container_toolkit: bool = False  # NVIDIA's, whose hook enforces an image's NVIDIA_REQUIRE_*
    why_gpus_are_missed: Sequence[str] = ()  # why `hardware` may lack GPUs that are there

    @abstractmethod
    def open(self, purpose: Purpose) -> Session: ...

    def open_restricted(self, restriction: Restriction) -> Session | None:
        """A WORK session under this restriction, or None where it cannot be imposed. May raise NotImitated."""
        return None

    def start(self, command: Command, on_output: OnOutput) -> Started:
        """The image's command, with the scenario's settings and GPUs unless it is isolated. The caller closes it."""
        return cannot_start(command, on_output)

    def history(self) -> Sequence[str] | None:
        """The command behind each of the image's layers, oldest first. None where that is not known."""
        return None

    def layers(self) -> Contents | None:
        """The image's size, by layer, as far as that is known without reading one. Commands are not yet masked."""
        return None

    def waste(self, timeout: float) -> "Waste | None":
        """Reads every layer. None where they cannot be had."""
        return None

    def hardware(self, inspection: Session) -> dict[str, Vendor]:
        return {}

    def attach(self, passthrough: Passthrough) -> str:
        """Gives GPUs that `hardware` listed to every later session that runs code, and says by which means."""
        raise NotImplementedError

    def inspection_can_work(self) -> bool:
        """Whether an INSPECT session is also a WORK session, which saves a boot."""
        return False

    def doubt(self) -> str | None:
        """Why a failure just now may not be the image's, such as a job that is being ended. It may take a moment."""
        return None

    @abstractmethod
    def close(self) -> None:
        """Removes all that it created."""


def shell_words(argv: Sequence[str], env: Mapping[str, str | None]) -> list[str]:
    """`argv` behind env(1), where there is something to change."""
    unset = [word for name, value in env.items() if value is None for word in ("-u", name)]
    changed = [f"{name}={value}" for name, value in env.items() if value is not None]
    return ["env", *unset, *changed, *argv] if env else list(argv)
