"""Which extras and groups a cache was warmed for. uv is asked, in a container that is thrown away."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Literal, NamedTuple

from harness.checks.gpu.stack import builds
from harness.checks.uv.sync import inventory
from harness.checks.uv.sync.check import UvSyncCheck
from harness.lock.lockfile import Lock
from harness.targets.protocol import Session

_HARDWARE = re.compile(r"(?<![a-z])(cpu|gpu|xpu|tpu|cuda[\d._-]*|cu\d+|rocm[\d._-]*)(?![a-z])")


class Option(NamedTuple):
    kind: Literal["extra", "group"]
    name: str

    def __str__(self) -> str:
        return f"--{self.kind} {self.name}"


@dataclass(frozen=True)
class Warmth:
    selected: frozenset[str]
    cached: frozenset[str]  # a source that would be built again counts: someone warmed it

    @property
    def is_full(self) -> bool:
        return self.selected == self.cached


@dataclass(frozen=True)
class Selections:
    chosen: tuple[tuple[Option, ...], ...]
    cold: tuple[Option, ...]  # would add packages, and were not warmed
    packages: Mapping[Option | None, frozenset[str]]  # of the base (None) and of each chosen option
    anything_cached: bool | None  # None if uv could not say

    def packages_of(self, options: Iterable[Option]) -> frozenset[str]:
        return frozenset().union(*(self.packages.get(option, ()) for option in (None, *options)))


def selecting(check: UvSyncCheck, options: Sequence[Option]) -> UvSyncCheck:
    extras, groups = (tuple(name for kind, name in options if kind == wanted) for wanted in ("extra", "group"))
    return check.model_copy(update={"extras": extras, "groups": groups})


def measure(session: Session, check: UvSyncCheck) -> Warmth | None:
    quick = check.model_copy(update={"link_mode": "symlink", "compile_bytecode": False})
    sync = quick.invocation(session, str(check.project))
    ran, log = replace(sync, options=[*sync.options, "--dry-run"]).run(session, check.limit)
    if not ran.succeeded or log.uncached:
        # Old releases have no dry run, and a plan can call uncached what a sync then finds.
        ran, log = sync.run(session, check.limit)
    if not ran.succeeded and not log.selected:
        return None
    selected = frozenset(log.selected)
    return Warmth(
        selected, selected if ran.succeeded else selected.difference(inventory.take(session, sync, log).missing)
    )


def choose(lock: Lock, ask: Callable[[Sequence[Option]], Warmth | None]) -> Selections:
    base = ask(())
    if base is None:  # the sync that is judged will meet the same fault, and name it
        return Selections(((),), (), {}, None)
    options = [*(Option("extra", name) for name in lock.extras), *(Option("group", name) for name in lock.groups)]
    adding = {option: found for option in options if (found := ask([option])) and found.selected - base.selected}
    explained = base.selected.union(*(found.selected for found in adding.values() if found.is_full))
    anything_cached = any(found.cached for found in (base, *adding.values()))
    adding.pop(Option("group", "dev"), None)  # it may explain what is in the cache, but jobs do not sync it
    warm = [option for option, found in adding.items() if found.is_full or _is_damaged(found, explained, lock, option)]
    if not warm and not base.selected and adding:
        # An empty selection syncs on an empty cache. Judge the likeliest option, and let it fail.
        warm = [max(adding, key=lambda option: len(adding[option].cached))]
    return Selections(
        _largest({option: adding[option].selected - base.selected for option in warm}, lock),
        tuple(option for option in adding if option not in warm),
        {None: base.selected, **{option: adding[option].selected for option in warm}},
        anything_cached,
    )


def _is_damaged(found: Warmth, explained: frozenset[str], lock: Lock, option: Option) -> bool:
    """Warmed, and then lost something. A few packages can be there by chance, as a build's requirements are."""
    own = found.selected - explained
    there = own & found.cached
    is_direct = option.kind == "extra" and there & lock.direct(option.name)
    return 2 * len(there) >= len(own) if is_direct else 3 * len(there) >= 2 * len(own)


def _are_alternatives(first: Option, second: Option, adds: Mapping[Option, frozenset[str]]) -> bool:
    """Few projects declare that `cpu` and `cuda12` conflict, and no job syncs both."""
    ours, theirs = (_HARDWARE.search(option.name) for option in (first, second))
    if ours and theirs:
        kinds = sorted(
            re.sub(r"cuda|[._-]", lambda found: "cu" * (found[0] == "cuda"), each[0]) for each in (ours, theirs)
        )
        is_general = "gpu" in kinds and "cpu" not in kinds
        return not (is_general or kinds[1].startswith(kinds[0]))
    return builds.rivals(adds[first] - adds[second], adds[second] - adds[first])


def _largest(warm: Mapping[Option, frozenset[str]], lock: Lock) -> tuple[tuple[Option, ...], ...]:
    """For each option in turn, a largest set around it that holds no rivals. `warm` has the packages that each adds."""
    rivals = {
        frozenset(Option("extra", item.extra) if item.extra else Option("group", item.group) for item in pair)
        for conflict in lock.inputs.conflicts
        for pair in combinations(conflict, 2)
    }
    rivals |= {frozenset(pair) for pair in combinations(warm, 2) if _are_alternatives(*pair, warm)}
    selections: list[tuple[Option, ...]] = []
    for first in warm:
        if not any(first in selection for selection in selections):
            chosen = [first]
            for option in warm:
                if option not in chosen and not any(frozenset((option, other)) in rivals for other in chosen):
                    chosen.append(option)
            selections.append(tuple(sorted(chosen)))
    return tuple(selections) or ((),)
