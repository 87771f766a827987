"""The `apptainer` command of this machine, and the little of the caller's environment that it is given."""

import os
import shutil
import subprocess
from dataclasses import dataclass
from typing import Self

from harness.model.errors import HarnessError
from harness.model.units import last_lines

# Even under --cleanenv it hands on proxies, LANG and TERM, and takes mounts and variables from APPTAINER_*.
_NEEDED = ("PATH", "LD_LIBRARY_PATH", "HOME", "TMPDIR", "APPTAINER_TMPDIR", "APPTAINER_CONFIGDIR")
_ANSWER_SECONDS = 60


def environment(*more: str) -> dict[str, str]:
    return {name: os.environ[name] for name in (*_NEEDED, *more) if name in os.environ}


@dataclass(frozen=True)
class Apptainer:
    path: str
    version: str

    @classmethod
    def find(cls) -> Self:
        fix = "load the site's module (module load apptainer), or install Apptainer"
        if not (path := shutil.which("apptainer")):
            raise HarnessError("there is no apptainer on PATH", fix)
        try:
            ran = subprocess.run(
                [path, "--version"], env=environment(), capture_output=True, errors="replace", timeout=_ANSWER_SECONDS
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise HarnessError(f"{path} does not start", fix, str(error)) from None
        if ran.returncode:
            raise HarnessError(f"{path} does not start", fix, last_lines(ran.stderr))
        return cls(os.path.abspath(path), ran.stdout.strip().rpartition(" ")[2])

    def build_command(self, image: str, source: str, as_sif: bool) -> list[str]:
        """What it cannot read as an image it reads as a definition file, whose scripts it would run on the host."""
        kind = [] if as_sif else ["--sandbox"]
        return [self.path, "build", "--disable-cache", "--section", "none", *kind, image, source]
