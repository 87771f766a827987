"""What comes back from the probe. The target is untrusted, so every answer is validated."""

import shlex
from collections.abc import Sequence
from functools import cached_property
from typing import Literal

from pydantic import Base64Bytes, ConfigDict

from harness.model.errors import OutOfDisk, OutOfMemory, says_disk_is_full
from harness.model.report import Gpu, Record
from harness.model.units import format_size, format_status, last_lines


class Identity(Record):
    python: str | None = None
    uid: int | None = None
    user: str | None = None
    env: dict[str, str] = {}

    @property
    def name(self) -> str:
        return self.user or (f"uid {self.uid}" if self.uid is not None else "the container's user")


class Entry(Record):
    path: str
    type: str
    uid: int
    gid: int
    owner: str | None
    group: str | None
    mode: int
    size: int
    link: str | None = None
    dangling: bool = False
    sha256: str | None = None
    lacks: tuple[int, ...] = ()  # places in the query's `contains`


class Rights(Record):
    readable: bool
    writable: bool


class Tally(Record):
    count: int
    sample: dict[str, int]


class TreeSummary(Record):
    type: str
    files: int
    size: int
    missing: tuple[str, ...]
    unexpected: Tally
    forbidden: Tally
    wrong_owner: Tally
    wrong_group: Tally


class Output(Record):
    head: Base64Bytes = b""
    tail: Base64Bytes = b""
    size: int = 0

    @property
    def dropped(self) -> int:
        return self.size - len(self.head) - len(self.tail)

    @cached_property
    def text(self) -> str:
        gap = f"\n[{format_size(self.dropped)} not kept]\n".encode() if self.dropped else b""
        return (self.head + gap + self.tail).decode("utf-8", "replace")


class Ran(Record):
    start_error: str | None = None
    status: int | None = None  # negative for a signal
    seconds: float = 0
    timed_out: bool = False
    out_of_memory: bool = False
    stdout: Output = Output()
    stderr: Output = Output()

    @property
    def succeeded(self) -> bool:
        return self.status == 0 and not self.timed_out

    @property
    def ending(self) -> str:
        return self.start_error or ("no end" if self.status is None else format_status(self.status))

    def transcript(self, argv: Sequence[str]) -> str:
        streams = (("stdout", self.stdout), ("stderr", self.stderr))
        body = "".join(f"--- {name}\n{output.text}\n" for name, output in streams if output.size)
        return f"$ {shlex.join(argv)}\n{body}--- {'timed out' if self.timed_out else self.ending}\n"

    def blame_the_runner(self, who: str) -> None:
        """For a run that went wrong: raises if the cause is not the image's."""
        if self.out_of_memory:
            raise OutOfMemory(who, last_lines(self.stderr.text))
        for output in (self.stderr, self.stdout):
            if says_disk_is_full(last_lines(output.text)):
                raise OutOfDisk(who, last_lines(output.text))


class ImportResult(Record):
    name: str
    outcome: Literal["loaded", "namespace", "exception", "exit", "crash", "hang"]
    seconds: float
    file: str | None = None
    errors: tuple[str, ...] = ()  # the exception, then its causes
    absent: str | None = None  # the module that was not found, which may be one that this one imports
    missing_libraries: tuple[str, ...] = ()
    extension: str | None = None
    libraries: tuple[str, ...] = ()  # that it mapped before it failed
    shadows: dict[str, tuple[str, str]] = {}  # by name: a file early on the path, and the one that it hides
    inside: tuple[str, ...] = ()
    status: int | None = None
    out_of_memory: bool = False
    traceback: str = ""


class Compiled(Record):
    """The modules of a folder on sys.path that had no bytecode, and the time that it would have saved."""

    model_config = ConfigDict(allow_inf_nan=False)

    folder: str
    modules: int
    seconds: float


class Imported(Record):
    start_error: str | None = None
    modules: tuple[ImportResult, ...] = ()
    libraries: frozenset[str] = frozenset()
    at_exit: ImportResult | None = None
    seconds: float = 0
    log: str = ""
    compiled: tuple[Compiled, ...] = ()  # in this session so far, the costliest first
    noted: tuple[tuple[str, str], ...] = ()  # the module that was loading, and a notable line


class Distribution(Record):
    name: str
    version: str
    site: str
    unreadable: str | None
    native: tuple[str, ...]
    modules: tuple[str, ...]
    extension_modules: tuple[str, ...]
    library_modules: tuple[str, ...]
    packages: tuple[str, ...] = ()  # those of its modules that are folders
    extension_files: dict[str, str] = {}  # by name, those of its modules that are one native file
    requires: tuple[str, ...] = ()
    installer: str = ""
    direct_url: str = ""  # JSON, if it was not installed from an index
    lost_source: tuple[str, ...] = ()  # what an editable install points to, and is gone
    lost_pth: tuple[str, ...] = ()

    def __str__(self) -> str:
        return f"{self.name} {self.version}"


class FoundProject(Record):
    path: str
    has_lock: bool
    has_pyproject: bool


class FoundCache(Record):
    path: str
    empty: bool


class FoundSite(Record):
    path: str
    distributions: dict[str, str]
    python: str | None = None
    python_version: str | None = None  # that its place is named for; None outside any prefix
    is_venv: bool = False
    conda: dict[str, tuple[str, str]] = {}  # the version and build of each package of its prefix


class Surveyed(Record):
    projects: tuple[FoundProject, ...] = ()
    caches: tuple[FoundCache, ...] = ()
    sites: tuple[FoundSite, ...] = ()
    conda: tuple[str, ...] = ()  # its prefixes
    unreadable: tuple[str, ...] = ()


class Vendor(Record):
    gpus: tuple[Gpu, ...]
    driver: str | None
    on_bus: int
    has_nodes: bool
