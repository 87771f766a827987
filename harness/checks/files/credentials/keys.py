"""The keys of `credentials`."""

from typing import ClassVar

from harness.checks.graded import GradedCheck
from harness.checks.keys import KeysOnly
from harness.model.spec import Many, Text


class CredentialsKeys(KeysOnly, GradedCheck):
    default_timeout: ClassVar[float] = 900

    kind: str = "credentials"
    ignore: Many[Text] = ()
