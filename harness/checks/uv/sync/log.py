"""Reads what `uv sync --verbose` says. Its plan names every selected package before any is fetched."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from harness.model.units import shortened

_PACKAGE = r"(?P<name>[A-Za-z0-9][\w.-]*)(?:==(?P<version>[^\s`]+)| @ )"
_BUILDING = r"^(?:DEBUG Building: | +Building )"
_CACHED = re.compile(rf"DEBUG [\w ]*[Rr]equirement already cached: {_PACKAGE}")
_UNCACHED = re.compile(rf"DEBUG (?:Identified uncached distribution|Must revalidate requirement): {_PACKAGE}")
_BUILD = re.compile(_BUILDING + _PACKAGE)
_INSTALLED = re.compile(rf" \+ {_PACKAGE}")
_UNFETCHED = re.compile(rf"Failed to (?:download and build|download|build|fetch wheel:) `?{_PACKAGE}")
_OFFLINE = re.compile(
    r"[Nn]etwork connectivity is disabled|offline|wasn't found in the cache|Remote Git fetches|Git operation failed"
)
_UNDECODABLE = re.compile(r"(?i)cache deserialization failed|failed to deserialize cache")
_NOISE = ("DEBUG ", "TRACE ", "INFO ", "WARN ", " + ", "Using ", "Creating virtual environment")

Packages = dict[str, str]  # version by name; empty where uv gives none


@dataclass(frozen=True)
class SyncLog:
    cached: Packages
    uncached: Packages
    building: Packages
    installed: Packages
    uv: str | None
    python: str | None
    warnings: tuple[str, ...]
    message: str  # what uv would have printed without --verbose, less its progress
    undecodable: tuple[str, ...] = ()  # what uv said of each cache entry that it could not read

    @property
    def selected(self) -> Packages:
        return {**self.cached, **self.uncached}

    @property
    def error(self) -> str | None:
        first = re.search(r"^(?:error:|\s*×) (.*)", self.message, re.MULTILINE)  # noqa: RUF001
        return shortened(first[1]) if first else None

    @property
    def unfetched(self) -> str | None:
        """The package at which uv gave up for want of a network."""
        failure = _UNFETCHED.search(self.message) if _OFFLINE.search(self.message) else None
        return canonicalize_name(failure["name"]) if failure else None


def parse(text: str) -> SyncLog:
    cached: Packages = {}
    uncached: Packages = {}
    building: Packages = {}
    installed: Packages = {}
    lines = text.splitlines()
    for line in lines:
        # Once a build has begun, further plans are about its own requirements.
        plan = () if building else ((_CACHED, cached), (_UNCACHED, uncached))
        for pattern, packages in (*plan, (_BUILD, building), (_INSTALLED, installed)):
            if match := pattern.match(line):
                packages[canonicalize_name(match["name"])] = match["version"] or ""
    uv = re.search(r"^DEBUG uv (\d\S*)", text, re.MULTILINE)
    python = re.search(r"^Using \w+ (\d\S*)", text, re.MULTILINE)
    return SyncLog(
        cached,
        uncached,
        building,
        installed,
        uv[1] if uv else None,
        python[1] if python else None,
        tuple(line.removeprefix("warning: ")[:500] for line in lines if line.startswith("warning: "))[:20],
        "\n".join(line for line in lines if not line.startswith(_NOISE)),
        tuple(shortened(line.removeprefix("WARN ")) for line in lines if _UNDECODABLE.search(line[:2000]))[:200],
    )


def build_alarm(allowed: Iterable[str]) -> str:
    """A regex for the line with which uv starts to build any other package."""
    names = "|".join(re.escape(canonicalize_name(name)) for name in allowed)
    return _BUILDING + (f"(?!(?:{names})(?:==| @ ))" if names else "") + _PACKAGE
