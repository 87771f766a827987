"""The program that opens one library as NCCL does, and lists the entry points that it has."""

from __future__ import annotations

import ctypes

from .events import tell

_VERSIONS = range(1, 50)


def main(name: str, first: tuple[str, ...], stems: tuple[str, ...]) -> None:
    """`first` are libraries that a job has loaded by then. One that was preloaded is simply found again."""
    tell(doing="dlopen")
    try:
        handle = [ctypes.CDLL(path) for path in (*first, name)][-1]
    except OSError as error:
        tell(refusal=str(error)[:2000])
        return
    symbols = (f"{stem}_v{version}" for stem in stems for version in _VERSIONS)
    tell(symbols=[symbol for symbol in symbols if hasattr(handle, symbol)])
