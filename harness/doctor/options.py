"""What doctor was asked. Only a command line that makes no sense is refused here; a bad folder is a finding."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

from harness.model.errors import InputError
from harness.model.units import parse_size
from harness.targets.slurm import options as srun

_PERCENT = re.compile(r"(\d{1,3}(?:\.\d{1,6})?) ?%", re.ASCII)
_DEFAULT_PERCENT, _DEFAULT_MOST = 5, 10 * 1000**3


@dataclass(frozen=True)
class Threshold:
    size: int | None = None
    percent: float | None = None

    @classmethod
    def parse(cls, text: str) -> Self:
        if (share := _PERCENT.fullmatch(text.strip())) and float(share[1]) <= 100:
            return cls(percent=float(share[1]))
        try:
            return cls(size=parse_size(text))
        except ValueError as error:
            raise InputError(f"--min-free: {error}, or a share of the disk up to 100%") from None

    @property
    def was_given(self) -> bool:
        return self.size is not None or self.percent is not None

    def of(self, total: int) -> int:
        if self.size is not None:
            return self.size
        if self.percent is not None:
            return round(total * self.percent / 100)
        return min(total * _DEFAULT_PERCENT // 100, _DEFAULT_MOST)


@dataclass(frozen=True)
class Options:
    cache_dir: str | None = None
    work_dir: str | None = None
    venv: str | None = None
    min_free: Threshold = Threshold()
    prune: bool = False
    dry_run: bool = False
    uv: str | None = None
    engine: bool = False
    gpu: Literal["require", "auto", "off"] = "auto"
    accelerator: Literal["cuda", "rocm"] | None = None
    strict: bool = False
    target: str | None = None
    srun_args: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.target is not None and not re.fullmatch(r"docker|apptainer|slurm(:.+)?", self.target):
            raise InputError(f"--target {self.target}: doctor checks docker, apptainer or slurm[:PARTITION]")
        if self.srun_args and self.kind != "slurm":
            raise InputError("--srun-arg is for Slurm", "add --target slurm")
        srun.require_usable(srun.as_words(self.srun_args))
        if self.engine and self.kind != "docker":
            raise InputError(f"--engine is for Docker, and the target is {self.target}", "drop one of them")
        if self.accelerator and self.kind == "slurm":
            raise InputError("Slurm does not tell a GPU's maker", "drop --accelerator, or give it to doctor on a node")
        if self.prune and self.cache_dir is None:
            raise InputError("--prune needs --cache-dir", "name the cache: doctor never guesses what it may delete")
        if self.dry_run and not self.prune:
            raise InputError("--dry-run needs --prune", "drop it: without --prune, doctor changes nothing")
        if self.work_dir is not None and self.cache_dir is None:
            raise InputError("--work-dir needs --cache-dir", 'add --cache-dir "$(uv cache dir)"')
        if self.cache_dir is not None and self.work_dir is None and self.venv is None and not self.prune:
            fix = "add --work-dir with the folder where jobs make their environments"
            raise InputError("--cache-dir needs --work-dir, --venv or --prune", fix)
        if self.accelerator and self.gpu == "off":
            raise InputError("--accelerator has no meaning with --gpu off")

    @property
    def checks_folders(self) -> bool:
        return self.cache_dir is not None or self.venv is not None

    @property
    def kind(self) -> str:
        return (self.target or "docker").partition(":")[0]

    @property
    def checks_target(self) -> bool:
        is_asked_for = self.engine or self.target or self.gpu == "require" or self.accelerator
        return bool(is_asked_for) or not self.checks_folders
