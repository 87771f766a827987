"""The harness's own interpreter, cut down to what the observer needs, for an image that has none."""

import encodings
import io
import platform
import subprocess
import sys
import tarfile
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.binaries import elf

_FOLDER = "/.harness-python"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_PRINT_MAPS = "import _socket; print(open('/proc/self/maps').read())"


@dataclass(frozen=True)
class Packed:
    archive: bytes  # a tar file, to unpack at /
    argv: tuple[str, ...]


@cache
def packed(architecture: str) -> Packed | None:
    """None where it could not run in a container of that architecture."""
    if sys.platform != "linux" or _ARCHITECTURES.get(platform.machine(), platform.machine()) != architecture:
        return None
    maps = subprocess.run([sys.executable, "-I", "-S", "-c", _PRINT_MAPS], capture_output=True, text=True).stdout
    mapped = {Path(line[line.index("/") :]) for line in maps.splitlines() if " r-xp " in line and "/" in line}
    program = Path(sys.executable).resolve()
    loader = _parsed(program).interpreter
    # With its own loader and C library, it owes nothing to the image's.
    contents = {f"lib/{_parsed(path).soname or path.name}": path for path in mapped - {program} if path.exists()}
    contents |= {"python": program, **({"loader": Path(loader).resolve()} if loader else {})}
    library = f"lib/python{sys.version_info[0]}.{sys.version_info[1]}"
    for name in ("__init__.py", "aliases.py", "utf_8.py"):
        contents[f"{library}/encodings/{name}"] = Path(encodings.__file__).with_name(name)
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for name, path in contents.items():
            entry, data = tarfile.TarInfo(f"{_FOLDER[1:]}/{name}"), path.read_bytes()
            entry.size, entry.mode = len(data), 0o755
            tar.addfile(entry, io.BytesIO(data))
    through_loader = (f"{_FOLDER}/loader", "--library-path", f"{_FOLDER}/lib") if loader else ()
    return Packed(archive.getvalue(), (*through_loader, f"{_FOLDER}/python", "-S", "-B", "-X", "utf8"))


def variables() -> dict[str, str]:
    """An image's own Python is started with -I, which ignores these."""
    library = f"{_FOLDER}/lib/python{sys.version_info[0]}.{sys.version_info[1]}"
    return {"PYTHONHOME": _FOLDER, "PYTHONPATH": f"{_FOLDER}/lib:{library}", "PYTHONIOENCODING": "", "LD_PRELOAD": ""}


def _parsed(path: Path) -> elf.Elf:
    data = path.read_bytes()
    return elf.parse(lambda offset, size: data[offset : offset + size], len(data))
