"""The labels that let `harness clean` tell a live run's containers and volumes from leftovers."""

import os
import time
from functools import cache
from pathlib import Path

from harness.model.labels import EXPIRES_LABEL, OWNER_LABEL, RUN_LABEL

LIFE_SECONDS = 24 * 3600


@cache  # one deadline for the whole run
def labels(run_id: str) -> dict[str, str]:
    owner, expires = _identity(os.getpid()), int(time.time()) + LIFE_SECONDS
    return {RUN_LABEL: run_id, EXPIRES_LABEL: str(expires), **({OWNER_LABEL: owner} if owner else {})}


def own_identity() -> str:
    return _identity(os.getpid()) or ""


def is_alive(owner: str) -> bool | None:
    """Whether the process that a label names still runs. None where that cannot be seen from here."""
    place, _, process = owner.rpartition("/")
    pid, own = process.partition(".")[0], _identity(os.getpid())
    if not own or own.rpartition("/")[0] != place or not pid.isdecimal() or len(pid) > 9 or not int(pid):
        return None
    try:
        os.kill(int(pid), 0)
    except ProcessLookupError:
        return False
    except PermissionError:
        pass  # another user's
    found = _identity(int(pid))
    return None if found is None else found == owner


def _identity(pid: int) -> str | None:
    """A process number means one process only within a boot and a namespace, and with its start time."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
        state, *numbers = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()
        return "" if state == b"Z" else f"{boot}/{os.stat('/proc/self/ns/pid').st_ino}/{pid}.{int(numbers[18])}"
    except (OSError, ValueError, IndexError):
        return None
