"""The order in which checks run: as written, but each after what it needs."""

from collections.abc import Iterable, Sequence

from harness.checks.base import Check


class Cycle(Exception):
    def __init__(self, ids: Sequence[str]) -> None:
        super().__init__(f"checks need each other: {' -> '.join(ids)}")
        self.ids = ids


def last_ones_last(checks: Sequence[Check]) -> list[Check]:
    """`checks` has each after its needs, and so has the result."""
    late: set[str] = set()
    for check in checks:
        if check.runs_last or late.intersection(check.all_needs):
            late.add(check.id)
    return sorted(checks, key=lambda check: check.id in late)


def with_needs(checks: Sequence[Check], wanted: Iterable[str]) -> list[Check]:
    """A need that is not among `checks` is passed over."""
    by_id = {check.id: check for check in checks}
    ordered: dict[str, Check] = {}
    for start in wanted:
        trail = {start: iter(by_id[start].all_needs)}  # a loop, so that a long chain cannot overflow the stack
        while trail:
            current = next(reversed(trail))
            need = next((name for name in trail[current] if name in by_id and name not in ordered), None)
            if need is None:
                ordered.setdefault(current, by_id[current])
                del trail[current]
            elif need in trail:
                raise Cycle([*list(trail)[list(trail).index(need) :], need])
            else:
                trail[need] = iter(by_id[need].all_needs)
    return list(ordered.values())
