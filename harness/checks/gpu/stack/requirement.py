"""Evaluates NVIDIA_REQUIRE_* as libnvidia-container does: a space is or, and a comma is and."""

import operator
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from harness.checks.gpu.stack import variables, versions
from harness.checks.gpu.stack.versions import Version

_TRUE = ("1", "t", "T", "true", "True", "TRUE")  # as Go has it
_TERM = re.compile(
    r"(cuda|driver|arch)([<>!]?=|[<>!])(\d[\d.]*)|(brand)(!?=|!)([^=<>!].*)", re.ASCII | re.IGNORECASE | re.DOTALL
)
_SEMVER = re.compile(r"v?(\d{1,9})(?:\.(\d{1,9})(?:\.\d+(?:[-+].+)?)?)?", re.ASCII)
_COMPARE = {
    "=": operator.eq,
    "!=": operator.ne,
    "!": operator.ne,  # the library takes the start of an operator for the whole
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_HUGE = 2**64 - 1  # where its numbers end
_LONGEST_TERM = 125  # a longer one that is false does not fit its buffer, and so counts as invalid
# Of a data-centre or workstation card, the name does not tell the brand.
_BRANDS = {"geforce": ("geforce", "geforcertx"), "titan": ("titan", "titanrtx", "geforce", "geforcertx")}


@dataclass(frozen=True)
class Machine:
    """What is known of one GPU and its driver."""

    driver: Version = ()  # the release, or only its start
    name: str = ""
    capability: Version = ()

    def candidates(self, key: str, wanted: Version) -> list[Version]:
        """The least and the greatest that its value could be, and `wanted` if that lies between."""
        if key == "arch":
            least, most = self.capability, self.capability or (_HUGE,)
        elif key == "driver" or not self.driver:
            least, most = self.driver, self.driver if len(self.driver) > 2 else (*self.driver, _HUGE)
        else:
            least = most = versions.newest_cuda(self.driver)
            if self.driver[0] not in (known := versions.branches()):
                most = (_HUGE,) if self.driver[0] > max(known) else (least[0], _HUGE)
        least, most = _trimmed(least), _trimmed(most)
        return [least, most, *([wanted] if least < wanted < most else [])]


@dataclass(frozen=True)
class Term:
    text: str
    key: str = ""  # none if it is not valid
    comparison: str = ""
    value: str = ""

    def __str__(self) -> str:
        return self.text[:100]

    def holds(self, machine: Machine) -> bool | None:
        """None where what is known does not decide it."""
        compare = _COMPARE[self.comparison]
        if self.key == "brand":
            brands = next((own for word, own in _BRANDS.items() if word in machine.name.lower()), ())
            answers = {compare(brand, self.value) for brand in brands}
        else:
            wanted = _trimmed(tuple(_number(part) for part in self.value.split(".") if part))
            answers = {compare(have, wanted) for have in machine.candidates(self.key, wanted)}
        return answers.pop() if len(answers) == 1 else None


Requirement = tuple[tuple[Term, ...], ...]


def stated(env: Mapping[str, str]) -> dict[str, str]:
    """By variable, what the container toolkit would require. All of them must hold."""
    if env.get("NVIDIA_DISABLE_REQUIRE") in _TRUE:
        return {}
    found = {
        name: text
        for name, text in env.items()
        if name.startswith("NVIDIA_REQUIRE_") and not name.startswith("NVIDIA_REQUIRE_JETPACK")
    }
    if variables.is_legacy(env) and (cuda := _SEMVER.fullmatch(env["CUDA_VERSION"])):
        found["CUDA_VERSION"] = f"cuda>={cuda[1]}.{cuda[2] or 0}"
    return found


def parse(text: str) -> Requirement:
    return tuple(tuple(_term(term) for term in option.split(",") if term) for option in text.split(" ") if option)


def _term(text: str) -> Term:
    match = _TERM.fullmatch(text)
    return Term(text, *(part.lower() for part in match.groups() if part)) if match else Term(text)


def first_invalid(requirement: Requirement) -> Term | None:
    return next((term for option in requirement for term in option if not term.key), None)


def still_open(requirement: Requirement, machine: Machine) -> list[list[Term]]:
    """For each option that could admit the machine, the terms that are undecided. With none, it is refused."""
    if not requirement or not requirement[0]:
        return [[]]
    return list(_open_options(requirement, machine))


def _open_options(requirement: Requirement, machine: Machine) -> Iterator[list[Term]]:
    """The library reads from the left, so an invalid term matters only if it is reached."""
    for option in requirement:
        if not option:  # bare commas end the reading, with the answer so far
            return
        undecided = []
        for term in option:
            holds = term.holds(machine) if term.key else False
            if holds is None:
                undecided.append(term)
            elif not holds:
                if not undecided and (not term.key or len(term.text) > _LONGEST_TERM):
                    return
                break
        else:
            yield undecided


def _number(digits: str) -> int:
    return min(int(digits.lstrip("0")[:21] or 0), _HUGE - 1)


def _trimmed(version: Version) -> Version:
    length = max((place + 1 for place, number in enumerate(version) if number), default=0)
    return version[:length]
