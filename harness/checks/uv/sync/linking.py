"""Decides what a sync really did, and how many bytes that cost."""

from dataclasses import dataclass

from harness.checks.uv.sync.keys import Link
from harness.checks.uv.sync.measurement import Measured, Mount

WASTEFUL: tuple[Link, ...] = ("copy", "copy-up")

_TOLERATED = 0.1  # of the bytes: btrfs copies small files even as it clones
_CLONES_UNSEEN = frozenset({"zfs", "nfs4", "cifs", "smb3"})  # these can share blocks, and do not tell whose


@dataclass(frozen=True)
class Linking:
    link: Link | None
    bytes_written: int | None
    unknown_because: str = ""


def decide(measured: Measured, is_fresh: bool) -> Linking:
    """`is_fresh`: the sync ran in a new container, where all that was on the root mount lay in image layers."""
    shares, mount = measured.shares, measured.cache_mount
    copied_up = _copied_up(measured, is_fresh)
    if copied_up is None:
        place = f"{mount.type} at {mount.point}" if mount else "a target with no /proc/self/mountinfo"
        return Linking(None, None, f"{place} does not show whether a hardlink made it copy the file")
    amounts: dict[Link, int] = {
        "hardlink": shares.hardlinked.bytes - copied_up,
        "symlink": shares.symlinked.bytes,
        "clone": shares.cloned.bytes,
        "copy": shares.copied.bytes,
        "copy-up": copied_up,
    }
    tolerated = _TOLERATED * (sum(amounts.values()) + shares.elsewhere.bytes)
    if shares.elsewhere.bytes > tolerated:
        return Linking(None, None, "the venv's files are linked, but not to the cache that uv names")
    if shares.copied.bytes > tolerated and (hiding := _hides_clones(measured)):
        return Linking(None, None, f"{hiding.type} at {hiding.point} does not show whether a file is a clone or a copy")
    is_wasteful = sum(amounts[link] for link in WASTEFUL) > tolerated
    link = max(WASTEFUL if is_wasteful else amounts, key=amounts.__getitem__)
    written = shares.copied.bytes + copied_up + shares.generated.bytes + measured.symlink_bytes + measured.cache_growth
    return Linking(link, written)


def _copied_up(measured: Measured, is_fresh: bool) -> int | None:
    mount = measured.cache_mount
    if not measured.older_bytes or measured.metacopy:
        return 0
    if mount is None:
        return None
    if "overlay" not in mount.type and mount.type != "aufs":
        return 0
    if measured.reborn_bytes is not None:
        return measured.reborn_bytes
    return measured.older_bytes if is_fresh and mount.point == "/" else None


def _hides_clones(measured: Measured) -> Mount | None:
    cache, venv = measured.cache_mount, measured.venv_mount
    return venv if cache and venv and cache.device == venv.device and venv.type in _CLONES_UNSEEN else None
