"""What stat(2) does not say of a file: whose blocks it shares, and when its inode was made."""

from __future__ import annotations

import errno
import os
import struct

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

_FIEMAP, _EXTENT_SHARED = 0xC020660B, 0x2000
_HEADER, _EXTENT = struct.Struct("=QQIIII"), struct.Struct("=QQQ16xI12x")
_UNSUPPORTED = (errno.EOPNOTSUPP, errno.ENOTTY, errno.ENOSYS, errno.EINVAL)
_AT_FDCWD, _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, _BTIME_OFFSET = -100, 0x100, 0x800, 80


def shared_block(path: str) -> int | None:
    """Where on the disk the file begins if another shares that block, else 0. None if the filesystem will not say."""
    import fcntl

    request = bytearray(_HEADER.pack(0, (1 << 64) - 1, 0, 0, 1, 0) + bytes(_EXTENT.size))
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
    try:
        fcntl.ioctl(descriptor, _FIEMAP, request)
    except OSError as error:
        if error.errno in _UNSUPPORTED:
            return None
        raise
    finally:
        os.close(descriptor)
    _, physical, _, flags = _EXTENT.unpack_from(request, _HEADER.size)
    return int(physical) if flags & _EXTENT_SHARED else 0


def birth_clock() -> Callable[[str], float | None]:
    """A function from a path to its birth time, or to None where libc or the filesystem has none."""
    try:
        import ctypes

        statx = ctypes.CDLL(None).statx
    except (ImportError, OSError, AttributeError):
        return lambda path: None
    answer = ctypes.create_string_buffer(256)

    def born(path: str) -> float | None:
        if statx(_AT_FDCWD, os.fsencode(path), _AT_SYMLINK_NOFOLLOW, _STATX_BTIME, answer):
            return None
        seconds, nanoseconds = struct.unpack_from("=qI", answer, _BTIME_OFFSET)
        known = struct.unpack_from("=I", answer)[0] & _STATX_BTIME and seconds
        return seconds + nanoseconds / 1e9 if known else None

    return born
