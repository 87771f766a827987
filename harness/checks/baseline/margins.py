"""How much more than before is allowed: a share of it, or an amount."""

import re
from collections.abc import Callable
from typing import Annotated

from pydantic import AfterValidator, WithJsonSchema

from harness.model.units import parse_duration, parse_size

IGNORE = "ignore"
_RELATIVE = re.compile(r"\+?([0-9]{1,6}(?:\.[0-9]{1,6})?) ?([%x])")


def allowed(margin: str, before: float, amount: Callable[[str], float]) -> float:
    if not (found := _RELATIVE.fullmatch(margin.strip())):
        return amount(margin)
    share = float(found[1]) / 100 if found[2] == "%" else float(found[1]) - 1
    if share < 0:
        raise ValueError(margin)
    return before * share


def _validator(amount: Callable[[str], float], example: str) -> AfterValidator:
    def validate(margin: str) -> str:
        if margin == IGNORE:
            return margin
        try:
            allowed(margin, 0, amount)
            if re.fullmatch(r"[0-9.]+", margin.strip()) and float(margin):  # 10 is more likely 10% than 10 bytes
                raise ValueError(margin)
        except ValueError:
            raise ValueError(f"'{margin}' is not a margin; write one like 10%, 1.5x or {example}, or ignore") from None
        return margin.strip()

    return AfterValidator(validate)


Growth = Annotated[str, _validator(parse_size, "500MB"), WithJsonSchema({"type": ["string", "integer"]})]
Slowdown = Annotated[str, _validator(parse_duration, "30s")]
