"""Looks a line of output up in signs.toml."""

import re
import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

_LONGEST = 600


@dataclass(frozen=True)
class Sign:
    kind: str
    subject: str


@cache
def _tables() -> dict[str, dict[str, list[re.Pattern[str]]]]:
    tables = tomllib.loads(files(__package__).joinpath("signs.toml").read_text("utf-8"))
    return {
        name: {kind: [re.compile(pattern, re.IGNORECASE) for pattern in patterns] for kind, patterns in table.items()}
        for name, table in tables.items()
    }


def find(table: str, line: str) -> Sign | None:
    """A subject that the cut went through is dropped: half of a secret would not be recognised and masked."""
    line = line if len(line) <= _LONGEST else line[:_LONGEST].rpartition(" ")[0]
    for kind, patterns in _tables()[table].items():
        for pattern in patterns:
            if found := pattern.search(line):
                return Sign(kind, (found.groupdict().get("subject") or "").strip("'\"\u2018\u2019"))
    return None


def is_a(kind: str, text: str) -> bool:
    return any(pattern.search(text, 0, _LONGEST) for pattern in _tables()["lines"][kind])
