"""Checks whose result changed while the image, the scenario and the kind of runner did not."""

from collections.abc import Iterator, Sequence

from harness.history.observation import Observation
from harness.model.night import Flag
from harness.model.report import PART


def find(now: Observation, same: Sequence[Observation]) -> list[Flag]:
    """`same` is the earlier runs of this digest and scenario, oldest first. A flaky test stands for its suite."""
    flags = list(_flipped(now, same))
    suites = {flag.step.partition(PART)[0] for flag in flags if PART in flag.step}
    return [flag for flag in flags if flag.step not in suites]


def _flipped(now: Observation, same: Sequence[Observation]) -> Iterator[Flag]:
    for check, status in now.statuses.items():
        past = [run for run in same if check in run.statuses]
        if not past or (before := past[-1].statuses[check]) == status:
            continue
        passes = sum(run.statuses[check] == "passed" for run in (*past, now))
        summary = (
            f"{check} {status}, but {before} on the same digest at {past[-1].started_at} "
            f"(it passed {passes} of {len(past) + 1} runs)"
        )
        if past[-1].driver not in (None, now.driver):
            summary += f"; the driver was {past[-1].driver}"
        yield Flag(kind="flip", step=check, summary=summary)
