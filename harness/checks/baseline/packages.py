"""Which packages are gone or older."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from harness.checks.baseline.part import Gap, Part
from harness.model.comparable import direction, installed
from harness.model.report import Finding, Report
from harness.model.units import count, listing

REMOVED, DOWNGRADES = "removed_packages", "downgrades"
_MOST_FACTS = 200
_Versions = Mapping[str, str]
_Places = Mapping[tuple[str, str], _Versions]


@dataclass(frozen=True)
class _Pair:
    place: str
    manager: str
    before: _Versions
    after: _Versions


def compare(before: Report, after: Report) -> Part:
    pairs, part = [], Part()
    for each in _pairs(before, after):
        if isinstance(each, _Pair):
            pairs.append(each)
        else:
            part.gaps += (Gap(key, *each) for key in (REMOVED, DOWNGRADES))
    changes: dict[tuple[str, str], dict[str, str | None]] = {}  # one for each name, however many checks saw it
    for pair in pairs:
        for change, name, now in _changes(pair):
            found = {"name": name, "before": pair.before.get(name), "after": now, "place": pair.place}
            changes.setdefault((change, name), found)
    for (change, name), found in changes.items():
        if change in ("removed", "downgraded"):
            part.findings.append(_finding(name, found["before"], found["after"], found["place"]))
    kinds = ("removed", "downgraded", "replaced", "added")
    by_kind = {kind: [found for (change, _), found in changes.items() if change == kind] for kind in kinds}
    part.facts = {kind: found[:_MOST_FACTS] for kind, found in by_kind.items()} if pairs else {}
    if pairs:
        told = listing(f"{len(found)} {kind}" for kind, found in by_kind.items() if found)
        noun = "package" if _placed(before) is not None else "Python package"
        number = len({name for pair in pairs for name in pair.before})
        part.words = f"of {count(number, noun)}, {told or 'none removed or downgraded'}"
    return part


def _placed(report: Report) -> _Places | None:
    """By manager and place, what the image ships."""
    if not report.contents or report.contents.packages is None:
        return None
    places: dict[tuple[str, str], dict[str, str]] = {}
    for package in report.contents.packages:
        if package.manager != "uv-cache":  # what matters of a cache, its syncs list
            places.setdefault((package.manager, package.place), {})[package.name] = package.version
    return places


def _merged(lists: Iterable[_Versions]) -> _Versions:
    """With the newest version of each, so that a stray old copy is no downgrade."""
    merged: dict[str, str] = {}
    for name, version in (item for versions in lists for item in versions.items()):
        if direction(merged.get(name), version) in ("added", "upgraded"):
            merged[name] = version
    return merged


def _pairs(before: Report, after: Report) -> Iterator[_Pair | tuple[str, bool]]:
    """Each of the baseline's lists with its counterpart; or why it has none, and whether the baseline is the cause."""
    old, new = _placed(before), _placed(after)
    old_lists, new_lists = installed(before), installed(after)
    new_syncs = {check.id for check in after.checks if check.kind == "uv-sync"}
    synced = [versions for name, versions in new_lists.items() if name in new_syncs]
    shipped = [versions for (manager, _), versions in (new or {}).items() if manager == "python"]
    if old is None and not old_lists:
        yield "the baseline lists no packages", True
    elif old is not None and new is None:
        yield "this run could not list the image's packages", False
    elif old is not None and new is not None:
        yield from _by_place(old, new, synced)
    for check in before.checks:
        is_sync = check.kind == "uv-sync"
        is_in_its_venv = "/harness-" in str(check.facts.get("python"))
        if check.id not in old_lists or (not is_sync and (old is not None or is_in_its_venv)):
            continue
        place, versions = f"the check {check.id}", old_lists[check.id]
        if check.id in new_lists:
            yield _Pair(place, "python", versions, new_lists[check.id])
        elif is_sync and (check.id in new_syncs or not (synced or after.scenario.discovered)):
            yield f"{check.id} listed packages only in the baseline", check.id not in new_syncs
        elif new is None:
            yield "this run could not list the image's packages", False
        else:
            yield _Pair(place, "python", versions, _merged([*shipped, *synced]))


def _by_place(old: _Places, new: _Places, synced: Sequence[_Versions]) -> Iterator[_Pair | tuple[str, bool]]:
    for (manager, place), versions in old.items():
        now = new.get((manager, place))
        if manager != "python" and all(other != manager for other, _ in new):  # images drop it to save space
            yield f"the image no longer has {manager}'s list of its packages", True
        elif now is None:  # it has moved, as to another Python's folder, or into a cache to sync from
            others = (each for (other, _), each in new.items() if other != "dpkg")
            yield _Pair(place, manager, versions, _merged([*others, *synced]))
        else:
            within = _merged(each for (_, other), each in new.items() if other.startswith(f"{place}/"))
            from_pip = {name: within[name] for name in versions.keys() & within.keys()} if manager == "conda" else {}
            yield _Pair(place, manager, versions, {**from_pip, **now})


def _changes(pair: _Pair) -> Iterator[tuple[str, str, str | None]]:
    added = {name: version for name, version in pair.after.items() if name not in pair.before}
    successors = {_family(name, pair.manager): name for name in added}
    for name, was in sorted(pair.before.items()):
        if name in pair.after:
            if _is_older(pair.after[name], was, pair.manager):
                yield "downgraded", name, pair.after[name]
        elif successor := successors.get(_family(name, pair.manager)):
            yield (
                "downgraded" if _is_older(added[successor], was, pair.manager) else "replaced",
                name,
                f"{successor} {added[successor]}",
            )
        else:
            yield "removed", name, None
    yield from (("added", name, version) for name, version in sorted(added.items()))


def _family(name: str, manager: str) -> str:
    """Without the version that some names carry: nvidia-cublas-cu12, cupy-cuda12x, libssl3t64, cuda-cudart-12-4."""
    if manager == "dpkg":
        return re.sub(r"[-.]?[0-9][0-9.]*", "", name.removesuffix("t64"))
    return re.sub(r"-(cu|cuda|rocm)-?[0-9][0-9x-]*", "", name)


def _is_older(now: str, was: str, manager: str) -> bool:
    if manager == "python":
        return direction(was, now) == "downgraded"
    # Each packager orders letters in a way of its own, so only the leading numbers count.
    old, new = (re.match(r"(?:([0-9]{1,9})[:!])?([0-9]{1,18}(?:\.[0-9]{1,18}){0,9})", each) for each in (was, now))
    if not (old and new):
        return False
    numbers = zip((old[1] or "0", *old[2].split(".")), (new[1] or "0", *new[2].split(".")), strict=False)
    return next((int(b) < int(a) for a, b in numbers if int(a) != int(b)), False)


def _finding(name: str, was: str | None, now: str | None, place: str | None) -> tuple[str, Finding]:
    expected = f"{name} {was}, as the baseline has it in {place}"
    if now is None:
        return REMOVED, Finding(
            code="baseline.removed-package",
            subject=name,
            summary=f"{name} {was} is gone",
            expected=expected,
            found="not installed there",
            fix="if the image needs it, require it by name: it may have come only as another's dependency",
        )
    return DOWNGRADES, Finding(
        code="baseline.downgrade",
        subject=name,
        summary=f"{name} went back from {was} to {now}",
        expected=expected,
        found=now,
        fix="find the requirement or the install step that holds it back, or pin it",
    )
