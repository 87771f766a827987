"""Dotted versions, and which driver goes with which CUDA."""

import re

from harness.checks.gpu.stack.tables import tables

Version = tuple[int, ...]


def parse(text: str) -> Version:
    """The numbers that `text` starts with."""
    match = re.match(r"\d{1,9}(\.\d{1,9}){0,5}", text, re.ASCII)
    return tuple(map(int, match[0].split("."))) if match else ()


def show(version: Version) -> str:
    return ".".join(map(str, version))


def is_older(driver: Version, than: str) -> bool:
    """A driver given as a branch, like 525, is not older than any release of that branch."""
    return driver < parse(than)[: len(driver)]


def newest_cuda(driver: Version) -> Version:
    """What the driver reports as its CUDA version."""
    known = (parse(cuda) for cuda, paired in tables().paired.items() if parse(paired)[0] <= driver[0])
    return max(known, default=(10, 2))


def branches() -> set[int]:
    """Those that a CUDA came with. Another may be ahead of its number: Jetson's 540 reports CUDA 12.6."""
    return {parse(paired)[0] for paired in tables().paired.values()}
