"""The folders that well-known packages write to at the first kernel or download, which no import shows."""

import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from harness.checks.deployment.queries import Unwritable
from harness.model.report import Finding
from harness.targets.protocol import Session

# A package, then where it writes: the first variable that is set stands, and the first of all is the one to set.
_WRITERS = {
    r"(pytorch-)?triton(-rocm)?": {"TRITON_CACHE_DIR": "", "TRITON_HOME": ".triton", "HOME": ".triton"},
    r"cupy(-cuda.*|-rocm.*)?|amd-cupy": {"CUPY_CACHE_DIR": "", "HOME": ".cupy"},
    r"huggingface-hub": {
        "HF_HOME": "",
        "HF_HUB_CACHE": "",
        "XDG_CACHE_HOME": "huggingface",
        "HOME": ".cache/huggingface",
    },
    r"vllm": {"VLLM_CACHE_ROOT": "", "XDG_CACHE_HOME": "vllm", "HOME": ".cache/vllm"},
    r"flashinfer-python": {"FLASHINFER_WORKSPACE_BASE": ".cache/flashinfer", "HOME": ".cache/flashinfer"},
}
VARIABLES = tuple(next(iter(places)) for places in _WRITERS.values())


@dataclass(frozen=True)
class Cache:
    package: str
    folder: str
    variable: str

    def problem(self, who: str) -> Finding:
        return Finding(
            code="restricted.unwritable-cache",
            subject=self.package,
            summary=f"{self.package} writes to {self.folder}, which {who} cannot",
            expected="a folder that the job can write",
            found="permission denied, or a read-only file system, at first use",
            fix=f"set ENV {self.variable} to a folder under a writable mount, such as /tmp",
        )


def unwritable(session: Session, packages: Iterable[str], env: Mapping[str, str]) -> list[Cache]:
    caches = list(of(packages, env))
    denied = session.ask(Unwritable(tuple(cache.folder for cache in caches))) if caches else ()
    return [cache for cache in caches if cache.folder in denied]


def of(packages: Iterable[str], env: Mapping[str, str]) -> Iterator[Cache]:
    env = {"HOME": "/", **env}
    for package in sorted(packages):
        for pattern, places in _WRITERS.items():
            is_offline = package == "huggingface-hub" and env.get("HF_HUB_OFFLINE", "").lower() in ("1", "true")
            if re.fullmatch(pattern, package) and not is_offline:
                name = next((name for name in places if env.get(name)), "HOME")
                yield Cache(package, posixpath.normpath(posixpath.join(env[name], places[name])), next(iter(places)))
