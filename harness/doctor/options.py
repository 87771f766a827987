"""What doctor was asked. Only a command line that makes no sense is refused here; a bad folder is a finding."""

import re
from dataclasses import dataclass
from typing import Literal, Self

from harness.model.errors import InputError
from harness.model.units import parse_size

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

    def __post_init__(self) -> None:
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
    def checks_engine(self) -> bool:
        return self.engine or self.gpu == "require" or self.accelerator is not None or not self.checks_folders
