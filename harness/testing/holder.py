"""The process that boots a container for pytest, lends it until its own input ends, and removes it."""

import gc
import json
import os
import select
import shutil
import signal
import socket
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from harness.model.interrupts import Interrupted, raise_on_signals, uninterrupted
from harness.targets.docker.early_start import EarlyStart


def main(request: dict[str, Any]) -> None:
    listener, folder = socket.socket(fileno=request["listener"]), Path(request["address"]).parent
    raise_on_signals()
    with suppress(Interrupted), ExitStack() as stack:
        stack.callback(shutil.rmtree, folder, ignore_errors=True)
        threading.Thread(target=_stop_with_pytest, daemon=True).start()
        if request["lazy"]:  # pytest only lists things, which needs a container only if a module asks as it loads
            select.select([listener], [], [])
        early_start, scenario = None, Path(request["scenario"] or "harness.yaml")
        if request["image"] and request["target"] in (None, "docker"):
            with uninterrupted():
                if early_start := EarlyStart.where_it_fits(request["image"], scenario):
                    stack.callback(early_start.close)
        from harness.testing.lending import lend  # while the engine works

        lend(request, listener, folder, early_start)


def _stop_with_pytest() -> None:
    os.read(0, 1)
    signal.pthread_kill(threading.main_thread().ident or 0, signal.SIGTERM)


if __name__ == "__main__":
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    main(json.loads(sys.argv[1]))
    os._exit(0)  # pytest is waiting, and nothing is left for the interpreter to tidy
