"""Runs pytest on a suite, and serves its commands until it ends or its time is up."""

import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.checks.pytest import messages
from harness.checks.pytest.bridge import Bridge
from harness.checks.pytest.files import Suite
from harness.model.errors import HarnessError
from harness.model.interrupts import uninterrupted
from harness.probe.output import KEPT_AT_EACH_END

# The environment is not in the scenario's hash, so it must not choose the tests.
_NOT_INHERITED = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "PYTEST_CURRENT_TEST", "PYTEST_XDIST_", "PYTHONOPTIMIZE")
_TEAR_DOWN_SECONDS = 5


@dataclass(frozen=True)
class Ending:
    events: Sequence[dict[str, Any]]  # as harness.testing.journal wrote them
    status: int | None  # None if its time ran out
    output: str
    commands: int
    waiting_for: Sequence[str]  # the commands that were under way when its time ran out
    lost: HarnessError | None


def run(suite: Suite, args: Sequence[str], limit: float, bridge_on: Callable[[socket.socket], Bridge]) -> Ending:
    with ExitStack() as stack:
        with uninterrupted():
            listener, address = messages.listen()
            stack.callback(shutil.rmtree, address.parent, ignore_errors=True)
            bridge = stack.enter_context(closing(bridge_on(stack.enter_context(listener))))
            journal, output = address.with_name("journal"), address.with_name("output")
            process = _start(suite, args, address, journal, output, stack)
            stack.callback(_end, process)
        has_ended = _serve(bridge, process, limit)
        waiting_for, events = bridge.under_way, _events(journal)
        if not has_ended:  # as Ctrl-C would, so that its fixtures are torn down and its output says where it was
            process.send_signal(signal.SIGINT)
            _serve(bridge, process, _TEAR_DOWN_SECONDS)
        status = process.returncode if has_ended else None
        return Ending(events, status, _ends_of(output), bridge.commands, waiting_for, bridge.lost)


def _start(
    suite: Suite, args: Sequence[str], address: Path, journal: Path, output: Path, stack: ExitStack
) -> "subprocess.Popen[bytes]":
    lifeline, held = os.pipe()  # closes even if the harness is killed, and the suite then ends itself
    stack.callback(os.close, held)
    stack.callback(os.close, lifeline)
    argv = [
        *(sys.executable, "-P", "-m", "pytest"),  # -P: as with the pytest command, its folder is not on the path
        *("-p", "harness.testing.plugin", f"--harness-bridge={address}"),
        *(f"--harness-journal={journal}", f"--harness-lifeline={lifeline}"),
        *("-c", str(suite.config or os.devnull), f"--rootdir={suite.root}", f"--confcutdir={suite.root}"),
        *("-o", f"cache_dir={address.with_name('cache')}", "--continue-on-collection-errors", "--color=no"),
        *("--tb=short", *args, str(suite.path)),
    ]
    with output.open("wb") as file:
        return subprocess.Popen(
            argv,
            cwd=suite.root,
            env={name: value for name, value in os.environ.items() if not name.startswith(_NOT_INHERITED)},
            stdin=subprocess.DEVNULL,
            stdout=file,
            stderr=file,
            pass_fds=[lifeline],
            start_new_session=True,
        )


def _serve(bridge: Bridge, process: "subprocess.Popen[bytes]", seconds: float) -> bool:
    deadline = time.monotonic() + seconds
    while process.poll() is None:
        if time.monotonic() > deadline:
            return False
        bridge.step()
    return True


def _end(process: "subprocess.Popen[bytes]") -> None:
    with uninterrupted():
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)  # with its workers, and whatever its tests left running here
        process.wait()


def _events(journal: Path) -> list[dict[str, Any]]:
    """The last line may be cut short."""
    return [json.loads(line) for line in journal.read_bytes().split(b"\n")[:-1]] if journal.exists() else []


def _ends_of(output: Path) -> str:
    with output.open("rb") as file:
        text = file.read(KEPT_AT_EACH_END)
        if (tail := output.stat().st_size - KEPT_AT_EACH_END) > KEPT_AT_EACH_END:
            text += b"\n[not all was kept]\n"
            file.seek(tail)
        return (text + file.read(KEPT_AT_EACH_END)).decode(errors="replace")
