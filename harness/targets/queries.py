"""Everything that can be asked of a target. Each query names the probe function that answers it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any, ClassVar, Generic, TypeVar

from pydantic import Base64Bytes, TypeAdapter

from harness.targets import answers

T = TypeVar("T")

Env = tuple[tuple[str, str | None], ...]  # changes to the container's environment; None unsets
DEFAULT_TIMEOUT = 120.0


def as_env(variables: Mapping[str, str | None]) -> Env:
    return tuple(variables.items())


@dataclass(frozen=True)
class Query(Generic[T]):
    operation: ClassVar[str]
    returns: ClassVar[Any]
    as_root: ClassVar[bool] = False
    keeps_its_own_time: ClassVar[bool] = False
    only_looks: ClassVar[bool] = False  # it runs and writes nothing
    timeout: float = field(default=DEFAULT_TIMEOUT, kw_only=True)

    @property
    def arguments(self) -> dict[str, object]:
        names = [item.name for item in fields(self) if item.name != "timeout" or self.keeps_its_own_time]
        return {name: getattr(self, name) for name in names}

    @property
    def patience(self) -> float:
        """How long the probe itself may take before it counts as stuck."""
        return self.timeout

    def parse(self, value: object) -> T:
        answer: T = _adapter(self.returns).validate_python(value)
        return answer


@cache
def _adapter(returns: Any) -> TypeAdapter[Any]:
    return TypeAdapter(returns)


@dataclass(frozen=True)
class Entries(Query[tuple[answers.Entry, ...]]):
    operation, returns, as_root = "files.paths.entries", tuple[answers.Entry, ...], True
    only_looks = True
    pattern: str
    follow: bool = True
    sha256: bool = False
    contains: tuple[str, ...] = ()


@dataclass(frozen=True)
class Read(Query[bytes | None]):
    operation, returns, as_root = "files.paths.read", Base64Bytes | None, True
    only_looks = True
    path: str
    size: int
    offset: int = 0


@dataclass(frozen=True)
class Account(Query[int | None]):
    operation, returns, as_root = "files.paths.account", int | None, True
    only_looks = True
    table: str
    name: str


@dataclass(frozen=True)
class Locate(Query[tuple[str, ...]]):
    operation, returns, as_root = "files.paths.locate", tuple[str, ...], True
    only_looks = True
    name: str


@dataclass(frozen=True)
class Access(Query[dict[str, answers.Rights]]):
    operation, returns = "files.paths.access", dict[str, answers.Rights]
    only_looks = True
    pattern: str


@dataclass(frozen=True)
class Tree(Query[answers.TreeSummary | None]):
    operation, returns, as_root = "files.trees.summarise", answers.TreeSummary | None, True
    only_looks = True
    path: str
    only: tuple[str, ...] | None = None
    forbid: tuple[str, ...] = ()
    uid: int | None = None
    gid: int | None = None


@dataclass(frozen=True)
class Survey(Query[answers.Surveyed]):
    operation, returns, as_root = "python.survey.survey", answers.Surveyed, True
    roots: tuple[str, ...]
    caches: tuple[str, ...] = ()


@dataclass(frozen=True)
class Hardware(Query[dict[str, answers.Vendor]]):
    operation, returns = "gpu.hardware.detect", dict[str, answers.Vendor]
    only_looks = True
    root: str = "/"


@dataclass(frozen=True)
class Run(Query[answers.Ran]):
    operation, returns, keeps_its_own_time = "process.processes.run", answers.Ran, True
    argv: tuple[str, ...]
    env: Env = ()
    stop_on: str | None = None
    deny_network: bool = False


@dataclass(frozen=True)
class Which(Query[str | None]):
    operation, returns = "process.processes.which", str | None
    names: tuple[str, ...]
    env: Env = ()


@dataclass(frozen=True)
class Import(Query[answers.Imported]):
    """The timeout is for each module."""

    operation, returns, keeps_its_own_time = "python.imports.load", answers.Imported, True
    python: str
    env: Env
    modules: tuple[str, ...]
    notable: str = ""  # a regex for printed lines

    @property
    def patience(self) -> float:
        return (self.timeout + 30) * len(self.modules) * 2


@dataclass(frozen=True)
class Installed(Query[tuple[answers.Distribution, ...]]):
    operation, returns = "python.distributions.installed", tuple[answers.Distribution, ...]
    sites: tuple[str, ...]


@dataclass(frozen=True)
class Scratch(Query[str]):
    operation, returns = "process.scratch.create", str


@dataclass(frozen=True)
class Claim(Query[bool]):
    operation, returns = "process.scratch.claim", bool
    path: str


@dataclass(frozen=True)
class Write(Query[None]):
    operation, returns = "process.scratch.write", None
    path: str
    data: bytes


@dataclass(frozen=True)
class Become(Query[answers.Identity]):
    operation, returns = "process.identity.become", answers.Identity
    user: str
    groups: tuple[str, ...]
    keep_home: bool
