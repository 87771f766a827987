"""The process of the `harness` command."""

import gc
import io
import sys
from contextlib import ExitStack

from harness.cli.errors import handled
from harness.model.interrupts import uninterrupted
from harness.model.secrets import Secrets


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    secrets = Secrets()
    try:
        with handled(secrets), ExitStack() as stack:
            with uninterrupted():  # a signal waits until no earlier run's report can outlive it
                from harness.cli import earlier, repeats
                from harness.cli.app import Invocation

                invocation = Invocation(sys.argv[1:], secrets)
                stack.enter_context(earlier.set_aside(invocation.line))
            stack.enter_context(repeats.announced(invocation.line, secrets))
            exit_code = invocation.run()
        sys.exit(exit_code)
    finally:
        gc.freeze()  # spares the interpreter a last search through them all
