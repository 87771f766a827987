"""Builds the kit from this checkout and the published wheels that constraints.txt pins."""

import argparse
import platform
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from packaging.utils import parse_wheel_filename
from uv import find_uv_bin

from kit.unpack import OLDEST_GLIBC

ROOT = Path(__file__).parents[1]
PYTHONS = ("3.11", "3.12", "3.13")
LIMIT = 60 << 20
_COPIED = (
    "LICENSE",
    "kit/__init__.py",
    "kit/machine.py",
    "kit/main.py",
    "kit/real_tests.py",
    "kit/summary.py",
    "kit/unpack.py",
    "tests/checks/gpu/real/*.py",
    "tests/support/cli.py",
)
_MARK = "kit-revision.txt"


class BuildError(Exception):
    pass


def build(folder: Path, machine: str) -> int:
    """Returns its size. An earlier kit goes first, so that a failed build leaves none to be taken for the new one."""
    if (folder / _MARK).exists():
        shutil.rmtree(folder)
    elif folder.exists():
        raise BuildError(f"{folder} exists and is not a kit; remove it, or name another folder")
    with tempfile.TemporaryDirectory() as scratch:
        kit = Path(scratch, "kit")
        shutil.copytree(ROOT / "kit/files", kit)
        for path in (path for pattern in _COPIED for path in ROOT.glob(pattern)):
            (kit / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(path, kit / path.relative_to(ROOT))
        (kit / _MARK).write_text(f"{_revision()}\n")
        _output("building the harness", sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", kit / "wheels")
        own = [wheel.name for wheel in (kit / "wheels").iterdir()]
        pure: dict[str, str] = {}  # by pin: these serve every Python, and are fetched once
        for python in PYTHONS:
            pins = _resolve(python, machine)
            wheels = [pure[pin] for pin in pins if pin in pure]
            for wheel in _download([pin for pin in pins if pin not in pure], python, machine, Path(scratch, python)):
                wheels.append(wheel.replace(kit / "wheels" / wheel.name).name)
                if wheel.name.endswith("-none-any.whl"):
                    pure["{}=={}".format(*parse_wheel_filename(wheel.name))] = wheel.name
            # Named for the interpreter's SOABI, by which the launcher looks it up.
            listing = kit / f"wheels/cpython-{python.replace('.', '')}-{machine}-linux-gnu.txt"
            listing.write_text("\n".join([*own, *sorted(wheels), ""]))
        size = sum(path.stat().st_size for path in kit.rglob("*") if path.is_file())
        if size >= LIMIT:
            raise BuildError(f"it would take {size / 2**20:.1f} MiB, and must stay under {LIMIT >> 20} MiB")
        shutil.move(kit, folder)
    return size


def _resolve(python: str, machine: str) -> list[str]:
    """With uv, since pip would judge markers by the Python that runs it."""
    pins = _output(
        f"resolving for Python {python}",
        *(find_uv_bin(), "pip", "compile", "--quiet", "--no-header", "--no-annotate", "--python", sys.executable),
        *("--python-version", python, "--python-platform", f"{machine}-manylinux_2_{OLDEST_GLIBC[1]}"),
        *("--constraint", "constraints.txt", "pyproject.toml"),
    ).split()
    if loose := sorted(set(pins) - set((ROOT / "constraints.txt").read_text().split())):
        raise BuildError(f"constraints.txt does not pin {', '.join(loose)}; run `make pins`")
    return pins


def _download(pins: list[str], python: str, machine: str, folder: Path) -> list[Path]:
    """With pip, since uv keeps no wheel as it was published."""
    tags = [*(f"manylinux_2_{minor}" for minor in range(OLDEST_GLIBC[1], 4, -1)), "manylinux2014"]
    _output(
        f"fetching the wheels for Python {python}",
        *(sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--only-binary", ":all:", "--dest", folder),
        *("--python-version", python, "--implementation", "cp", *(f"--platform={tag}_{machine}" for tag in tags)),
        *pins,
    )
    return sorted(folder.iterdir())


def _revision() -> str:
    try:
        return _output("git", "git", "describe", "--always", "--dirty").strip()
    except (BuildError, OSError):
        return "unknown"


def _output(doing: str, *argv: str | Path) -> str:
    done = subprocess.run(argv, cwd=ROOT, capture_output=True, text=True)
    if done.returncode:
        raise BuildError(f"{doing} failed:\n{done.stderr.strip()[-2000:]}")
    return done.stdout


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m kit.build", description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("gpu-kit"))
    here = "aarch64" if platform.machine() in ("aarch64", "arm64") else "x86_64"
    parser.add_argument("--machine", choices=("x86_64", "aarch64"), default=here, help="the GPU machine's processor")
    args = parser.parse_args()
    try:
        size = build(args.folder, args.machine)
    except (BuildError, OSError) as error:
        sys.exit(f"no kit was built: {error}")
    print(f"{args.folder}: {size / 2**20:.1f} MiB, for Python {', '.join(PYTHONS)} on {args.machine} Linux")


if __name__ == "__main__":
    main()
