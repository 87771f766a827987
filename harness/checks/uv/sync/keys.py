"""The keys of `uv-sync`."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from harness.checks.base import Check
from harness.checks.keys import KeysOnly
from harness.checks.uv import project
from harness.model.spec import HostPath, ImagePath, Many, Size, Text, Variables
from harness.targets.protocol import Purpose

Link = Literal["hardlink", "symlink", "clone", "copy", "copy-up"]
LinkMode = Literal["clone", "hardlink", "symlink", "copy"]
Verify = Literal["sizes", "hashes", "none"]


class UvSyncKeys(KeysOnly, Check):
    purpose: ClassVar[Purpose] = Purpose.SYNC
    default_timeout: ClassVar[float] = 1800

    kind: str = "uv-sync"
    project: ImagePath | None = None
    project_from: HostPath | None = None
    package: Text | None = None
    extras: Many[Text] = ()
    groups: Many[Text] = ()
    dev: bool = False
    default_groups: bool = True
    leave_out: Many[Text] = ()
    python: Text | None = None
    uv: Text | None = None
    env: Variables[str | None] = {}
    cache_dir: ImagePath | None = None
    venv: ImagePath | None = None
    compile_bytecode: bool | None = None
    allow_build: Many[Text] = ()
    link_mode: LinkMode | None = None
    expect_link: Many[Link] = ()
    max_written: Size | None = None
    warn_wasted: Size | None = None
    verify: Verify = "sizes"
    verify_exclude: Many[Text] = ()
    compare_link_modes: bool = False
    repeat: Annotated[int, Field(ge=1, le=100)] = 1

    @model_validator(mode="after")
    def _has_one_project(self) -> Self:
        if (self.project is None) == (self.project_from is None):
            raise ValueError("give either `project` (a folder in the image) or `project_from` (one on the host)")
        return self

    def host_files(self) -> Mapping[str, Iterable[Path]]:
        return {"project_from": [self.project_from / name for name in project.FILES]} if self.project_from else {}

    def variables(self) -> Mapping[str, str | None]:
        return self.env
