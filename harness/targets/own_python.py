"""The harness's own interpreter, cut down to some modules, for an image that has none."""

import io
import json
import platform
import subprocess
import sys
import tarfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from harness.binaries import elf

FOLDER = "/.harness-python"
_ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
_VERSION = f"python{sys.version_info[0]}.{sys.version_info[1]}"
_PRINT_FILES = """
import sys
for name in sys.argv[1:]:
    __import__(name)
files = {name: getattr(module, "__file__", None) for name, module in sys.modules.items()}
maps = open("/proc/self/maps").read()
print(__import__("json").dumps([files, maps]))
"""


@dataclass(frozen=True)
class Packed:
    archive: bytes  # a tar file, to unpack at /
    argv: tuple[str, ...]


def architecture() -> str:
    """This machine's, as images name it."""
    return _ARCHITECTURES.get(platform.machine(), platform.machine())


def files(*modules: str) -> Mapping[str, Path]:
    """By their places in FOLDER. With its own loader and C library, it owes nothing to the image's."""
    printed = subprocess.run([sys.executable, "-I", "-S", "-c", _PRINT_FILES, *modules], capture_output=True).stdout
    loaded, maps = json.loads(printed)
    program, library, found = Path(sys.executable).resolve(), f"{sys.platlibdir}/{_VERSION}", {}
    for name, path in ((name, Path(file)) for name, file in loaded.items() if file):
        if path.suffix == ".so":
            found[f"{library}/lib-dynload/{path.name}"] = path
        elif path.suffix == ".py" and path.exists():
            found[f"{library}/{'/'.join(path.parts[-1 - name.count('.') - (path.stem == '__init__') :])}"] = path
    mapped = {Path(line[line.index("/") :]) for line in maps.splitlines() if " r-xp " in line and "/" in line}
    shared = mapped - {program, *(path.resolve() for path in found.values())}
    found |= {f"lib/{_parsed(path).soname or path.name}": path for path in shared if path.exists()}
    loader = _parsed(program).interpreter
    return {**found, "python": program, **({"loader": Path(loader).resolve()} if loader else {})}


def command() -> tuple[str, ...]:
    has_loader = _parsed(Path(sys.executable)).interpreter
    return (*((f"{FOLDER}/loader", "--library-path", f"{FOLDER}/lib") if has_loader else ()), f"{FOLDER}/python")


@cache
def packed(wanted: str) -> Packed | None:
    """What the observer needs. None where it could not run in a container of that architecture."""
    if sys.platform != "linux" or architecture() != wanted:
        return None
    with tarfile.open(fileobj=(archive := io.BytesIO()), mode="w") as tar:
        for name, path in files("_socket", "encodings.utf_8").items():
            entry, data = tarfile.TarInfo(f"{FOLDER[1:]}/{name}"), path.read_bytes()
            entry.size, entry.mode = len(data), 0o755
            tar.addfile(entry, io.BytesIO(data))
    return Packed(archive.getvalue(), (*command(), "-S", "-B", "-X", "utf8"))


def variables() -> dict[str, str]:
    """An image's own Python is started with -I, which ignores these."""
    library = f"{FOLDER}/{sys.platlibdir}/{_VERSION}"
    path = f"{library}/lib-dynload:{library}"
    return {"PYTHONHOME": FOLDER, "PYTHONPATH": path, "PYTHONIOENCODING": "", "LD_PRELOAD": ""}


def _parsed(path: Path) -> elf.Elf:
    data = path.read_bytes()
    return elf.parse(lambda offset, size: data[offset : offset + size], len(data))
