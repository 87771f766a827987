"""Which libraries the image's variables name, and the file names that their readers try."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from harness.checks.native import libraries
from harness.targets.protocol import Session
from harness.targets.queries import Read

PRELOAD_FILE = "/etc/ld.so.preload"
# By kind of NCCL plugin, its entry point without the version.
ENTRY_POINTS = {
    "net": "ncclNetPlugin",
    "gin": "ncclGinPlugin",
    "tuner": "ncclTunerPlugin",
    "profiler": "ncclProfiler",
    "env": "ncclEnvPlugin",
}
_HOSTS_FOLDER = "/usr/local/nvidia/"  # where Kubernetes' device plugins mount the driver, and what comes with it
_MOST = 16  # of one list


@dataclass(frozen=True)
class Named:
    source: str  # a variable, or the loader's file
    value: str
    candidates: tuple[str, ...]  # one that loads is enough
    entry_point: str | None = None  # of an NCCL plugin

    def __str__(self) -> str:
        return f"{self.value} ({self.source})"


def named(session: Session, env: Mapping[str, str]) -> Iterator[Named]:
    listed = (session.ask(Read(PRELOAD_FILE, 1 << 16)) or b"").decode("utf-8", "replace")
    for source, text in ((PRELOAD_FILE, re.sub("#.*", "", listed)), ("LD_PRELOAD", env.get("LD_PRELOAD", ""))):
        for name in list(dict.fromkeys(re.findall(r"[^\s:\0]+", text)))[:_MOST]:
            yield Named(source, name, (name,))
    for kind, entry_point in ENTRY_POINTS.items():
        variable = f"NCCL_{kind.upper()}_PLUGIN"
        value = env.get(variable, "")
        names = [name for name in value.split(",")[:_MOST] if name]
        if names and not {"none", "static_plugin"} & {name.lower() for name in names}:
            yield Named(variable, value, tuple(file for name in names for file in _files(kind, name)), entry_point)


def is_the_hosts(name: str) -> bool:
    return name.startswith(_HOSTS_FOLDER) or libraries.is_host_driver(name.rpartition("/")[2])


def _files(kind: str, name: str) -> list[str]:
    """The name as it is; then, unless it is a path or a whole library's name, as a suffix. RCCL has its own prefix."""
    is_whole = "/" in name or (name.startswith("lib") and name.endswith(".so"))
    return [name] if is_whole else [name, f"libnccl-{kind}-{name}.so", f"librccl-{kind}-{name}.so"]
