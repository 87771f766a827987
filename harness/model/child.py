"""Runs a function in a process of its own. It works from any thread, and leaves the caller's signals alone.

The arguments go over stdin, which keeps secrets off the command line. That pipe then stays open: when it ends, even
because the parent was killed, the child gets SIGTERM and cleans up. Only the standard library loads here.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import IO, Any, cast

from harness.model.interrupts import Interrupted, raise_on_signals

Send = Callable[[object], None]


class Child:
    def __init__(
        self,
        function: str,
        *arguments: object,
        grace: float,
        output: IO[bytes] | None = None,
        unset: Collection[str] = (),
        pass_fds: Sequence[int] = (),
        cwd: Path | None = None,
    ) -> None:
        """`function`, as module:name, takes a `Send` and the arguments, and returns an exit code.

        Once told to stop it has `grace` seconds. Without `output`, stdout is dropped and stderr is the caller's.
        """
        self.timed_out = False
        self._grace = grace
        # The working folder may be the tree under test, and in the action PYTHONPATH may name it too.
        isolation = "-I" if sys.flags.isolated else "-P"
        inward, outward = os.pipe()
        try:
            self._process = subprocess.Popen(
                [sys.executable, isolation, "-m", __name__],
                cwd=cwd,
                stdin=subprocess.PIPE,
                stdout=output or subprocess.DEVNULL,
                stderr=output,
                env={name: value for name, value in os.environ.items() if name not in unset},
                pass_fds=[outward, *pass_fds],
                start_new_session=True,  # Ctrl-C is the parent's to act on
            )
        except BaseException:
            os.close(inward)
            raise
        finally:
            os.close(outward)
        self._inward = os.fdopen(inward, "rb")
        self._lifeline = cast(IO[bytes], self._process.stdin)
        with suppress(OSError):  # it has ended already, and its status says how
            pickle.dump((function, outward, grace, pickle.dumps(arguments)), self._lifeline)
            self._lifeline.flush()

    def events(self) -> Iterator[Any]:
        """What it sends, until it ends."""
        with suppress(EOFError, pickle.UnpicklingError):
            while True:
                yield pickle.load(self._inward)

    def ask_to_stop(self) -> None:
        if not self._lifeline.closed:
            with suppress(OSError, ValueError), self._lifeline:
                self._lifeline.write(b"\n")  # closing is not enough while a fork of the parent has the pipe

    def wait(self, timeout: float | None = None) -> int:
        """Its exit status. Past the timeout it is stopped, and `timed_out` says so."""
        try:
            status = self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.timed_out = True
            return self.stop()
        self.ask_to_stop()
        self._inward.close()
        return status

    def stop(self) -> int:
        self.ask_to_stop()
        self._inward.close()  # so that it is not held up in sending
        try:
            return self._process.wait(self._grace)
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()


def _end_with_the_parent(lifeline: int, grace: float) -> None:
    os.read(lifeline, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(grace)
    os.kill(os.getpid(), signal.SIGKILL)


def _main() -> int:
    lifeline = os.dup(0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a credential helper that asks for input would wait for ever
    with open(lifeline, "rb", closefd=False) as orders:
        function, descriptor, grace, arguments = pickle.load(orders)
    os.set_inheritable(descriptor, False)
    outward = os.fdopen(descriptor, "wb")

    def send(event: object) -> None:
        with suppress(BrokenPipeError):  # a parent that has gone must not cost the clean-up
            outward.write(pickle.dumps(event))
            outward.flush()

    raise_on_signals()
    try:
        threading.Thread(target=_end_with_the_parent, args=(lifeline, grace), daemon=True).start()
        return int(resolve_name(function)(send, *pickle.loads(arguments)))
    except Interrupted as interrupt:
        return interrupt.exit_code
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)  # it is ending anyway


if __name__ == "__main__":
    sys.exit(_main())
