"""One thing that is wrong with a stack, and how sure that is."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Literal

from harness.model.report import Finding

Rule = Literal["wheels", "overwritten", "cuda-majors", "driver-library", "variables", "driver-version", "compiler"]


class Level(StrEnum):
    CERTAIN = "certain"  # it cannot work
    SUSPICIOUS = "suspicious"  # nearly always a mistake, but someone may mean it
    ADVICE = "advice"  # it works, with a limit


@dataclass(frozen=True)
class Violation:
    rule: Rule
    level: Level
    subject: str  # a package, a variable or a library
    summary: str
    expected: str
    found: str
    fix: str

    def finding(self, fails: bool) -> Finding:
        way_out = f"; if it is meant, `ignore: [{self.subject}]`" if self.level is Level.SUSPICIOUS else ""
        return Finding(
            code=f"gpu-stack.{self.rule}",
            subject=self.subject,
            severity="error" if fails else "warning",
            summary=self.summary,
            expected=self.expected,
            found=self.found,
            fix=self.fix + way_out,
        )
