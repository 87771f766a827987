"""The scenario's ulimits, for a runtime that sets none."""

from __future__ import annotations


def impose(ulimits: list[tuple[str, int, int]]) -> dict[str, str]:
    """Those that could not be had, and why."""
    return {name: why for name, soft, hard in ulimits if (why := _limit(name, soft, hard))}


def _limit(name: str, soft: int, hard: int) -> str | None:
    import resource

    kind = getattr(resource, f"RLIMIT_{name.upper()}", None)
    if kind is None:
        return "there is no such limit"
    try:
        resource.setrlimit(kind, (soft, hard))
    except (ValueError, OSError, OverflowError):
        most = resource.getrlimit(kind)[1]
        resource.setrlimit(kind, (soft if 0 <= soft < most else most, most))
        return f"the node allows {most}"
    return None
