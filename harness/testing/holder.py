"""The child process that boots a container for pytest, lends it until told to stop, and removes it."""

import gc
import select
import shutil
import socket
from pathlib import Path
from typing import Any

from harness.model.child import Send
from harness.targets.kinds import begin


def hold(send: Send, options: dict[str, Any], descriptor: int, folder: Path, is_lazy: bool) -> None:
    """`is_lazy`: pytest only lists things, which needs a container only if a module asks as it loads."""
    try:
        gc.set_threshold(50_000)  # imports make many objects and no garbage
        listener = socket.socket(fileno=descriptor)
        if is_lazy:
            select.select([listener], [], [])
        scenario = Path(options["scenario"]) if options["scenario"] else None
        with begin(options["target"] or "docker", options["image"], scenario) as start:
            from harness.testing.lending import lend  # while the target works

            lend(options, listener, start)
    finally:
        shutil.rmtree(folder, ignore_errors=True)
        gc.freeze()  # pytest is waiting, so the interpreter is spared a last collection
