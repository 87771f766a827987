"""Which runners a job may land on, for each combination of its matrix."""

import itertools
import re
from enum import Enum
from typing import Any

from harness.lint.workflow.expressions import EXPRESSION, Lookup, as_text, evaluate, interpolate
from harness.lint.workflow.paths import has_placeholders

MOST_COMBINATIONS = 256  # GitHub's own limit
_HOSTED = re.compile(
    r"(ubuntu|windows|macos)-(latest|slim|\d[\d.]*)(-(arm|arm64|intel|x?large|vs\d+|\d+-?cores?))*", re.IGNORECASE
)


class Hosting(Enum):
    GITHUB = 0
    UNKNOWN = 1
    SELF = 2


def combinations(strategy: object) -> list[dict[str, Any] | None]:
    """None stands for a matrix that only a run can tell."""
    matrix = strategy.get("matrix", {}) if isinstance(strategy, dict) else strategy or {}
    if not isinstance(matrix, dict):
        return [None]
    axes = {
        name: values if isinstance(values, list) else [values]
        for name, values in matrix.items()
        if name not in ("include", "exclude")
    }
    product = itertools.islice(itertools.product(*axes.values()), MOST_COMBINATIONS + 1) if axes else ()
    originals = [dict(zip(axes, values, strict=True)) for values in product]
    includes, excludes = _mappings(matrix.get("include")), _mappings(matrix.get("exclude"))
    if max(len(originals), len(includes), len(excludes)) > MOST_COMBINATIONS:
        return [None]
    originals = [row for row in originals if not any(exclude.items() <= row.items() for exclude in excludes)]
    added: list[dict[str, Any] | None] = [None] if isinstance(matrix.get("include"), str) else []
    for include in includes:
        fitting = [row for row in originals if all(row[name] == include[name] for name in axes if name in include)]
        for row in fitting:
            row.update(include)
        if not fitting:
            added.append(include)
    return [*originals, *added] or [{}]


def hosting(runs_on: object, lookup: Lookup) -> Hosting:
    """A label that is not one of GitHub's own is taken for a self-hosted runner's, and so is a bare group."""
    if isinstance(runs_on, dict):
        return hosting(runs_on["labels"], lookup) if runs_on.get("labels") else Hosting.SELF
    if isinstance(runs_on, list):
        found = [hosting(label, lookup) for label in runs_on]
    elif isinstance(runs_on, str) and (whole := EXPRESSION.fullmatch(runs_on.strip())):
        found = [_of_value(value) for value in evaluate(whole[1], lookup)]
    else:
        found = [_of_value(label) for label in interpolate(as_text(runs_on), lookup)]
    return max(found, key=lambda kind: kind.value, default=Hosting.UNKNOWN)


def _of_value(value: object) -> Hosting:
    if isinstance(value, dict | list):
        return hosting(value, lambda context, key: None)
    label = as_text(value)
    if not label or has_placeholders(label) or "${{" in label:
        return Hosting.UNKNOWN
    return Hosting.GITHUB if _HOSTED.fullmatch(label) else Hosting.SELF


def _mappings(value: object) -> list[dict[str, Any]]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []
