"""Whether a step is slower than its own recent runs, beyond their noise."""

import math
import statistics
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated, Self

from pydantic import Field, model_validator

from harness.history.observation import Observation
from harness.model.night import Flag, Point, Trend
from harness.model.spec import Duration, Spec
from harness.model.units import format_duration

_DEVIATIONS = 5
_FEW_RUNS = 10  # the noise of fewer is itself a guess, so the margin is widened
_SIGMA_PER_MAD, _SIGMAS_TO_P90 = 1.4826, 1.2816  # of a normal distribution


class Sensitivity(Spec):
    window: Annotated[int, Field(ge=3, le=200)] = 20
    min_runs: Annotated[int, Field(ge=3, le=200)] = 5
    min_increase: Duration = 1
    min_ratio: Annotated[float, Field(ge=1, le=100)] = 1.25

    @model_validator(mode="after")
    def _can_flag(self) -> Self:
        if self.min_runs > self.window:
            raise ValueError("`min_runs` is above `window`, so nothing could be flagged")
        return self


@dataclass(frozen=True)
class Baseline:
    usual: float
    limit: float


def baseline(seconds: Sequence[float], streak: int, sensitivity: Sensitivity) -> Baseline | None:
    """`seconds` is oldest first, and its last `streak` were flagged.

    Those say nothing of the noise, or a regression would hide itself by its second night. Once they are
    most of the window, they are the new normal.
    """
    if len(seconds) < sensitivity.min_runs:
        return None
    calm = sorted(seconds[: len(seconds) - streak] if streak * 2 <= len(seconds) else seconds[-streak:])
    usual = statistics.median(calm)
    spread = _SIGMA_PER_MAD * statistics.median(abs(value - usual) for value in calm)
    # The median deviation is blind to a second mode, such as a cold cache on one night in four. The 90th
    # percentile sees it, and still passes over one freak run.
    high = calm[max(len(calm) * 9 // 10 - 1, 0)]
    noise = max(spread, (high - usual) / _SIGMAS_TO_P90) * max(1, math.sqrt(_FEW_RUNS / len(calm)))
    limit = max(usual + _DEVIATIONS * noise, usual + sensitivity.min_increase, usual * sensitivity.min_ratio)
    return Baseline(round(usual, 4), round(limit, 4))


def judge(
    now: Observation, earlier: Sequence[Observation], sensitivity: Sensitivity
) -> Iterator[tuple[Trend, Flag | None]]:
    for step, seconds in now.timings.items():
        past = [run for run in earlier if step in run.timings][-sensitivity.window :]
        streak = next((place for place, run in enumerate(reversed(past)) if step not in run.slow), len(past))
        known = baseline([run.timings[step] for run in past], streak, sensitivity)
        points = tuple(Point(started_at=run.started_at, seconds=run.timings[step]) for run in (*past, now))
        if known is None:
            yield Trend(step=step, points=points), None
            continue
        trend = Trend(step=step, points=points, usual=known.usual, limit=known.limit)
        if seconds <= known.limit:
            yield trend, None
            continue
        summary = (
            f"{step} took {format_duration(seconds)}; it usually takes {format_duration(known.usual)}, and up to "
            f"{format_duration(known.limit)} is noise ({len(past)} comparable runs)"
        )
        last_calm = past[max(len(past) - streak - 1, 0)]
        summary += f"; slow for {streak + 1} runs now" if streak else ""
        summary += "; the scenario has changed" if last_calm.scenario_sha256 != now.scenario_sha256 else ""
        summary += f"; the driver was {last_calm.driver}" if last_calm.driver not in (None, now.driver) else ""
        yield (
            trend,
            Flag(kind="slow", step=step, summary=summary, seconds=seconds, usual=known.usual, limit=known.limit),
        )
