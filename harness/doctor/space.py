"""How much room a disk has left, in bytes and in inodes."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from pydantic import JsonValue

from harness.doctor.findings import Finding, failed, passed, problem
from harness.doctor.options import Threshold
from harness.model.report import Problem
from harness.model.units import format_size

_MOST_INODES_NEEDED = 10_000  # and 1% of a smaller table


@dataclass(frozen=True)
class Room:
    path: str
    device: int
    free: int
    total: int
    needed: int
    free_inodes: int | None  # None where the filesystem makes them on demand
    needed_inodes: int

    @property
    def shortfall(self) -> int:
        return max(0, self.needed - self.free)

    @property
    def inode_shortfall(self) -> int:
        return 0 if self.free_inodes is None else max(0, self.needed_inodes - self.free_inodes)

    @property
    def is_short(self) -> bool:
        return bool(self.shortfall or self.inode_shortfall)


@dataclass(frozen=True)
class Place:
    path: str
    fix: str


def measure(path: str, threshold: Threshold) -> Room:
    """Counts what an ordinary user may take, even for root: jobs seldom get the reserved blocks."""
    disk = os.statvfs(path)
    total = disk.f_blocks * disk.f_frsize
    return Room(
        path=path,
        device=os.stat(path).st_dev,
        free=disk.f_bavail * disk.f_frsize,
        total=total,
        needed=threshold.of(total),
        free_inodes=disk.f_favail if disk.f_files else None,
        needed_inodes=min(max(disk.f_files // 100, 1), _MOST_INODES_NEEDED),
    )


def check(places: Sequence[Place], threshold: Threshold) -> Finding:
    """Places that share a disk are judged once, as the first of them."""
    disks: dict[tuple[int, int], tuple[Room, str]] = {}
    for place in places:
        room = measure(place.path, threshold)
        disks.setdefault((room.device, room.total), (room, place.fix))  # a project quota has a total of its own
    rooms = [room for room, _ in disks.values()]
    facts: dict[str, JsonValue] = {"disks": [_facts(room) for room in rooms]}
    if problems := [_problem(room, fix, threshold) for room, fix in disks.values() if room.is_short]:
        return failed(problems, facts)
    words = (f"{format_size(room.free)} free at {room.path} ({format_size(room.needed)} needed)" for room in rooms)
    return passed(", ".join(words), facts)


def _problem(room: Room, fix: str, threshold: Threshold) -> Problem:
    if not room.shortfall:
        found = f"{room.free_inodes} free inodes, with {format_size(room.free)} free"
        return problem(f"{room.path} is running out of inodes", f"{room.needed_inodes} free inodes or more", found, fix)
    source = "--min-free" if threshold.was_given else "the default; see --min-free"
    if room.needed > room.total:
        fix = "the whole disk is smaller than that: lower --min-free, or use a larger disk"
    return problem(
        f"only {format_size(room.free)} is free at {room.path}",
        f"{format_size(room.needed)} free or more ({source})",
        f"{format_size(room.free)} free of {format_size(room.total)}, which is {format_size(room.shortfall)} short",
        fix,
    )


def _facts(room: Room) -> JsonValue:
    return {
        "path": room.path,
        "free_bytes": room.free,
        "total_bytes": room.total,
        "min_free_bytes": room.needed,
        "free_inodes": room.free_inodes,
    }
