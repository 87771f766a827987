"""Turns root into the caller of Apptainer or enroot: another uid, to whom all the image's files seem to belong."""

from __future__ import annotations

import os
import struct

from .identity import describe

_PR_SET_DUMPABLE, _PR_SET_SECUREBITS, _PR_CAP_AMBIENT, _AMBIENT_RAISE = 4, 28, 47, 2
_NO_SETUID_FIXUP = 4  # capabilities outlast setuid(2), and access(2) heeds them
_CAPABILITY_VERSION = 0x20080522
_OF_AN_OWNER = (1, 3)  # CAP_DAC_OVERRIDE and CAP_FOWNER


def become(uid: int, gid: int, empty: list[str], home: str | None) -> dict[str, object]:
    """`empty` are the new mounts, which are given to the caller. Nothing else is changed on disk."""
    for folder in empty:
        os.chown(folder, uid, gid)
        os.chmod(folder, 0o755 if folder == home else 0o1777)
    if home in empty:  # git looks at the owner itself, and would refuse a repository
        with open(f"{home}/.gitconfig", "x") as file:
            file.write("[safe]\n\tdirectory = *\n")
            os.fchown(file.fileno(), uid, gid)
    if uid:
        _give_up_root(uid, gid)
    return describe()


def _give_up_root(uid: int, gid: int) -> None:
    import ctypes

    libc = ctypes.CDLL(None, use_errno=True)

    def require(result: int) -> None:
        if result:
            raise OSError(ctypes.get_errno(), "the container lacks one of SETPCAP, DAC_OVERRIDE and FOWNER")

    def prctl(option: int, first: int, second: int = 0) -> None:
        require(libc.prctl(option, *map(ctypes.c_ulong, (first, second, 0, 0))))

    prctl(_PR_SET_SECUREBITS, _NO_SETUID_FIXUP)
    os.setgroups([group for group in os.getgroups() if group])  # those of the GPU's nodes stay
    os.setgid(gid)
    os.setuid(uid)
    kept = sum(1 << number for number in _OF_AN_OWNER)
    require(libc.capset(struct.pack("Ii", _CAPABILITY_VERSION, 0), struct.pack("6I", kept, kept, kept, 0, 0, 0)))
    for number in _OF_AN_OWNER:
        prctl(_PR_CAP_AMBIENT, _AMBIENT_RAISE, number)
    prctl(_PR_SET_DUMPABLE, 1)
