"""Runs the harness or the tests in the temporary venv, and removes the venv afterwards."""

import shutil
import sys
from pathlib import Path

from kit.unpack import exit_on_signals, refuse


def main() -> None:
    venv, command, *args = sys.argv[1:]
    try:
        exit_on_signals()
        if command == "harness":
            from harness.cli.main import main as harness

            sys.argv = ["harness", *args]
            harness()
        else:
            from kit import real_tests

            sys.exit(real_tests.run(Path(args[0]).absolute(), args[1:], Path(venv, "work")))
    except (ImportError, OSError) as error:
        refuse(f"cannot run: {error}")
    finally:
        shutil.rmtree(venv, ignore_errors=True)
