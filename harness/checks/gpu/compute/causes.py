"""The table of causes, and a problem together with whose it is."""

import re
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal

from harness.model.report import Finding, Record

Blame = Literal["image", "runner"]


class Cause(Record):
    blame: Literal["image", "runner", "library"]
    cause: str
    fix: str
    name: str = ""
    says: str = ""


class Causes(Record):
    cuda: dict[int, Cause]
    rocm: dict[int, Cause]
    framework: tuple[Cause, ...]
    on_the_cpu: dict[str, str]

    def of_words(self, text: str) -> Cause | None:
        return next((cause for cause in self.framework if re.search(cause.says, text)), None)


@cache
def causes() -> Causes:
    return Causes.model_validate(tomllib.loads(files(__package__).joinpath("causes.toml").read_text()))


@dataclass(frozen=True)
class Blamed:
    blame: Blame
    summary: str
    expected: str
    found: str
    fix: str

    def finding(self, code: str, subject: str) -> Finding:
        is_the_images = self.blame == "image"
        return Finding(
            code=code if is_the_images else "run.could-not-tell",
            subject=subject,
            severity="error" if is_the_images else "unknown",
            summary=self.summary,
            expected=self.expected,
            found=self.found or self.summary,
            fix=self.fix,
        )


def difference(values: Sequence[float | None], expected: Sequence[int]) -> str | None:
    """Exact: every number is a whole one that the narrowest float type in use still holds."""
    if len(values) != len(expected):
        return f"{len(values)} numbers instead of {len(expected)}"
    wrong = [place for place, value in enumerate(values) if value != expected[place]]
    if not wrong:
        return None
    first = "not a number" if (value := values[wrong[0]]) is None else f"{value:.12g}"
    return f"{len(wrong)} of {len(values)} numbers are wrong; number {wrong[0]} is {first}, not {expected[wrong[0]]}"
