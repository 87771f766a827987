"""Takes the network from a process where the target cannot: only Unix sockets may be opened."""

from __future__ import annotations

import errno
import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    import ctypes
    from collections.abc import Callable

AUDIT_ARCHITECTURES = {"x86_64": 0xC000003E, "aarch64": 0xC00000B7}
LOAD, IF_EQUAL, IF_AT_LEAST, RETURN = 0x20, 0x15, 0x35, 0x06
ALLOW, ASK, FAIL_WITH = 0x7FFF0000, 0x7FC00000, 0x00050000
IO_URING_SETUP = 425  # io_uring can open sockets and connect them, with no call that a filter sees
PR_SET_NO_NEW_PRIVS = 38
_SOCKET_CALLS = {"x86_64": 41, "aarch64": 198}
_X32_CALLS = 0x40000000
_AF_UNIX = 1
_PR_SET_SECCOMP, _MODE_FILTER = 22, 2


def assemble(steps: list[tuple[int, int, int, int]]) -> ctypes.Array[ctypes.c_char]:
    """A sock_fprog and its code. A step is: operation, steps to skip if true, if false, operand."""
    import ctypes

    code, header = b"".join(struct.pack("HBBI", *step) for step in steps), struct.calcsize("HP")
    program = ctypes.create_string_buffer(header + len(code))
    program.raw = struct.pack("HP", len(steps), ctypes.addressof(program) + header) + code
    return program


def installer() -> Callable[[], None]:
    """A function for a child to call between fork and exec."""
    import ctypes

    machine = os.uname().machine
    if machine not in _SOCKET_CALLS:
        raise OSError(errno.ENOSYS, f"cannot take the network away on {machine}")
    steps = [
        (LOAD, 0, 0, 4),
        (IF_EQUAL, 0, 7, AUDIT_ARCHITECTURES[machine]),
        (LOAD, 0, 0, 0),
        (IF_AT_LEAST, 5, 0, _X32_CALLS),
        (IF_EQUAL, 4, 0, IO_URING_SETUP),
        (IF_EQUAL, 0, 2, _SOCKET_CALLS[machine]),
        (LOAD, 0, 0, 16),
        (IF_EQUAL, 0, 1, _AF_UNIX),
        (RETURN, 0, 0, ALLOW),
        (RETURN, 0, 0, FAIL_WITH | errno.ENETUNREACH),
    ]
    program = assemble(steps)
    prctl = ctypes.CDLL(None, use_errno=True).prctl
    prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]

    def install() -> None:
        if prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) or prctl(
            _PR_SET_SECCOMP, _MODE_FILTER, ctypes.addressof(program), 0, 0
        ):
            raise OSError(ctypes.get_errno(), "the kernel refused a seccomp filter")

    return install
