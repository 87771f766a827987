"""Converted images, kept by digest. Each appears whole or not at all, and is locked while a run uses it."""

import errno
import fcntl
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness.model.errors import HarnessError, says_disk_is_full
from harness.model.interrupts import uninterrupted
from harness.targets.docker import lease

UNFINISHED = ".unfinished-"
OWNER = "owner"  # a file that names the process which fills the folder
_POLL_SECONDS = 0.2


def folder() -> Path:
    """Where a site has told its users to keep Apptainer's own cache, there is room, and every node can read it."""
    if own := os.environ.get("APPTAINER_CACHEDIR"):
        return Path(own).absolute() / "harness"
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute() / "harness/apptainer"


def remove(path: Path) -> None:
    """An image may hold folders that their owner cannot write, and be deeper than Python can recurse."""
    for argv in (["chmod", "-R", "u+rwX"], ["rm", "-rf"]):
        if os.path.lexists(path):
            subprocess.run([*argv, "--", path], stderr=subprocess.DEVNULL)


class Entry:
    def __init__(self, name: str) -> None:
        self.path = folder() / name
        with self._explained():
            self.path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            self._lock = (self.path.parent / f"{name}.lock").open("a+b")

    def obtain(
        self, is_whole: Callable[[Path], bool], make: Callable[[Path], None], waiting: Callable[[], None]
    ) -> bool:
        """Whether it had to be made. `make` fills an empty folder."""
        with self._explained():
            while True:
                if self._take(fcntl.LOCK_SH) and is_whole(self.path):
                    os.utime(self.path)  # `clean` goes by the last use
                    return False
                if self.is_free() and not is_whole(self.path):
                    self._make(make)
                    with suppress(OSError):
                        fcntl.flock(self._lock, fcntl.LOCK_SH)
                    return True
                self._take(fcntl.LOCK_UN)
                waiting()
                time.sleep(_POLL_SECONDS)

    def is_free(self) -> bool:
        """If so, no other run can take it until `close`."""
        return self._take(fcntl.LOCK_EX)

    def _take(self, kind: int) -> bool:
        """A filesystem with no locks costs only a second conversion: each has its own folder until it is whole."""
        try:
            fcntl.flock(self._lock, kind | fcntl.LOCK_NB)
        except OSError as error:
            return error.errno != errno.EWOULDBLOCK
        return True

    def _make(self, make: Callable[[Path], None]) -> None:
        unfinished = self.path.with_name(f"{self.path.name}{UNFINISHED}{os.urandom(4).hex()}")
        remove(self.path)
        try:
            unfinished.mkdir()
            (unfinished / OWNER).write_text(lease.own_identity())
            make(unfinished)
            try:
                unfinished.rename(self.path)
            except OSError as error:
                if error.errno != errno.ENOTEMPTY:
                    raise
        finally:
            with uninterrupted():
                remove(unfinished)

    def close(self) -> None:
        self._lock.close()

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (OSError, shutil.Error) as error:
            raise unusable(str(getattr(error, "strerror", None) or error)) from None


def unusable(cause: str, detail: str = "") -> HarnessError:
    what = "the disk is full" if says_disk_is_full(cause) else cause
    fix = "set APPTAINER_CACHEDIR to a folder with room for three times the image"
    return HarnessError(f"the converted image cannot be kept in {folder()}: {what}", fix, detail)
