"""The image's own command, running in a container of its own: what may be asked of it on any target."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from harness.model.errors import HarnessError
from harness.targets.answers import Ran

OnOutput = Callable[[bool, bytes], None]  # whether it is stderr, and the bytes; called from another thread


@dataclass(frozen=True)
class Command:
    args: tuple[str, ...] | None = None  # replaces CMD
    entrypoint: tuple[str, ...] | None = None  # replaces ENTRYPOINT
    env: Mapping[str, str] = field(default_factory=dict)
    user: str | None = None
    is_isolated: bool = False  # it gets nothing of the scenario or the runner, and has limits


class CannotIsolate(HarnessError):
    """This target cannot make sure that a command does no harm."""


class PortTaken(HarnessError):
    def __init__(self, port: int) -> None:
        message = f"could not tell: port {port} was taken before the start, on the network that it shares"
        super().__init__(message, "drop `container.network`, or free the port")


class Connection(Protocol):
    def send(self, data: bytes) -> None: ...

    def receive(self, seconds: float) -> bytes:
        """Empty at the end. Raises TimeoutError, or ConnectionError."""

    def close(self) -> None: ...


class Started(ABC):
    """The defaults say what a target cannot do."""

    rerun: str  # a shell command that starts it in the same way
    can_restart: bool = False

    @abstractmethod
    def ending(self) -> Ran | None:
        """None while it runs. Once it has ended, all its output has been handed over."""

    @abstractmethod
    def listens_on(self, port: int) -> bool: ...

    def ports(self) -> frozenset[int]:
        """All the TCP ports that it listens on."""
        raise HarnessError("could not tell: this target cannot list ports", "say what to wait for, under `ready`")

    @abstractmethod
    def connect(self, host: str, port: int) -> Connection:
        """To a loopback address of its own network. Raises ConnectionError, now or at the first `receive`."""

    @abstractmethod
    def run(self, argv: Sequence[str], timeout: float) -> Ran:
        """Beside it in its container, as its user."""

    def processor_time(self) -> tuple[float, float] | None:
        """The latest measurement: its moment by time.monotonic(), and the seconds used until then."""
        return None

    def read(self, path: str) -> bytes | None:
        """The start of a file, or the name of something in a folder. None if it is absent, or cannot be read."""
        return None

    @abstractmethod
    def ask_to_stop(self, grace: float) -> None:
        """Sends the image's stop signal."""

    def restart(self, on_output: OnOutput) -> None:
        """Kills it if it still runs, and starts the same container again."""
        raise NotImplementedError

    @abstractmethod
    def close(self) -> None: ...


def cannot_start(command: Command, on_output: OnOutput) -> Started:
    if command.is_isolated:
        raise CannotIsolate("only Docker and Podman start a command that no scenario asks for")
    raise HarnessError("could not tell: this target cannot start an image's command")
