"""What is known of shared libraries by their names. A path is relative to site-packages."""

import posixpath
import re
import tomllib
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from importlib.resources import files
from typing import Any


@cache
def _table() -> dict[str, Any]:
    return tomllib.loads(files(__package__).joinpath("libraries.toml").read_text())


def fits(name: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(name, pattern) for pattern in patterns)


def is_host_driver(soname: str) -> bool:
    return fits(soname, _table()["driver"])


def is_compute_driver(soname: str) -> bool:
    return fits(soname, _table()["compute_driver"])


def gpu_runtime_of(soname: str) -> str | None:
    """The accelerator, if it is one of the libraries that frameworks compute with."""
    return next((name for name, patterns in _table()["gpu_runtime"].items() if fits(soname, patterns)), None)


def is_imported_first(soname: str) -> bool:
    return fits(soname, _table()["imported_first"])


def preloads_on_request(package: str) -> bool:
    return fits(package, _table()["preloads_on_request"])


def is_essential(path: str) -> bool:
    return fits(path, _table()["essential"])


def is_optional(path: str) -> bool:
    return fits(path, _table()["optional"])


def is_specialised(path: str) -> bool:
    return fits(posixpath.basename(path), _table()["specialised"])


def packs_its_kernels(path: str) -> bool:
    return fits(posixpath.basename(path), _table()["packs_its_kernels"])


def may_lack(path: str, soname: str) -> bool:
    return any(fnmatchcase(path, files) and fits(soname, names) for files, names in _table()["may_lack"].items())


def family_of(path: str) -> str:
    """The same for all builds of one library."""
    return re.sub(_table()["variant"], "*", path)


def provider_of(soname: str) -> str | None:
    return next((fix for pattern, fix in _table()["providers"].items() if fnmatchcase(soname, pattern)), None)
