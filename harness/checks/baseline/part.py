"""What one part of the comparison comes to."""

from dataclasses import dataclass, field
from typing import Any, Literal

from harness.model.report import Finding

Level = Literal["error", "warning", "ignore"]


@dataclass(frozen=True)
class Gap:
    """What could not be compared."""

    key: str
    why: str
    is_the_baselines: bool = True  # a newer baseline would close it


@dataclass
class Part:
    words: str = ""  # for the summary
    findings: list[tuple[str, Finding]] = field(default_factory=list)  # each under the key that gives its level
    gaps: list[Gap] = field(default_factory=list)
    facts: dict[str, Any] = field(default_factory=dict)
    hint: str | None = None
