"""Process 1 of a pod's container. It lives as long as the probe that is started beside it, and no longer.

The probe cannot be process 1 there: all that process 1 writes is copied to the pod's log. This text is
the container's command, so it keeps to syntax that any Python 3 reads.
"""

import os
import signal
import sys
import time

TOO_OLD, UNCLAIMED, ABANDONED = 76, 75, 74
DISMISSAL = 44  # a real-time signal, which no command sends by chance


def _guest() -> "str | None":
    """The probe's first process. Someone's `kubectl exec` is not it."""
    for name in sorted(os.listdir("/proc"), key=lambda name: (len(name), name)):
        try:
            if name.isdigit() and int(name) != os.getpid():
                with open("/proc/" + name + "/cmdline", "rb") as file:
                    if b"harness-probe" in file.read():
                        return "/proc/" + name
        except OSError:
            pass
    return None


def main(patience: float) -> int:
    """Only a dismissal gives 0, which starts the pod's next container. Any other end frees the pod's GPUs."""
    if sys.version_info < (3, 8):  # noqa: UP036
        return TOO_OLD
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # reaps orphans
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGTERM, lambda *_: os._exit(UNCLAIMED))
    signal.signal(DISMISSAL, lambda *_: os._exit(0))
    deadline, guest = time.monotonic() + patience, None
    while guest is None:
        if time.monotonic() > deadline:
            return UNCLAIMED
        time.sleep(0.05)
        guest = _guest()
    signal.signal(signal.SIGTERM, signal.SIG_DFL)  # with no handler, the commands in here cannot send it
    while os.path.exists(guest):
        time.sleep(0.1)
    return ABANDONED


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1])))
