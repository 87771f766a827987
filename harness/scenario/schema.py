"""The top-level keys of a scenario."""

from collections.abc import Mapping, Sequence
from typing import Annotated, Final, Literal

from pydantic import AfterValidator, Field, SkipValidation

from harness.checks.base import Check, Identifier, Severity
from harness.model.container import Container
from harness.model.image import Build
from harness.model.report import Accelerator
from harness.model.spec import Duration, Many, Spec, Text
from harness.registry.reference import is_image_id, parse_reference
from harness.scenario.accept import Accept
from harness.scenario.order import with_needs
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

    @property
    def kinds(self) -> dict[str, str]:
        """By id, in the order of the report's rows."""
        return {**{check.id: check.kind for check in self.checks}, **{budget.id: "budget" for budget in self.budgets}}

    @property
    def named_values(self) -> list[Mapping[str, str | None]]:
        """Whatever may be a secret by its name."""
        args = self.build.args if self.build else {}
        return [self.vars, self.container.env, args, *(check.variables() for check in self.checks)]

    def chosen(self, only: Sequence[str]) -> list[Check]:
        """The checks that --only asks for, each after those that it needs."""
        wanted = {*only, *(name for budget in self.budgets if budget.id in only for name in budget.checks)}
        return with_needs(self.checks, [check.id for check in self.checks if not only or check.id in wanted])
