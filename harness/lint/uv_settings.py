"""Where uv looks for its cache, its Python and its default groups."""

import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from harness.lint.files import Files, absolute
from harness.lint.selection import EVERY
from harness.lock.document import Node as Table
from harness.lock.document import load
from harness.lock.errors import Unreadable
from harness.shell.expansion import UNKNOWN


@dataclass(frozen=True)
class UvSettings:
    files: Files
    project: str
    env: Mapping[str, str]

    def switch(self, name: str) -> bool:
        return self.env.get(name, "").lower() in ("1", "true", "yes", "on", "y", "t")

    @property
    def named_cache(self) -> str | None:
        return self.env.get("UV_CACHE_DIR") or next(
            (value for table in self._tables() if isinstance(value := table.get("cache-dir"), str)), None
        )

    @property
    def cache(self) -> str:
        usual = self.env.get("XDG_CACHE_HOME") or f"{self.env.get('HOME', UNKNOWN)}/.cache"
        return self.named_cache or f"{usual}/uv"

    @property
    def python(self) -> str | None:
        if self.env.get("UV_PYTHON"):
            return self.env["UV_PYTHON"]
        lines = (self._read(f"{self.project}/.python-version") or b"").decode(errors="replace").split("\n")
        return next((line.strip()[:100] for line in lines if line.strip() and not line.startswith("#")), None)

    @property
    def default_groups(self) -> frozenset[str]:
        groups = self._table(f"{self.project}/pyproject.toml", "tool", "uv").get("default-groups", ["dev"])
        return frozenset(canonicalize_name(str(name)) for name in groups) if isinstance(groups, list) else _ALL

    @property
    def name(self) -> str:
        return canonicalize_name(str(self._table(f"{self.project}/pyproject.toml", "project").get("name", UNKNOWN)))

    @property
    def may_be_a_workspace(self) -> bool:
        path = f"{self.project}/pyproject.toml"
        return self._read(path) is None or "workspace" in self._table(path, "tool", "uv")

    def _tables(self) -> Iterator[Mapping[str, object]]:
        if named := self.env.get("UV_CONFIG_FILE"):
            yield self._table(absolute(self.project, named))
        elif not self.switch("UV_NO_CONFIG"):
            yield self._table(f"{self.project}/uv.toml")
            yield self._table(f"{self.project}/pyproject.toml", "tool", "uv")
            own = self.env.get("XDG_CONFIG_HOME") or f"{self.env.get('HOME')}/.config"
            yield self._table(f"{own}/uv/uv.toml")
            yield self._table("/etc/uv/uv.toml")

    def _read(self, path: str) -> bytes | None:
        node = self.files.get(path)
        return node.content.read() if node else None

    def _table(self, path: str, *keys: str) -> Mapping[str, object]:
        try:
            table: Table = load(posixpath.basename(path), self._read(path) or b"")
            for key in keys:
                table = table[key]
        except Unreadable:  # uv would stop the build; the lock's own check says why
            return {}
        return table.value if isinstance(table.value, dict) else {}


_ALL = frozenset({EVERY})
