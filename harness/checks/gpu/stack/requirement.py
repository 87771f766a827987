"""Evaluates NVIDIA_REQUIRE_* as the container toolkit does: a space is or, and a comma is and."""

import operator
import re
from dataclasses import dataclass

from harness.checks.gpu.stack import versions
from harness.checks.gpu.stack.versions import Version

_TERM = re.compile(r"(?:(cuda|driver|arch)(>=|<=|!=|=|<|>)(\d{1,9}(?:\.\d{1,9}){0,5})\.?|(brand)(!=|=)([^=<>!]+))")
_COMPARE = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


@dataclass(frozen=True)
class Term:
    key: str
    comparison: str
    value: str

    def __str__(self) -> str:
        return f"{self.key}{self.comparison}{self.value}"

    def holds(self, driver: Version) -> bool | None:
        """None where the driver's version does not decide it."""
        if self.key in ("brand", "arch"):
            return None
        wanted = _trimmed(versions.parse(self.value))
        have = driver if self.key == "driver" else versions.newest_cuda(driver)
        if self.key == "driver" and len(driver) < 3 and len(wanted) > len(driver) and wanted[: len(driver)] == driver:
            return None
        if self.key == "cuda" and wanted > have and versions.is_beyond_the_table(driver):
            return None
        return bool(_COMPARE[self.comparison](_trimmed(have), wanted))


Requirement = tuple[tuple[Term, ...], ...]


def parse(text: str) -> Requirement:
    return tuple(tuple(_term(term) for term in option.split(",") if term) for option in text.split(" ") if option)


def _term(text: str) -> Term:
    if not (match := _TERM.fullmatch(text.lower())):
        raise ValueError(text[:100])
    return Term(*filter(None, match.groups()))


def still_open(requirement: Requirement, driver: Version) -> list[list[Term]]:
    """For each option that the driver does not rule out, the terms that it leaves undecided."""
    options = [{term: term.holds(driver) for term in option} for option in requirement or ((),)]
    possible = [option for option in options if False not in option.values()]
    return [[term for term, holds in option.items() if holds is None] for option in possible]


def _trimmed(version: Version) -> Version:
    while version and not version[-1]:
        version = version[:-1]
    return version
