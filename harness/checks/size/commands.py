"""A layer's command as it may be shown: as the Dockerfile had it, short, and with no secret."""

import re

from harness.checks.files.credentials import signs
from harness.model.secrets import MASK
from harness.model.units import shortened

_MOST_READ, _MOST_SHOWN = 5000, 240
# Builders put a RUN's arguments, with their values, in front of its shell.
_SHELL = re.compile(r"(?:^| )(?:/usr)?/bin/(?:ba|da)?sh(?: -\S{1,20}| pipefail| errexit| nounset){0,8} -[a-z]{0,8}c ")


def shown(command: str) -> str:
    text = " ".join(command[:_MOST_READ].split()).removesuffix(" # buildkit")
    if arguments := re.match(r"(?:RUN )?\|(\d{1,4}) ", text):
        rest = text[arguments.end() :]
        shell = _SHELL.search(rest)
        # With no shell to mark their end, a value with a space in it cannot be told from the command.
        text = f"RUN {rest[shell.end() :]}" if shell else f"RUN {MASK}"
    elif shell := _SHELL.match(plain := text.removeprefix("RUN ")):
        text = f"RUN {plain[shell.end() :]}".removeprefix("RUN #(nop) ")
    text = re.sub(r" ?(file|dir|multi):[0-9a-f]{64}(?: in\b)?", r" <\1>", text)  # the classic builder names no source
    text = re.sub(r"(BEGIN [A-Z ]{0,20}PRIVATE KEY-----).*", rf"\1{MASK}", text)
    values = {sign.value for sign in (*signs.by_shape(text), *signs.in_command(text))}
    for value in sorted(values, key=len, reverse=True):
        text = text.replace(value, MASK)
    return shortened(text, _MOST_SHOWN)


def named(step: int, command: str) -> str:
    return f"step {step} ({shortened(command, 100)})" if command else f"step {step}"
