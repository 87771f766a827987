"""What each finding's code means. `harness explain`, `accept` and the manual's page all read codes.toml."""

import tomllib
from dataclasses import dataclass
from functools import cache
from importlib.resources import files

from harness.model.errors import did_you_mean


@dataclass(frozen=True)
class Code:
    name: str
    means: str
    subject: str
    fix: str
    ends_check: bool = False  # the check looked no further, so accepting it leaves the check skipped
    not_checked: bool = False  # it says that something was not looked at, which nobody can accept

    @property
    def if_accepted(self) -> str | None:
        if self.not_checked:
            return "It cannot be accepted."
        return "The check ends here, so accepting it leaves the run incomplete." if self.ends_check else None


def unknown(name: str) -> str:
    """The message for a code that there is not. Its area is the part that people get right."""
    area = [known for known in codes() if known.startswith(name.partition(".")[0] + ".")]
    return f"no finding has the code '{name[:100]}'; {did_you_mean(name[:100], area or codes())}"


@cache
def codes() -> dict[str, Code]:
    areas = tomllib.loads(files(__package__).joinpath("codes.toml").read_text("utf-8"))
    entries = {f"{area}.{name}": entry for area, own in areas.items() for name, entry in own.items()}
    return {name: Code(name, **entry) for name, entry in sorted(entries.items())}
