"""What one probe process remembers between queries."""

from __future__ import annotations

import os


def _original_environment() -> dict[str, str]:
    # Python adds LC_CTYPE to its own environment at start-up; children must see the image's.
    try:
        with open("/proc/self/environ", "rb") as file:
            pairs = [os.fsdecode(item).partition("=") for item in file.read().split(b"\0") if item]
    except OSError:
        return dict(os.environ)
    return {name: value for name, _, value in pairs}


environment = _original_environment()
host_descriptors: list[int] = []  # readable only once the host has gone, while a query runs
answer_descriptors: list[int] = []
# By interpreter, each file that had no bytecode. One check's imports leave some behind for the next.
compiled: dict[str, dict[str, tuple[str, float]]] = {}
process_groups: set[int] = set()
owned_paths: set[str] = set()
awaited: dict[int, int | None] = {}  # children whose wait status is wanted, whoever reaps them


def reap() -> None:
    """Orphans fall to process 1."""
    try:
        while (ended := os.waitpid(-1, os.WNOHANG))[0]:
            if ended[0] in awaited:
                awaited[ended[0]] = ended[1]
    except ChildProcessError:
        pass
