"""An entry of `accept`: a finding that the image's owner has decided to live with."""

import re
from datetime import date
from fnmatch import fnmatchcase
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, WithJsonSchema

from harness.model.codes import codes, unknown
from harness.model.report import Finding
from harness.model.spec import Spec, Text

_DATE = r"[0-9]{4}-[0-9]{2}-[0-9]{2}"


def _code(name: str) -> str:
    if name not in codes():
        raise ValueError(unknown(name))
    if codes()[name].not_checked:
        raise ValueError(f"{name} says that something was not checked, and that cannot be accepted into a pass")
    return name


def _reason(text: str) -> str:
    if not text.strip():
        raise ValueError("is empty; say why this finding does no harm")
    return text.strip()


def _day(value: object) -> date:
    try:
        if isinstance(value, str) and re.fullmatch(_DATE, value):
            return date.fromisoformat(value)
    except ValueError:
        pass
    raise ValueError(f"'{value}' is not a date; write year, month and day, like 2027-03-01")


Day = Annotated[date, BeforeValidator(_day), WithJsonSchema({"pattern": rf"^{_DATE}$|\$\{{"})]


class Accept(Spec):
    code: Annotated[str, AfterValidator(_code)]
    reason: Annotated[str, AfterValidator(_reason)]
    subject: Text | None = None
    until: Day | None = None

    def matches(self, finding: Finding) -> bool:
        """A subject may be copied from a report as it stands, brackets and all."""
        subject = finding.subject or ""
        return finding.code == self.code and (
            self.subject in (None, subject) or fnmatchcase(subject, str(self.subject))
        )

    def __str__(self) -> str:
        return f"{self.code} of {self.subject}" if self.subject else self.code
