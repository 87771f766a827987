"""The typed form of tables.toml."""

import tomllib
from functools import cache
from importlib.resources import files
from typing import Literal

from harness.checks.gpu.stack.violation import Level
from harness.model.spec import Spec

BuiltFor = Literal["cuda", "rocm", "cpu"]


class PackageRow(Spec):
    name: str
    framework: str | None = None
    build: BuiltFor | None = None
    versioned: Literal["toolkit", "major"] | None = None
    says_nothing_alone: bool = False  # the default wheel, which CPU images install too


class VariableRow(Spec):
    name: str
    value: str
    accelerator: str
    level: Level
    effect: str
    fix: str


class CompilerRow(Spec):
    name: str
    tools: tuple[str, ...]
    unless: str | None = None


class Tool(Spec):
    title: str
    variable: str = ""
    programs: tuple[str, ...]
    language: str | None = None
    fix: str


class Tables(Spec):
    driver_libraries: tuple[str, ...]
    capabilities: tuple[str, ...]
    packages: tuple[PackageRow, ...]
    conda: tuple[PackageRow, ...]
    often_on_the_cpu: tuple[str, ...]
    variables: tuple[VariableRow, ...]
    compilers: tuple[CompilerRow, ...]
    tools: dict[str, Tool]
    floors: dict[int, str]
    paired: dict[str, str]


@cache
def tables() -> Tables:
    return Tables.model_validate(tomllib.loads(files(__package__).joinpath("tables.toml").read_text()))
