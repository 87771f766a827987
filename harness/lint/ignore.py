"""The patterns of .dockerignore. Unlike git's, each starts at the top, and one may bring back part of a folder."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property

from harness.probe.files.globs import matches


@dataclass(frozen=True)
class Rule:
    line: int
    written: str
    glob: str
    keeps: bool

    @cached_property
    def _plain_part(self) -> str:
        return max(re.split(r"[*?/]", self.glob.partition("[")[0]), key=len)

    def covers(self, path: str) -> bool:
        if self._plain_part not in path:  # nearly always, and far quicker to tell
            return False
        return matches(path, f"/{self.glob}") or matches(path, f"/{self.glob}/**")

    def may_reach_into(self, folder: str) -> bool:
        for name, part in zip(folder.split("/"), self.glob.split("/"), strict=False):
            if part == "**" or not fnmatchcase(name, part):
                return part == "**"
        return True


@dataclass(frozen=True)
class Ignore:
    rules: tuple[Rule, ...] = ()

    @classmethod
    def of(cls, lines: Iterable[str]) -> "Ignore":
        rules = []
        for number, line in enumerate(lines, 1):
            written = line.strip()
            pattern = posixpath.normpath(written.removeprefix("!").strip()).lstrip("/")
            if not line.startswith("#") and pattern not in ("", "."):
                rules.append(Rule(number, written, _as_glob(pattern), written.startswith("!")))
        return cls(tuple(rules))

    def excluding(self, path: str) -> Rule | None:
        """The last rule that matches decides."""
        rule = next((rule for rule in reversed(self.rules) if rule.covers(path)), None)
        return None if rule is None or rule.keeps else rule

    def names_within(self, folder: str) -> bool:
        return any(rule.keeps and f"{rule.glob}/".startswith(f"{folder}/") for rule in self.rules)

    def may_keep_within(self, folder: str) -> bool:
        return any(rule.keeps and rule.may_reach_into(folder) for rule in self.rules)


def _as_glob(pattern: str) -> str:
    pattern = re.sub(r"(^|/)\*\*(?=[^/*])", r"\1**/*", pattern.replace("[^", "[!"))
    return re.sub(r"\\(.)", lambda found: f"[{found[1]}]" if found[1] in "*?[" else found[1], pattern)
