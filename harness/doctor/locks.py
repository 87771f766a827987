"""The lock on a uv cache, which uv 0.8.19 and later share for as long as they run."""

import fcntl
import os


def path_in(cache: str) -> str:
    return os.path.join(cache, ".lock")


def is_held(cache: str) -> bool:
    """Asked of the lock itself, since /proc/locks leaves out other containers and other machines."""
    path = path_in(cache)
    try:  # NFS gives an exclusive lock only to a writer
        descriptor = os.open(path, (os.O_RDWR if os.access(path, os.W_OK) else os.O_RDONLY) | os.O_NONBLOCK)
    except FileNotFoundError:
        return False
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return True
    finally:
        os.close(descriptor)
    return False
