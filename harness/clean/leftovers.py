"""Decides which objects are leftovers. A run is judged whole: while any of its objects is alive, all stay."""

import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from harness.clean.record import Item
from harness.model.errors import HarnessError
from harness.model.units import format_duration


@dataclass(frozen=True)
class Found:
    kind: Literal["container", "volume", "pod", "job"]
    name: str
    run: str
    expires: float | None  # None where the label cannot be read
    remove: Callable[[], str | None]  # returns why it stays after all, if it does
    owner_is_alive: bool | None = None  # known only for a run on this machine


def moment(label: str | None) -> float | None:
    return float(label) if label and re.fullmatch(r"[0-9]{1,12}", label) else None


def sweep(found: Iterable[Found], now: float, only_runs: Collection[str], dry_run: bool) -> Iterator[Item]:
    runs: dict[str, list[Found]] = {}
    for one in found:
        if not only_runs or one.run in only_runs:
            runs.setdefault(one.run, []).append(one)
    for run, objects in runs.items():
        is_over, reason = _judged(objects, now)
        for one in objects:
            item = Item(kind=one.kind, name=one.name, run=run, status="planned" if is_over else "kept", reason=reason)
            yield removed(item, one.remove) if is_over and not dry_run else item


def _judged(objects: list[Found], now: float) -> tuple[bool, str]:
    owners = {one.owner_is_alive for one in objects}
    if True in owners:
        return False, "its run is alive"
    if owners == {False}:
        return True, "its run's process has ended"
    deadlines = [one.expires for one in objects if one.expires is not None]
    if len(deadlines) < len(objects):
        return False, "its run has no deadline that can be read"
    if (left := max(deadlines) - now) > 0:
        return False, f"its run expires in {span(left)}"
    return True, f"its run expired {span(-left)} ago"


def span(seconds: float) -> str:
    if seconds < 7200:
        return format_duration(max(1, round(seconds)))
    return f"{seconds / 3600:.0f}h" if seconds < 3 * 86400 else f"{seconds / 86400:.0f}d"


def removed(item: Item, remove: Callable[[], str | None]) -> Item:
    try:
        stays = remove()
    except HarnessError as error:
        return item.model_copy(update={"status": "failed", "reason": error.message})
    return item.model_copy(update={"status": "kept", "reason": stays} if stays else {"status": "removed"})
