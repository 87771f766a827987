"""The one place where a fault becomes a message and an exit code."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from harness.model.errors import explained
from harness.model.interrupts import Interrupted, raise_on_signals
from harness.model.secrets import Secrets

COULD_NOT_TELL = 2


@contextmanager
def handled(secrets: Secrets) -> Iterator[None]:
    raise_on_signals()
    try:
        yield
    except Interrupted as interrupt:
        print_error(str(interrupt))
        sys.exit(interrupt.exit_code)
    except Exception as caught:
        error = explained(caught)
        secrets.add_typed(sys.argv[1:])
        print_error(secrets.mask(error.message), secrets.mask(error.detail), error.fix and secrets.mask(error.fix))
        sys.exit(COULD_NOT_TELL)


def print_error(message: str, found: str | None = None, fix: str | None = None) -> None:
    from harness.report import text

    rows = ((label, masked(words)) for label, words in (("found", found), ("fix", fix)) if words)
    lines = [text.printable(f"error: {line}") for line in masked(message).split("\n")] + [text.details(rows, "    ")]
    sys.stderr.write("\n".join(filter(None, lines)) + "\n")


def print_note(note: str) -> None:
    from harness.report import text

    sys.stderr.write(f"note: {text.one_line(masked(note))}\n")


def masked(text: str) -> str:
    """A message may quote any argument, so it loses the secrets that were typed as well."""
    secrets = Secrets()
    secrets.add_typed(sys.argv[1:])
    return secrets.mask(text)
