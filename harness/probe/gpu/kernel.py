"""The program that lists the devices and runs one kernel on each, with no framework."""

from __future__ import annotations

from .cuda import Cuda
from .events import tell
from .hip import Hip
from .library import Failure


def main(accelerator: str, words: tuple[int, ...], factor: int) -> None:
    """Each device has its own factor, so that one device's answer cannot stand for another's."""
    try:
        vendor = Cuda() if accelerator == "cuda" else Hip()
        count = vendor.count()
    except Failure as failure:
        tell(failure=failure.facts)
        return
    listed = []
    for index in range(count):  # all are listed before any is used, since using one may never return
        tell(on=index)
        try:
            tell(index=index, **vendor.describe(index))
            listed.append(index)
        except Failure as failure:
            tell(index=index, failure=failure.facts)
    for index in listed:
        tell(on=index)
        try:
            tell(index=index, values=vendor.compute(index, words, factor + index))
        except Failure as failure:
            tell(index=index, failure=failure.facts)
