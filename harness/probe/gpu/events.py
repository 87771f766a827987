"""How a program that uses the GPUs tells its supervisor what it is about to do, and what it found.

An event is one literal on one line. One with an `index` is about that device.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

_descriptors: list[int] = []


def tell(**facts: object) -> None:
    os.write(_descriptors[0], (ascii(facts) + "\n").encode())


def numbers(values: Iterable[float]) -> list[float | None]:
    """NaN and infinity have no literal."""
    return [float(value) if abs(value) < float("inf") else None for value in values]


def describe(error: BaseException) -> str:
    """Short enough for one atomic write, since the ranks of a collective share the pipe."""
    import traceback

    traceback.print_exception(type(error), error, error.__traceback__)
    text = str(error).strip().encode("ascii", "replace").decode()
    if len(text) > 1500:  # cut between words: half of a secret would not be masked
        text = f"{text[:700].rpartition(' ')[0]} ... {text[-700:].partition(' ')[2]}"
    return f"{type(error).__name__}: {text}"


def start(main: Callable[[], None], descriptor: int) -> None:
    _descriptors.append(descriptor)
    os.set_inheritable(descriptor, False)
    try:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a GPU process's core is as large as the device
    except ImportError:
        pass
    tell(doing="start", python_version=sys.version.split()[0])
    try:
        main()
    except BaseException as error:
        tell(exception=describe(error))
    tell(finished=True)
    sys.stderr.flush()
    os._exit(0)  # the answer is in, and a library's own clean-up can take long
