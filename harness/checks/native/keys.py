"""The keys that say which libraries a check is about."""

from harness.checks.code import CodeCheck
from harness.model.spec import Many, Text


class NativeKeys(CodeCheck):
    paths: Many[Text] = ()
    packages: Many[Text] = ()
    exclude: Many[Text] = ()
