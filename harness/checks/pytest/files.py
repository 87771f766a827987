"""The files on the host that make up a suite, and the folder that pytest runs it from."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

MOST_FILES = 10_000
_HEAD = 1 << 20
# In pytest's own order; a shared file counts only if it has pytest's section.
_CONFIGS = {
    "pytest.toml": b"",
    ".pytest.toml": b"",
    "pytest.ini": b"",
    ".pytest.ini": b"",
    "pyproject.toml": b"[tool.pytest",
    "tox.ini": b"[pytest]",
    "setup.cfg": b"[tool:pytest]",
}


@dataclass(frozen=True)
class Suite:
    path: Path
    root: Path
    config: Path | None
    files: tuple[Path, ...]


def find(path: Path, scenario_folder: Path) -> Suite:
    """Raises ValueError for a path that cannot be a suite."""
    if not os.path.exists(path):
        raise ValueError(f"there is no {path}")
    folder = path if path.is_dir() else path.parent
    upwards = [folder, *folder.parents]
    config = next((file for above in upwards for file in _configs_in(above)), None)
    root = config.parent if config else scenario_folder if scenario_folder in upwards else folder
    own: list[Path] = []
    for file in _walk(path) if path.is_dir() else _with_its_modules(path):
        if len(own) == MOST_FILES:
            raise ValueError(f"{path} holds over {MOST_FILES} files; name the folder of the tests alone")
        own.append(file)
    conftests = [above / "conftest.py" for above in upwards[: upwards.index(root) + 1]]
    files = [*own, *filter(os.path.isfile, conftests), *filter(None, [config])]
    return Suite(path, root, config, tuple(dict.fromkeys(files)))


def _configs_in(folder: Path) -> Iterator[Path]:
    for name, section in _CONFIGS.items():
        if os.path.isfile(folder / name) and os.access(folder / name, os.R_OK):
            with (folder / name).open("rb") as file:
                if section in file.read(_HEAD):
                    yield folder / name


def _with_its_modules(test: Path) -> list[Path]:
    beside = (file for file in sorted(test.parent.glob("*.py")) if file.is_file())
    return [test, *(file for file in beside if not (file.name.startswith("test_") or file.stem.endswith("_test")))]


def _walk(top: Path) -> Iterator[Path]:
    """Leaves out what running things leaves behind: caches, venvs and our own reports."""
    seen = set()
    for folder, folders, names in os.walk(top, followlinks=True):
        is_left_behind = folder != str(top) and ("pyvenv.cfg" in names or {"report.json", "junit.xml"} <= set(names))
        if is_left_behind or (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if name[0] != "." and name not in ("__pycache__", "node_modules"))
        yield from filter(os.path.isfile, (Path(folder, name) for name in sorted(names) if name[0] != "."))
