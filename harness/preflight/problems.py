"""What preflight finds, and when two findings are one problem."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass, field
from enum import StrEnum

_LONGEST_VALUE = 300


class Kind(StrEnum):
    BAD_POINT = "bad-point"
    BAD_PATH = "bad-path"
    MISSING_RECIPE = "missing-recipe"
    BAD_RECIPE = "bad-recipe"
    BAD_SELECTOR = "bad-selector"
    NO_VARIANT_MATCHES = "no-variant-matches"
    MULTIPLE_VARIANTS_MATCH = "multiple-variants-match"
    IMAGE_MISMATCH = "image-mismatch"
    CONTAINER_MISMATCH = "container-mismatch"
    UNKNOWN_ALIAS = "unknown-alias"
    IDENTITY_MISMATCH = "identity-mismatch"
    ROLE_CONTAINER_MISMATCH = "role-container-mismatch"
    STALE_CLIENT = "stale-client"
    UNQUALIFIED_IMAGE = "unqualified-image"


class Unusable(Exception):
    """A point, a reference or a recipe that cannot be compared at all."""

    def __init__(self, kind: Kind, explanation: str) -> None:
        super().__init__(explanation)
        self.kind = kind


@dataclass(frozen=True)
class Finding:
    """Equal findings are one problem. `details` decides that, so that the wording is free to say more."""

    kind: Kind
    setting: str
    reference: str
    details: Hashable
    explanation: str = field(compare=False)
    recipe: str | None = field(default=None, compare=False)
    variant: str | None = None

    @property
    def message(self) -> str:
        variant = f" ({self.variant})" if self.variant else ""
        return f"{self.setting}={self.reference}{variant}: {self.explanation}"


@dataclass(frozen=True)
class Problem:
    finding: Finding
    points: tuple[int, ...]
    labels: tuple[str, ...]


def grouped(findings: Iterable[tuple[Finding, int, str]]) -> list[Problem]:
    """Takes each finding with its point's index and label, and keeps the order in which they came."""
    affected: dict[Finding, dict[int, str]] = {}
    for finding, index, label in findings:
        affected.setdefault(finding, {})[index] = label
    return [Problem(found, tuple(points), tuple(dict.fromkeys(points.values()))) for found, points in affected.items()]


def shown(value: object) -> str:
    """With its type plain to see, since '8' is not 8."""
    if value is None or isinstance(value, bool):
        return "null" if value is None else str(value).lower()
    return clipped(repr(value))


def listed(words: Iterable[str]) -> str:
    return clipped(", ".join(dict.fromkeys(words))) or "none"


def clipped(text: str) -> str:
    return text if len(text) <= _LONGEST_VALUE else f"{text[:_LONGEST_VALUE]}..."
