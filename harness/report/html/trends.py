"""The geometry of a small chart of a time over past runs."""

from collections.abc import Sequence
from dataclasses import dataclass

from harness.model.units import count, format_duration

_WIDTH, _HEIGHT, _MARGIN = 200, 48, 4


@dataclass(frozen=True)
class Plot:
    label: str
    points: str
    left: str
    right: str
    last: str  # this and `limit` are heights
    limit: str | None
    width: int = _WIDTH
    height: int = _HEIGHT


def plot(seconds: Sequence[float], limit: float | None) -> Plot:
    """Two times or more, oldest first. The scale starts at zero, so that noise looks as small as it is."""
    top = max(*seconds, limit or 0) or 1
    gap = (_WIDTH - 2 * _MARGIN) / (len(seconds) - 1)

    def height(value: float) -> str:
        return f"{_HEIGHT - (_HEIGHT - _MARGIN) * value / top:.1f}"

    lefts = [f"{_MARGIN + gap * place:.1f}" for place in range(len(seconds))]
    points = " ".join(f"{left},{height(value)}" for left, value in zip(lefts, seconds, strict=True))
    low, high, last = (format_duration(value) for value in (min(seconds), max(seconds), seconds[-1]))
    label = f"{count(len(seconds), 'run')}, from {low} to {high}; the last took {last}"
    return Plot(label, points, lefts[0], lefts[-1], height(seconds[-1]), height(limit) if limit else None)
