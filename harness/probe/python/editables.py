"""Where the code of an editable install is: its .pth file names a folder, or its finder maps modules to paths."""

from __future__ import annotations

import os
import re

from ..filesystem import names_or_empty, text_or_empty

_MAPPED = re.compile(r"""['"]([A-Za-z_][\w.]*)['"]\s*[:,]\s*['"](/[^'"\n]+)['"]""")
_DEEPEST_NAMESPACE = 3
_MOST_FOLDERS = 2000


class Source:
    def __init__(self) -> None:
        self.hooks: set[str] = set()  # the installed files that only lead to the code
        self.files: list[str] = []  # of its outermost modules, as they would be named in a site
        self.lost: list[str] = []


def source_of(name: str, site: str, metadata: str, paths: list[str]) -> Source:
    source = Source()
    if not re.search(r'"editable"\s*:\s*true', text_or_empty(os.path.join(metadata, "direct_url.json"))):
        return source
    tops = text_or_empty(os.path.join(metadata, "top_level.txt")).split()
    source.hooks = {
        path for path in paths if "/" not in path and path.endswith((".pth", ".py")) and path[:-3] not in tops
    }
    for hook in sorted(source.hooks):
        text = text_or_empty(os.path.join(site, hook), 1 << 20)
        if hook.endswith(".py"):
            _follow_mapping(source, dict(_MAPPED.findall(text)))
            continue
        for line in text.splitlines():
            if line.strip() and not line.startswith(("#", "import ", "import\t")):
                folder = os.path.normpath(os.path.join(site, line.rstrip()))
                _follow_folder(source, folder, tops, name.replace("-", "_"))
    source.files = source.files or ([] if source.lost else [f"{top}.py" for top in tops])
    return source


def _follow_mapping(source: Source, mapping: dict[str, str]) -> None:
    for module, path in mapping.items():
        if module.rpartition(".")[0] not in mapping:
            if os.path.exists(path) or os.path.exists(f"{path}.py"):
                inside = _packages_in(path) if os.path.isdir(path) else []
                place = module.replace(".", "/")
                source.files += [f"{place}/{file}" for file in inside] or [f"{place}.py"]
            else:
                source.lost.append(path)


def _follow_folder(source: Source, folder: str, tops: list[str], namesake: str) -> None:
    """A project's root holds more than its modules, so its own word, or else its name, picks among them."""
    every = [path for path in _packages_in(folder) if path != "__init__.py"]
    every += [name for name in names_or_empty(folder) if name.endswith(".py") and name != "setup.py"]

    def under(names: list[str]) -> list[str]:
        return [path for path in every if re.split("[/.]", path)[0] in names]

    is_namespace = any(os.path.isdir(os.path.join(folder, name)) for name in (*tops, namesake))
    source.files += under(tops) or under([namesake]) or [path for path in every if "/" in path]
    if not every and not is_namespace:
        source.lost.append(folder)


def _packages_in(top: str) -> list[str]:
    """The __init__.py of each outermost package."""
    found, pending = [], [""]
    for folder in pending:
        names = names_or_empty(os.path.join(top, folder))
        if "__init__.py" in names:
            found.append(f"{folder}__init__.py")
        elif folder.count("/") < _DEEPEST_NAMESPACE and "pyvenv.cfg" not in names and len(pending) < _MOST_FOLDERS:
            pending += [f"{folder}{name}/" for name in names if name.isidentifier()]
    return found
