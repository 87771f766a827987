"""A kind's keys, apart from the code that runs it: lint validates every check, and that code is slow to import."""

from harness.checks.base import Context, Outcome


class KeysOnly:
    def run(self, context: Context) -> Outcome:
        raise TypeError(f"{type(self).__name__} was loaded to be validated, and cannot run")
