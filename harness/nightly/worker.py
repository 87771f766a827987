"""Runs one job in a process of its own, so that no crash or hang of one reaches the others.

Its options come over stdin, which keeps variables off the command line. The pipe then stays open as a
lifeline: if the night is killed, the job cleans up and ends, and holds no GPU for a night that is gone.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from harness.model.errors import HarnessError, internal_error
from harness.model.interrupts import Interrupted, raise_on_signals
from harness.model.secrets import Secrets, declare_secret
from harness.run.options import Options

CONSOLE = "console.log"
GRACE_SECONDS = 60  # for a job to remove its containers or pods
_NOT_FOR_JOBS = ("GITHUB_STEP_SUMMARY", "GITHUB_ACTIONS")  # the night writes one summary for all


class Worker:
    def __init__(self, options: Options, sign_key: str | None, secrets: Sequence[str], lock: int) -> None:
        """`secrets` are masked under whatever name they reach the scenario. `lock` is held while the process lives."""
        self.timed_out = False
        # The working folder may be the tree under test, and in the action PYTHONPATH may name it too.
        isolation = "-I" if sys.flags.isolated else "-P"
        with (options.out / CONSOLE).open("wb") as console:
            self._process = subprocess.Popen(
                [sys.executable, isolation, "-m", __name__],
                stdin=subprocess.PIPE,
                stdout=console,
                stderr=console,
                env={name: value for name, value in os.environ.items() if name not in _NOT_FOR_JOBS},
                pass_fds=[lock],
                start_new_session=True,  # Ctrl-C reaches it once, from the night
            )
        self._orders = pickle.dumps((options, sign_key, secrets))

    def run(self, timeout: float) -> int:
        assert self._process.stdin is not None
        with suppress(OSError):  # it has ended already, and its status says how
            self._process.stdin.write(self._orders)
            self._process.stdin.flush()
        try:
            return self._process.wait(timeout)
        except subprocess.TimeoutExpired:
            self.timed_out = True
            self.ask_to_stop()
            return self.wait_until(time.monotonic() + GRACE_SECONDS)
        finally:
            with suppress(OSError):
                self._process.stdin.close()

    def ask_to_stop(self) -> None:
        self._process.terminate()

    def wait_until(self, deadline: float) -> int:
        try:
            return self._process.wait(max(deadline - time.monotonic(), 0))
        except subprocess.TimeoutExpired:
            self._process.kill()
            return self._process.wait()


def _end_with_the_night(lifeline: int) -> None:
    while os.read(lifeline, 1):
        pass
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os.kill(os.getpid(), signal.SIGKILL)


def _main() -> int:
    from harness.report.terminal import Terminal
    from harness.run.qualify import qualify

    options, sign_key, secrets = pickle.load(sys.stdin.buffer)
    for secret in secrets:
        declare_secret(secret)
    raise_on_signals()
    threading.Thread(target=_end_with_the_night, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # a credential helper that asks for input would wait for ever
    terminal = Terminal()
    try:
        if sign_key:
            from harness.release.statement import signing_with

            options = replace(options, sign=signing_with(sign_key))
        finished = qualify(options, terminal)
    except Interrupted as interrupt:
        return interrupt.exit_code
    except Exception as caught:
        from harness.report.text import printable

        error = caught if isinstance(caught, HarnessError) else internal_error(caught)
        sys.stdout.write(printable(Secrets().mask("\n".join(filter(None, (error.message, error.detail))))) + "\n")
        return 2
    terminal.verdict(finished.report, finished.folder)
    return finished.exit_code


if __name__ == "__main__":
    sys.exit(_main())
