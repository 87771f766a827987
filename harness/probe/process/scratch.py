"""Folders that the probe makes, and their removal. It removes nothing else."""

from __future__ import annotations

import errno
import os
import signal

from .. import state


def create() -> str:
    """A new, empty folder in the first usual place that this user can write."""
    env = state.environment
    refusal = OSError(errno.EACCES, "no writable folder")
    for parent in (env.get("TMPDIR"), "/tmp", "/var/tmp", env.get("HOME"), "."):
        if not parent:
            continue
        path = os.path.join(os.path.abspath(parent), f"harness-{os.urandom(4).hex()}")
        try:
            os.mkdir(path, 0o700)
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                raise
            refusal = OSError(errno.EACCES, f"no writable folder among /tmp, /var/tmp and HOME ({error.strerror})")
            continue
        state.owned_paths.add(path)
        return path
    raise refusal


def claim(path: str) -> bool:
    """Takes on a path for later removal, if nothing is there yet."""
    if os.path.lexists(path):
        return False
    state.owned_paths.add(path)
    return True


def write(path: str, data: bytes) -> None:
    with open(path, "xb") as file:
        file.write(data)


def release() -> None:
    for group in state.process_groups:
        try:  # noqa: SIM105
            os.killpg(group, signal.SIGKILL)
        except OSError:
            pass
    for path in state.owned_paths:
        import shutil

        shutil.rmtree(path, ignore_errors=True)
