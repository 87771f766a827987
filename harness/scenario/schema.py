"""The top-level keys of a scenario."""

from typing import Annotated, Final, Literal

from pydantic import AfterValidator, Field, SkipValidation

from harness.checks.base import Check, Identifier, Severity
from harness.model.container import Container
from harness.model.image import Build
from harness.model.report import Accelerator
from harness.model.spec import Duration, Many, Spec, Text
from harness.registry.reference import is_image_id, parse_reference
from harness.scenario.accept import Accept
from harness.scenario.secrets import SecretList

VERSION: Final = "1"


def valid_reference(text: str) -> str:
    if not is_image_id(text):
        parse_reference(text)
    return text


class Budget(Spec):
    id: Identifier = ""
    checks: Annotated[Many[Text], Field(min_length=1)]
    max: Duration
    severity: Severity = "error"


class Scenario(Spec):
    version: Literal["1"]
    name: Text
    extends: Many[Text] = ()  # this and `remove` are used up as the files are merged
    remove: Many[Text] = ()
    vars: dict[str, str] = {}
    secrets: SecretList = ()
    image: Annotated[str, AfterValidator(valid_reference)] | None = None
    build: Build | None = None
    accelerator: Accelerator | None = None
    container: Container = Container.model_construct()
    discover: bool = False
    accept: tuple[Accept, ...] = ()
    checks: SkipValidation[tuple[Check, ...]] = ()  # each is validated as its own kind
    budgets: tuple[Budget, ...] = ()
