"""A process on this machine as the far end of a channel."""

import os
import select
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import IO, cast

from harness.model.interrupts import uninterrupted

_LAST_WORDS = 4000
_DYING_SECONDS = 5


class ProcessPipe:
    """The process is to end when its input does, as that does even if the harness is killed."""

    def __init__(self, argv: Sequence[str], env: Mapping[str, str], patience: float, cwd: Path | None = None) -> None:
        """`patience` is how long it may take over that."""
        self._patience = patience
        self._said = ""
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115
        # In a session of its own, Ctrl-C reaches only the harness, which then lets it clean up.
        self.process = subprocess.Popen(
            argv,
            env=env,
            cwd=cwd,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            start_new_session=True,
        )
        self._outward, self._inward = cast(IO[bytes], self.process.stdin), cast(IO[bytes], self.process.stdout)

    def send(self, data: bytes) -> None:
        if self._outward.closed:
            raise BrokenPipeError
        self._outward.write(data)
        self._outward.flush()

    def receive(self, seconds: float) -> bytes:
        if self._inward.closed:
            return b""
        if not select.select([self._inward], [], [], max(seconds, 0))[0]:
            raise TimeoutError
        return os.read(self._inward.fileno(), 1 << 20)

    def stderr(self) -> str:
        if not self._stderr.closed:
            start = max(os.fstat(self._stderr.fileno()).st_size - _LAST_WORDS, 0)
            self._said = os.pread(self._stderr.fileno(), _LAST_WORDS, start).decode(errors="replace")
        return self._said

    def hang_up(self) -> None:
        with suppress(OSError):
            self._outward.close()

    def close(self, patience: float | None = None) -> None:
        if self._stderr.closed:
            return
        with uninterrupted():
            self.hang_up()
            self._inward.close()
            seconds = self._patience if patience is None else patience
            for number in (signal.SIGTERM, signal.SIGKILL):  # on the first, srun ends what it has started
                try:
                    self.process.wait(seconds)
                    break
                except subprocess.TimeoutExpired:
                    seconds = _DYING_SECONDS
                    with suppress(ProcessLookupError):
                        os.killpg(self.process.pid, number)
            self.stderr()
            self._stderr.close()
