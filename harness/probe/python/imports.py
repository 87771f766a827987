"""Supervises the importer: blames a crash, hang or exit on the module that was loading, and goes on."""

from __future__ import annotations

import ast
import os
import re
import signal
import time

from .. import state
from ..filesystem import names_or_empty
from ..process.processes import Child, Lines, run
from .importer import NEXT

try:
    import resource
except ImportError:  # not in a minimal Python
    resource = None  # type: ignore[assignment]

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..process.processes import Changes

_EXIT_SECONDS = 10
_MOST_NOTED = 100


def load(python: str, env: Changes, modules: tuple[str, ...], timeout: float, notable: str = "") -> dict[str, object]:
    """After a process is lost, the next one first loads what had loaded: later modules may rely on it.

    `notable` is a regex for the printed lines to keep, however much else is printed.
    """
    results: dict[str, dict[str, Any]] = {}
    libraries: set[str] = set()
    noted: list[tuple[str, str]] = []
    seconds, log, at_exit = 0.0, "", None
    compiled = state.compiled.setdefault(python, {})
    while len(results) < len(modules):
        loaded = [name for name, result in results.items() if result["outcome"] == "loaded"]
        names = loaded + [name for name in modules if name not in results]
        try:
            events, ending = _attempt(python, env, names, timeout, notable, noted)
        except OSError as error:
            if error.filename is None:
                raise
            return {"start_error": error.strerror}
        seconds += ending.pop("process_seconds")
        log += ending["traceback"]
        if not events:
            return {"start_error": ending["traceback"].strip() or f"it ended with status {ending['status']}"}
        for name, event in zip(names, events[1:]):
            libraries.update(event["libraries"])
            compiled.update(event.pop("compiled"))
            if event["outcome"] == "loaded":
                del event["libraries"]
            if name not in results:
                results[name] = {**event, **_diagnose(event, python, env, libraries)}
        if len(events) <= len(names):
            results[names[len(events) - 1]] = ending
        elif ending["status"] != 0:
            at_exit = {**ending, "name": "the interpreter"}
    return {
        "modules": [{**results[name], "name": name} for name in modules],
        "libraries": sorted(libraries),
        "at_exit": at_exit,
        "seconds": seconds,
        "log": log,
        "noted": noted,
        "compiled": _by_folder(compiled),
    }


def _by_folder(compiled: dict[str, tuple[str, float]]) -> list[dict[str, Any]]:
    folders: dict[str, dict[str, Any]] = {}
    for folder, seconds in compiled.values():
        total = folders.setdefault(folder, {"folder": folder, "modules": 0, "seconds": 0})
        total.update(modules=total["modules"] + 1, seconds=total["seconds"] + seconds)
    return sorted(folders.values(), key=lambda total: -total["seconds"])[:100]


def _attempt(
    python: str, env: Changes, names: list[str], timeout: float, notable: str, noted: list[tuple[str, str]]
) -> tuple[list[Any], dict[str, Any]]:
    events: list[Any] = []
    progress = [time.monotonic()]

    def record(line: str) -> None:
        events.append(ast.literal_eval(line))
        progress.append(time.monotonic())

    def noting() -> Lines:
        loading = [names[0]]

        def note(line: str) -> None:
            if line.startswith(NEXT):
                loading[0] = line[len(NEXT) :]
            elif len(noted) < _MOST_NOTED and re.search(notable, line[:2000]):
                noted.append((loading[0], line[:2000]))

        return Lines(note)

    def stalled() -> bool:
        return time.monotonic() > progress[-1] + (timeout if len(events) <= len(names) else _EXIT_SECONDS)

    source = __spec__.loader.get_source(f"{__package__}.importer")  # type: ignore[union-attr]
    reader, writer = os.pipe()
    try:
        try:
            argv = [python, "-X", "faulthandler", "-c", source, str(writer), *names]
            child = Child(argv, env, _no_core_dump, keep=writer)
        finally:
            os.close(writer)
        child.readers[reader] = [Lines(record).add]
        for descriptor in set(child.readers) - {reader} if notable else ():
            child.readers[descriptor].append(noting().add)
        ended = child.wait(stalled)
        waited, finished = time.monotonic() - progress[-1], list(events)
        if not ended:
            child.send(signal.SIGABRT)  # the fault handler prints where it is stuck
            deadline = time.monotonic() + 1
            child.wait(lambda: time.monotonic() > deadline)
        ending = child.finish()
    finally:
        os.close(reader)
    return finished, {
        "outcome": "hang" if not ended else "crash" if child.process.returncode < 0 else "exit",
        "status": ending["status"],
        "out_of_memory": ending["out_of_memory"],
        "seconds": waited,
        "process_seconds": ending["seconds"],
        "traceback": re.sub(f"\n{NEXT}.*\n", "", child.stderr.last(8000)),
    }


def _no_core_dump() -> None:
    if resource:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))


def _diagnose(event: dict[str, Any], python: str, env: Changes, loaded: set[str]) -> dict[str, object]:
    if event["outcome"] == "namespace":
        return {"inside": [name for name in names_or_empty(event["file"]) if name != "__pycache__"][:20]}
    named = re.findall(r"([^\s:'\"]+): cannot open shared object file", " ".join(event.get("errors", ())))
    if not named:
        return {}
    # The loader stops at the first library that it misses. Asked to trace, it lists them all.
    if event["extension"]:
        trace = [*env, ("LD_TRACE_LOADED_OBJECTS", "1"), ("LD_PRELOAD", event["extension"])]
        listing: Any = run((python, "-c", ""), trace, 10).get("stdout", {})
        present = [os.path.basename(path) for path in loaded]
        for name in re.findall(r"(\S+) => not found", os.fsdecode(listing.get("head", b""))):
            if not any(other.startswith(name) for other in present):
                named.append(name)
    return {"missing_libraries": list(dict.fromkeys(named))}
