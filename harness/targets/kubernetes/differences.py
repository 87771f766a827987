"""Where a pod cannot be what a scenario's `container` asks for: what stands in, and what is simply missing."""

import os
import re
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from harness.model.container import Container
from harness.model.errors import InputError
from harness.model.kubernetes import PodSettings
from harness.targets.kubernetes.pod_template import VISIBLE_DEVICES

Copied = tuple[str, int, bytes | str | None]  # a path, its mode, and a file's bytes, a link's target or None

MOST_BYTES, MOST_FILES = 32 << 20, 10_000
_FROM_THE_DEVICE_PLUGIN = re.compile(r"/dev/(kfd|dri|nvidia)")


@dataclass
class Differences:
    container: Container  # with only what a pod can give
    notes: list[str] = field(default_factory=list)
    unmet: list[str] = field(default_factory=list)  # with any of these, the run can give no verdict
    copied: list[Copied] = field(default_factory=list)


def compare(container: Container, settings: PodSettings) -> Differences:
    found, mounts = Differences(container), []
    for mount in container.mounts:
        if isinstance(mount.volume, str):
            found.unmet.append(f"the Docker volume {mount.volume} at {mount.target}")
        elif mount.source and (why_not := _copy(mount.source, mount.target, found.copied)):
            found.unmet.append(f"the host mount at {mount.target} ({why_not})")
        else:
            mounts.append(mount)
            if mount.source:
                found.notes.append(f"{mount.target} is a writable copy of {mount.source}; no change comes back")
            elif mount.volume:
                found.notes.append(f"{mount.target} starts empty: a pod's volume does not take the image's files")
    found.unmet += [f"the device {name}" for name in container.devices if not _FROM_THE_DEVICE_PLUGIN.match(name)]
    if container.ipc == "host":
        found.notes.append("`ipc: host` stands as a /dev/shm of the pod's own, as large as its memory")
    elif container.ipc not in (None, "private", "shareable"):
        found.unmet.append(f"`ipc: {container.ipc}`")
    if container.network not in ("none", "bridge", "default"):
        found.notes.append(f"`network: {container.network}` stands as the pod's own network")
    found.notes += [f"{name} is left to the device plugin" for name in VISIBLE_DEVICES if name in container.env]
    uid = settings.security_context.run_as_user
    if uid is not None and container.user not in (None, str(uid)):
        found.notes.append(f"the pod settings' run_as_user, {uid}, replaces the scenario's user, {container.user}")
    found.notes += filter(None, [imposed(container, settings)])
    found.container = container.model_copy(update={"mounts": tuple(mounts)})
    return found


def imposed(container: Container, settings: PodSettings) -> str | None:
    """What the pod settings take away that the scenario counts on. A pass still stands, and a failure may be theirs."""
    if settings.security_context.read_only_root_filesystem and not container.read_only:
        return "the pod settings make the root read-only, and the scenario has no `container.read_only`"
    return None


def _copy(source: Path, target: str, copied: list[Copied]) -> str | None:
    """Adds the folder's files, or says why it cannot."""
    if not source.exists():
        raise InputError(f"the mount's source {source} does not exist")
    if not source.is_dir():
        return "only a folder can be copied in"
    entries: list[Copied] = []
    size = sum(len(content or "") for _, _, content in copied)
    try:
        for path, status in _walk(source):
            size += status.st_size if stat.S_ISREG(status.st_mode) else 0
            if size > MOST_BYTES or len(copied) + len(entries) >= MOST_FILES:
                return f"more than {MOST_BYTES >> 20} MiB or {MOST_FILES:,} files to copy in"
            content = os.readlink(path) if path.is_symlink() else None if path.is_dir() else path.read_bytes()
            entries.append((f"{target}/{path.relative_to(source)}", stat.S_IMODE(status.st_mode), content))
    except OSError as error:
        return f"{error.filename}: {error.strerror}"
    copied += entries
    return None


def _walk(folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
    pending = [folder]
    while pending:
        for path in pending.pop().iterdir():
            status = path.lstat()
            if stat.S_IFMT(status.st_mode) in (stat.S_IFREG, stat.S_IFLNK, stat.S_IFDIR):
                yield path, status
            if stat.S_ISDIR(status.st_mode):
                pending.append(path)
