"""Tells a cache that another release of uv wrote. Each reads only the buckets of its own format versions."""

import io
import zipfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from harness.checks.uv.sync.invocation import Invocation
from harness.checks.uv.sync.measurement import Mark
from harness.targets.protocol import Session
from harness.targets.queries import Access, Run, Scratch, Write, as_env

_FAMILIES = {"wheels": "wheels", "sdists": "sdists", "built-wheels": "sdists"}
_METADATA = {
    "METADATA": "Metadata-Version: 2.1\nName: sample\nVersion: 1\n",
    "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    "RECORD": "".join(f"sample-1.dist-info/{name},,\n" for name in ("METADATA", "WHEEL", "RECORD")),
}


@dataclass(frozen=True)
class Mismatch:
    written: str
    read: str


def mismatch(
    session: Session, sync: Invocation, cache_dir: str, buckets: Sequence[str], lacking: Iterable[str]
) -> Mismatch | None:
    """`buckets` is what the cache held before the sync, which adds empty ones of its own."""
    held = [bucket for bucket in buckets if _family(bucket)]
    own = {_family(bucket): bucket for bucket in _own_buckets(session, sync)} if held else {}
    names = list(lacking)[:20]
    for bucket in sorted(held, reverse=True):
        read = own.get(_family(bucket), bucket)
        if read == bucket:
            continue
        # A shared cache may hold both formats, so the other one must be where the packages are.
        places = [f"{cache_dir}/{bucket}/{place}/{name}" for name in names for place in ("pypi", "*/*")]
        if read not in held:
            places += [f"{cache_dir}/{bucket}/{source}/*" for source in ("git", "url")]
        if any(session.ask(Access(place)) for place in places):
            return Mismatch(bucket, read)
    return None


def _family(bucket: str) -> str | None:
    return _FAMILIES.get(bucket.rpartition("-v")[0])


def _own_buckets(session: Session, sync: Invocation) -> Sequence[str]:
    """uv has no command that names them, so it is made to cache one empty wheel."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in _METADATA.items():
            archive.writestr(f"sample-1.dist-info/{name}", text)
    folder = session.ask(Scratch())
    wheel, cache = f"{folder}/sample-1-py3-none-any.whl", f"{folder}/cache"
    session.ask(Write(wheel, buffer.getvalue()))
    options = ("--offline", "--no-config", "--no-index", "--cache-dir", cache, "--target", f"{folder}/site")
    argv = (sync.uv, "pip", "install", *options, "--python", f"{sync.venv}/bin/python", wheel)
    session.ask(Run(argv, as_env(sync.variables), deny_network=not session.has_no_network))
    return session.ask(Mark(cache))
