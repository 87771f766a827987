"""Who the probe runs as, and taking on the container's user where only root can start Python."""

from __future__ import annotations

import grp
import os
import pwd
import sys

from .. import state
from ..filesystem import LIVE

# Everything that is loaded late must be loaded before the interpreter's own files go out of reach.
_LATE_MODULES = ("ast", "ctypes", "hashlib", "resource", "shutil", "subprocess", "encodings.latin_1")


def describe() -> dict[str, object]:
    return {
        "python": sys.executable,
        "uid": os.geteuid(),
        "user": LIVE.user_name(os.geteuid()),
        "env": state.environment,
    }


def become(user: str, groups: list[str], keep_home: bool) -> dict[str, object]:
    """Resolves `user` as the engine would, and gives up root for good."""
    top = __name__.partition(".")[0]
    own = [f"{top}.{name}" for name in __spec__.loader.sources if "__init__" not in name]  # type: ignore[union-attr]
    for name in (*_LATE_MODULES, *own):
        try:  # noqa: SIM105
            __import__(name)
        except ImportError:
            pass
    home = take_on(user, groups)
    if not keep_home:
        state.environment["HOME"] = home
    return describe()


def resolve(user: str) -> tuple[int, int, list[int], str]:
    """The uid, gid, groups and home of NAME[:GROUP]. Raises KeyError for a name that the image lacks."""
    name, _, group = user.partition(":")
    try:
        account = pwd.getpwuid(int(name)) if name.isdigit() else pwd.getpwnam(name)
        uid, gid, home = account.pw_uid, account.pw_gid, account.pw_dir
        member_of = [] if group else os.getgrouplist(account.pw_name, gid)
    except KeyError:
        if not name.isdigit():
            raise
        uid, gid, home, member_of = int(name), 0, "/", []
    return uid, _gid(group) if group else gid, member_of, home


def take_on(user: str, groups: list[str]) -> str:
    uid, gid, member_of, home = resolve(user)
    os.setgroups(member_of + [_gid(extra) for extra in groups])
    os.setgid(gid)
    os.setuid(uid)
    return home


def _gid(group: str) -> int:
    return int(group) if group.isdigit() else grp.getgrnam(group).gr_gid
