"""The rules by which Apptainer, enroot and OpenShift run an image, as far as a container can imitate them."""

from dataclasses import dataclass
from typing import Literal

from harness.checks.base import Context
from harness.model.errors import HarnessError
from harness.targets.protocol import Restriction, Session
from harness.targets.queries import Read

Like = Literal["apptainer", "enroot", "openshift"]
_CALLER = "caller"
_MOST_ACCOUNT_BYTES = 64 << 10  # they must fit in a pod's annotations


@dataclass(frozen=True)
class Rules:
    name: str
    read_only: bool
    covered: tuple[str, ...] = ()  # by an empty folder that the job can write
    runs_as_caller: bool = False  # the job is the caller's own process: with their HOME, and every file is theirs


RULES: dict[Like, Rules] = {
    "apptainer": Rules("Apptainer", True, ("/tmp", "/var/tmp"), runs_as_caller=True),
    # As Slurm sites commonly set it up: with ENROOT_MOUNT_HOME and ENROOT_ROOTFS_WRITABLE.
    "enroot": Rules("enroot", False, ("/tmp", "/run"), runs_as_caller=True),
    "openshift": Rules("OpenShift", False),
}


def restriction(like: Like, user: str, read_only: bool, writable: tuple[str, ...], ordinary: Context) -> Restriction:
    rules, config = RULES[like], ordinary.config
    uid, *given = map(int, user.split(":"))
    gid = given[0] if given else uid if rules.runs_as_caller else 0
    home: str | None
    if rules.runs_as_caller:
        name, home = _CALLER, f"/home/{_CALLER}" if uid else "/root"
        writable = (*rules.covered, *writable)
    else:  # as CRI-O makes the entry
        name, home = str(uid), (config.env.get("HOME") or config.workdir or "/") if config else None
    accounts = {}
    if uid:
        entry = f"{name}:x:{uid}:{gid}::{home or '/'}:/bin/sh"
        accounts["/etc/passwd"] = _with_entry(ordinary.session, "/etc/passwd", uid, entry)
    if uid and gid:
        accounts["/etc/group"] = _with_entry(ordinary.session, "/etc/group", gid, f"{name}:x:{gid}:")
    return Restriction(
        f"{uid}:{gid}",
        read_only,
        writable,
        like=like,
        home=home,
        accounts=accounts,
        owns_files=rules.runs_as_caller,
        ignores_volumes=like == "apptainer",
    )


def _with_entry(session: Session, path: str, number: int, entry: str) -> str:
    """The image's file, with this entry in place of any for that number, and with no password."""
    data = session.ask(Read(path, _MOST_ACCOUNT_BYTES + 1)) or b""
    if len(data) > _MOST_ACCOUNT_BYTES:
        raise HarnessError(f"could not tell: {path} is larger than the limit of {_MOST_ACCOUNT_BYTES >> 10} KiB")
    rows = (line.split(":") for line in data.decode(errors="ignore").split("\n"))
    kept = [":".join([row[0], "x", *row[2:]]) for row in rows if len(row) > 2 and row[2] != str(number)]
    return "".join(f"{line}\n" for line in (*kept, entry))
