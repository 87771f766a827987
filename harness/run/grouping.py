"""An order of checks that needs one container at a time, for a target whose GPUs only one can have."""

from collections.abc import Sequence

from harness.checks.base import Check
from harness.targets.protocol import Purpose

_SHARED = ""


def by_container(checks: Sequence[Check]) -> list[Check]:
    """`checks` has each after its needs, and so has the result. Within a container the order stays."""
    pending, ordered = list(checks), dict[str, Check]()
    while pending:
        containers = dict.fromkeys(_container(check) for check in pending)
        runs = ((name, _runnable(pending, name, set(ordered))) for name in containers)
        whole = (run for name, run in runs if all(c.id in run for c in pending if _container(c) == name))
        # Where `needs` lead out of a container and back into it, none can be finished in one go.
        ordered.update(next(whole, {}) or _runnable(pending, _container(pending[0]), set(ordered)))
        pending = [check for check in pending if check.id not in ordered]
    return list(ordered.values())


def _container(check: Check) -> str | None:
    if check.start_source:
        return check.start_source
    if check.purpose is Purpose.INSPECT:
        return None
    return check.venv_source or (check.id if check.wants_own_container else _SHARED)


def _runnable(pending: Sequence[Check], container: str | None, done: set[str]) -> dict[str, Check]:
    run = {}
    for check in pending:
        if _container(check) in (container, None) and done.issuperset(check.all_needs):
            run[check.id] = check
            done.add(check.id)
        elif container is not None and _container(check) == container:
            break
    return run
