"""Makes a real hardlink from the cache to the work folder, takes it away again, and explains a refusal."""

import errno
import os
import shlex
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from pydantic import JsonValue

from harness.doctor.cache import SCRATCH_PREFIX, Cache, take_it_over
from harness.doctor.findings import Finding, failed, passed, problem
from harness.model.interrupts import uninterrupted
from harness.model.report import Problem
from harness.probe.files import mounts

_COPY_UP = (
    "both folders are on an overlay filesystem, where linking a file from an image layer copies it first: "
    "for a cache that came with the image, use UV_LINK_MODE=symlink"
)


def check(cache: Cache, work: str) -> Finding:
    here, there = mounts.mount_of(cache.path), mounts.mount_of(work)
    facts: dict[str, JsonValue] = {
        "linked": False,
        "cache_mount": _facts(here),
        "work_mount": _facts(there),
        "same_filesystem": here.device == there.device if here and there else None,
    }
    with uninterrupted(), _times_kept(cache.path), _times_kept(work):
        refusal = _link_a_new_file(cache.path, work) or _link_a_foreign_file(cache, work)
    if refusal:
        return failed(refusal, facts)
    facts["linked"] = True
    where = f", on the mount {here.point} ({here.type})" if here else ""
    return passed(f"a hardlink works{where}", facts, _COPY_UP if here and "overlay" in here.type else None)


def two_mounts(cache: str, other: str) -> tuple[str, str] | None:
    """If the folders are on different mounts: what they are, and the change that fixes it."""
    here, there = mounts.mount_of(cache), mounts.mount_of(other)
    if here is None or there is None or here.id == there.id:
        return None
    found = f"{cache} is on {_described(here)}\n{other} is on {_described(there)}"
    symlinks = "or set UV_LINK_MODE=symlink, whose environments die with the cache"
    if here.device != there.device:
        return found, f"move one so that both are on one mount of one filesystem; {symlinks}"
    found += "\nthey are one filesystem, but Linux refuses a hardlink between two mounts"
    return found, f"mount one folder that holds both, once (docker run -v /mnt/ci:/mnt/ci); {symlinks}"


def _link_a_new_file(cache: str, work: str) -> Problem | None:
    source, target = _scratch_name(cache), _scratch_name(work)
    with ExitStack() as undo:
        try:
            os.close(os.open(source, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600))
        except OSError as error:
            return _unwritable(cache, error)
        undo.callback(_remove, source)
        try:
            os.link(source, target)
        except OSError as error:
            return _refused(cache, work, error)
        undo.callback(_remove, target)
        if not os.path.samefile(source, target):
            return _no_links(work, "link() succeeded, but made another file")
    return None


def _link_a_foreign_file(cache: Cache, work: str) -> Problem | None:
    """Our own file may link where the cache's do not: Linux protects those of other users."""
    if cache.foreign_file is None:
        return None
    target = _scratch_name(work)
    try:
        os.link(cache.foreign_file, target)
    except PermissionError:
        return problem(
            "the cache holds another user's files, so uv will copy them",
            f"files that uid {os.geteuid()} owns or may write (fs.protected_hardlinks)",
            f"{cache.foreign_file} belongs to uid {os.stat(cache.foreign_file).st_uid}",
            take_it_over(cache),
        )
    except FileNotFoundError:  # a job has removed it since
        return None
    _remove(target)
    return None


def _refused(cache: str, work: str, error: OSError) -> Problem:
    expected = f"a hardlink from {cache} to {work}"
    if error.errno == errno.EXDEV:
        if explained := two_mounts(cache, work):
            return problem("the folders are on two mounts, so uv will copy every file", expected, *explained)
        found = f"{error.strerror}, within one mount"
        fix = "put both in one btrfs subvolume, or under one project quota"
        return problem("the filesystem keeps the two folders apart, so uv will copy every file", expected, found, fix)
    if error.errno in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS, errno.EMLINK) and os.access(work, os.W_OK):
        return _no_links(work, error.strerror or str(error))
    return _unwritable(work, error)


def _no_links(work: str, found: str) -> Problem:
    mount = mounts.mount_of(work)
    return problem(
        "the filesystem has no hardlinks, so uv will copy every file",
        "a filesystem with hardlinks",
        found + (f", on {_described(mount)}" if mount else ""),
        "put both folders on a local disk (ext4, xfs), or set UV_LINK_MODE=symlink",
    )


def _unwritable(folder: str, error: OSError) -> Problem:
    fix = {
        errno.EROFS: "mount it read-write: uv writes even to a warm cache",
        errno.ENOSPC: "free space or inodes on that disk",
        errno.EDQUOT: "free space, or raise this user's quota",
    }.get(error.errno or 0, f"give it to the user who runs jobs: chown -R {os.geteuid()} {shlex.quote(folder)}")
    expected = f"uid {os.geteuid()} can create a file there"
    return problem(f"{folder} cannot be written", expected, error.strerror or str(error), fix)


@contextmanager
def _times_kept(folder: str) -> Iterator[None]:
    """Cleaners of old workspaces go by a folder's age. Only its owner may set that back."""
    before = os.stat(folder)
    try:
        yield
    finally:
        with suppress(OSError):
            os.utime(folder, ns=(before.st_atime_ns, before.st_mtime_ns))


def _scratch_name(folder: str) -> str:
    return os.path.join(folder, SCRATCH_PREFIX + uuid.uuid4().hex[:12])


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        os.unlink(path)


def _described(mount: mounts.Mount) -> str:
    shown = mount.source + ("" if mount.root == "/" else f"[{mount.root}]")
    return f"the mount {mount.point} (id {mount.id}, {mount.type}, {shown})"


def _facts(mount: mounts.Mount | None) -> JsonValue:
    """Without its options, which can hold a network share's credentials."""
    if mount is None:
        return None
    return {key: getattr(mount, key) for key in ("id", "point", "device", "type", "source", "root")}
