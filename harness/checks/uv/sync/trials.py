"""The same sync again in fresh containers: for the spread of its time, and under each link mode."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Any, Self, get_args

from harness.checks.uv.sync.attempt import Attempt
from harness.checks.uv.sync.keys import Link, LinkMode
from harness.checks.uv.sync.linking import Linking, decide
from harness.checks.uv.sync.waste import SYMLINK_CATCH
from harness.model.units import format_duration, format_size

MODES: tuple[LinkMode, ...] = get_args(LinkMode)

# Best first. Times are too noisy to rank by, and follow the bytes.
_CATCHES: dict[Link, str] = {
    "clone": "it needs the cache and the venv on one filesystem with reflinks, and falls back in silence",
    "hardlink": "it needs the cache and the venv on one mount, and a file edited in place changes in the cache too",
    "symlink": SYMLINK_CATCH,
}


@dataclass(frozen=True)
class Trial:
    seconds: float
    linking: Linking = Linking(None, None)  # noqa: RUF009
    failure: str | None = None

    @classmethod
    def of(cls, tried: Attempt, timeout: float) -> Self:
        ran = tried.ran
        if ran.succeeded:
            return cls(ran.seconds, decide(tried.measure(timeout), tried.session.is_container))
        ran.blame_the_runner("a repeated sync")
        return cls(ran.seconds, failure="timed out" if ran.timed_out else tried.log.error or ran.ending)


@dataclass(frozen=True)
class Series:
    trials: Sequence[Trial]

    @property
    def failure(self) -> str | None:
        return next((trial.failure for trial in self.trials if trial.failure), None)

    @property
    def times(self) -> list[float]:
        return [round(trial.seconds, 4) for trial in self.trials]

    @property
    def median(self) -> float:
        return round(median(self.times), 4)

    @property
    def linking(self) -> Linking:
        """The first's: where the cache is on a shared mount, a later sync may find the copy-up done."""
        return self.trials[0].linking

    @property
    def timing(self) -> str:
        spread = f" ({format_duration(min(self.times))} to {format_duration(max(self.times))})"
        return format_duration(self.median) + spread * (len(self.trials) > 1)

    def time_facts(self) -> dict[str, Any]:
        low, high = min(self.times), max(self.times)
        return {"runs": self.times, "median": self.median, "min": low, "max": high, "spread": round(high - low, 4)}


@dataclass(frozen=True)
class Comparison:
    modes: Mapping[LinkMode, Series]

    @property
    def recommended(self) -> Link | None:
        """The best of the modes that did what they say."""
        true_to_name = {mode for mode, series in self.modes.items() if series.linking.link == mode}
        return next((link for link in _CATCHES if link in true_to_name), None)

    def facts(self) -> dict[str, Any]:
        def row(series: Series) -> dict[str, Any]:
            linking = {"link": series.linking.link, "bytes_written": series.linking.bytes_written}
            return {"failure": series.failure} if series.failure else {**linking, "seconds": series.time_facts()}

        rows = {mode: row(series) for mode, series in self.modes.items()}
        return {"link_modes": rows, "recommended_link_mode": self.recommended}

    def table(self) -> str:
        rows = [("mode", "result", "written", "time"), *(_row(mode, series) for mode, series in self.modes.items())]
        lines = [f"{mode:<9} {link:<9} {written:>9}  {time}" for mode, link, written, time in rows]
        if best := self.recommended:
            return "\n".join([*lines, f"use UV_LINK_MODE={best}; the catch: {_CATCHES[best]}"])
        return "\n".join([*lines, "no mode was seen to avoid copying here"])


def _row(mode: str, series: Series) -> tuple[str, str, str, str]:
    if series.failure:
        return mode, "failed", "", series.failure
    written = series.linking.bytes_written
    return mode, series.linking.link or "unknown", "unknown" if written is None else format_size(written), series.timing
