"""Does from inside a pod what an engine does as it starts a container."""

from __future__ import annotations

import os
import signal

from .. import state
from ..process import identity, limits, scratch
from ..wire import encode
from . import keeper


def settle(env: list[tuple[str, str]], ulimits: list[tuple[str, int, int]], isolate: bool) -> dict[str, object]:
    """Says what could not be done, and why. `env` comes this way so that no value stands in the pod's spec."""
    state.environment.update(env)
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: None)  # `pkill python` spares process 1, which the probe is elsewhere
    refused = limits.impose(ulimits)
    still_connected = None
    if isolate:
        try:
            from . import loopback

            loopback.confine([*state.host_descriptors, *state.answer_descriptors])
        except (ImportError, OSError) as error:
            still_connected = str(error)
    return {"identity": identity.describe(), "refused": refused, "still_connected": still_connected}


def place(entries: list[tuple[str, int, bytes | str | None]]) -> None:
    """Each is a path, its mode, and a file's bytes, a link's target or None for a folder."""
    for path, mode, content in entries:
        if isinstance(content, str):
            os.symlink(content, path)
            continue
        if content is None:
            os.mkdir(path)
        else:
            scratch.write(path, content)
        os.chmod(path, mode | (0o700 if content is None else 0o400))


def hand_over(argv: list[str]) -> None:
    """Answers, and then becomes `argv` with the channel as its standard streams."""
    inward, outward = state.host_descriptors[0], state.answer_descriptors[0]
    answer = encode({"value": None, "seconds": 0})
    os.write(outward, len(answer).to_bytes(4, "big") + answer)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that would be inherited
    os.dup2(inward, 0)
    os.dup2(outward, 1)
    try:
        os.execvpe(argv[0], argv, state.environment)
    except OSError as error:
        os.write(2, f"{argv[0]}: {error.strerror}\n".encode(errors="replace"))
        os._exit(127)


def leave() -> None:
    """Ends this container so that the pod's next one starts. Its layer stays on disk, so the venv goes first."""
    scratch.release()
    os.kill(1, keeper.DISMISSAL)


def alive() -> None:
    """That it answers is the answer."""
