"""The packages of an image, with their sizes: Python's, conda's and dpkg's, and those in a uv cache."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from harness.checks.python.installed import DEBIANS_OWN
from harness.model.errors import HarnessError
from harness.model.report import Package
from harness.targets.answers import Surveyed
from harness.targets.protocol import Session
from harness.targets.queries import Query, Read

_DPKG = "/var/lib/dpkg"
_LARGEST_STATUS, _MOST = 16 << 20, 20_000
_FIELD = re.compile(r"^(Package|Status|Version|Installed-Size): *(\S.{0,200})", re.MULTILINE)


@dataclass(frozen=True)
class Sizes(Query[tuple[Package, ...]]):
    operation, returns, as_root = "python.sizes.packages", tuple[Package, ...], True
    only_looks = True
    sites: tuple[str, ...]
    prefixes: tuple[str, ...]
    caches: tuple[str, ...]


def packages(session: Session, survey: Surveyed | None) -> tuple[Package, ...]:
    """The largest first."""
    found: list[Package] = []
    if survey:
        sites = tuple(site.path for site in survey.sites if site.path != DEBIANS_OWN)
        found += session.ask(Sizes(sites, survey.conda, tuple(cache.path for cache in survey.caches)))
    status = (session.ask(Read(f"{_DPKG}/status", _LARGEST_STATUS)) if session.is_container else None) or b""
    found += of_dpkg(status.decode(errors="replace"))
    if len(found) > _MOST or len(status) >= _LARGEST_STATUS:
        raise HarnessError(f"there are more than {_MOST:,}, or their list is too long")
    return tuple(sorted(found, key=lambda package: (-(package.size or 0), package.name)))


def of_dpkg(status: str) -> Iterator[Package]:
    for paragraph in status.split("\n\n"):
        fields = {name: value.strip() for name, value in _FIELD.findall(paragraph)}
        if "Package" in fields and fields.get("Status", "").endswith(" installed"):
            kibibytes = re.fullmatch(r"[0-9]{1,12}", fields.get("Installed-Size", ""))
            size = int(kibibytes[0]) << 10 if kibibytes else None
            yield Package(
                name=fields["Package"], version=fields.get("Version", ""), manager="dpkg", place=_DPKG, size=size
            )
