"""The keys of `entrypoint`."""

from harness.checks.graded import GradedCheck
from harness.checks.keys import KeysOnly
from harness.model.spec import Many, Text


class EntrypointKeys(KeysOnly, GradedCheck):
    kind: str = "entrypoint"
    programs: Many[Text] = ()
