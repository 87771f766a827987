"""Supervises a program that uses the GPUs. It runs as a child, because a sick GPU hangs or kills its caller."""

from __future__ import annotations

import ast
import os
import time

from ..process.processes import Child, Lines

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..process.processes import Changes

_MOST_DEVICES = 256
# Each program's modules, in the order in which they import each other.
_MODULES = {
    "kernel": ("library", "cuda", "hip", "kernel"),
    "framework": ("frameworks",),
    "collective": ("collective",),
    "jit": ("library", "cuda", "hip", "rtc", "triton_kernel", "torch_extension", "jit"),
    "plugin": ("plugin",),
}
_BOOTSTRAP = """
import sys
def load(name, source):
    module = sys.modules[name] = type(sys)(name)
    module.__package__ = "_harness_device"
    exec(compile(source, "<" + name + ">", "exec"), vars(module))
    return module
def main():
    [load("_harness_device." + name, source) for name, source in others][-1].main(**arguments)
(events, *others), arguments = %a, %a
load("_harness_device", "__path__ = []")
load("_harness_device." + events[0], events[1]).start(main, int(sys.argv.pop()))
"""


def exercise(program: str, python: str, env: Changes, timeout: float, **arguments: object) -> dict[str, object]:
    """All that the program told before it ended, however it ended."""
    told: dict[str, object] = {}
    devices: dict[int, dict[str, object]] = {}

    def record(line: str) -> None:
        event: dict[str, Any] = ast.literal_eval(line)
        if "index" not in event:
            told.update(event)
        elif event["index"] in range(_MOST_DEVICES):
            devices.setdefault(event["index"], {}).update(event)

    get_source = __spec__.loader.get_source  # type: ignore[union-attr]
    sources = [(name, get_source(f"{__package__}.{name}")) for name in ("events", *_MODULES[program])]
    source = _BOOTSTRAP % (sources, arguments)
    reader, writer = os.pipe()
    try:
        child = Child([python, "-B", "-X", "faulthandler", "-c", source, str(writer)], env, keep=writer)
    except OSError as error:
        os.close(reader)
        if error.filename is None:  # the fork failed, which is no fault of the interpreter
            raise
        return {"start_error": error.strerror}
    finally:
        os.close(writer)
    child.readers[reader] = [Lines(record).add]
    try:
        ended = child.wait(lambda: time.monotonic() > child.started + timeout)
    finally:
        child.readers.pop(reader, None)
        os.close(reader)
        ending = child.finish()
    return {
        **told,
        **ending,
        "devices": [devices[index] for index in sorted(devices)],
        "timed_out": not ended,
        "log": child.stdout.last(8000) + child.stderr.last(8000),
    }
