"""Reads uv.lock: its packages, their graph, and what it was resolved from."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from packaging.utils import canonicalize_name

from harness.lock.display import brief, without_credentials
from harness.lock.document import Node, load
from harness.lock.errors import Unreadable
from harness.lock.markers import ALWAYS, Marker, parse_marker
from harness.lock.origins import Origin, git_origin, index_origin, is_local, path_origin, url_origin
from harness.lock.requirements import (
    ConflictItem,
    Requirement,
    Rule,
    StatedMetadata,
    parse_specifier,
    parse_version,
    read_conflicts,
    read_exclusions,
    read_markers,
    read_rules,
    read_stated_metadata,
)

FILE = "uv.lock"
SUPPORTED_VERSION = 1

SourceKind = Literal["registry", "git", "url", "virtual", "path", "editable", "directory", "workspace"]

_WRITTEN_KINDS: tuple[SourceKind, ...] = ("registry", "git", "url", "virtual", "path", "editable", "directory")
_FOLDER_KINDS = ("virtual", "editable", "directory")
_REMOTE_KINDS = ("registry", "git", "url")


@dataclass(frozen=True)
class Source:
    kind: SourceKind
    location: str


@dataclass(frozen=True)
class Dependency:
    """An edge of the graph. It has a version and a source only where the name alone is ambiguous."""

    name: str
    extras: tuple[str, ...]
    version: str | None
    location: str | None
    marker: Marker = ALWAYS


@dataclass(frozen=True, eq=False)
class Package:
    name: str
    version: str | None
    source: Source
    dependencies: tuple[Dependency, ...]
    optional: Mapping[str, tuple[Dependency, ...]]
    groups: Mapping[str, tuple[Dependency, ...]]
    is_virtual: bool = False  # only its dependencies are installed


@dataclass(frozen=True)
class Inputs:
    """What uv recorded of the root's pyproject.toml when it resolved."""

    requirements: tuple[Requirement, ...] | None  # None when the lock leaves the metadata out
    extras: tuple[str, ...]
    groups: Mapping[str, tuple[Requirement, ...]]
    ungrouped: tuple[Requirement, ...]  # early uv pools the groups of a root that is no project
    overrides: tuple[Rule, ...]
    constraints: tuple[Rule, ...]
    build_constraints: tuple[Rule, ...]
    exclusions: tuple[Rule, ...]
    stated_metadata: tuple[StatedMetadata, ...]
    conflicts: tuple[frozenset[ConflictItem], ...]
    environments: tuple[Marker, ...]
    required_environments: tuple[Marker, ...]
    options: Mapping[str, str]


@dataclass(frozen=True)
class Lock:
    revision: int
    requires_python: str | None
    packages: tuple[Package, ...]
    root: Package | None
    inputs: Inputs
    _metadata: Mapping[Package, Node] = field(default_factory=dict, compare=False, repr=False)

    @property
    def extras(self) -> tuple[str, ...]:
        return tuple(sorted({*self.inputs.extras, *(self.root.optional if self.root else ())}))

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(sorted({*self.inputs.groups, *(self.root.groups if self.root else ())}))

    @property
    def conflicts(self) -> tuple[frozenset[str], ...]:
        """Sets of the root's extras that exclude one another."""
        root = self.root.name if self.root else None
        sets = (
            frozenset(item.extra for item in items if item.extra and item.package == root)
            for items in self.inputs.conflicts
        )
        return tuple(dict.fromkeys(extras for extras in sets if len(extras) > 1))

    def direct(self, extra: str | None) -> frozenset[str]:
        """The names that the root depends on directly, in its base or in one extra."""
        if self.root is None:
            return frozenset()
        edges = _edges(self.root, None if extra is None else canonicalize_name(extra))
        return frozenset(edge.name for edge in edges) - {self.root.name}

    def extras_needing(self, name: str) -> tuple[str, ...]:
        """The root's extras that reach a package, whatever the markers. Empty if the base reaches it."""
        if self.root is None:
            return ()
        seen = self._leading_to(name)
        if (self.root, None) in seen:
            return ()
        return tuple(extra for extra in self.extras if (self.root, extra) in seen)

    @property
    def members(self) -> tuple[Package, ...]:
        """Of a workspace, those beside its root."""
        return tuple(p for p in self.packages if p is not self.root and p.source.kind == "workspace")

    def rooted_at(self, member: Package) -> "Lock":
        """As `--package` sees the lock."""
        return replace(self, root=member, inputs=replace(self.inputs, extras=(), groups={}))

    def of_folder(self, package: Package) -> "Lock":
        """With what uv recorded of the pyproject.toml of a member or a path source. Raises Unreadable."""
        return replace(self, root=package, inputs=_inputs(Node(FILE, "", None), package, self._metadata[package]))

    def is_needed_by(self, package: Package, name: str) -> bool:
        """With no extra, whatever the markers."""
        return (package, None) in self._leading_to(name)

    def outside(self) -> tuple[Package, ...]:
        """The packages that need a file other than uv.lock and pyproject.toml."""
        return tuple(p for p in self.packages if p is not self.root and p.source.kind not in _REMOTE_KINDS)

    def local_indexes(self) -> tuple[str, ...]:
        """The registries that are folders rather than URLs."""
        indexes = {p.source.location for p in self.packages if p.source.kind == "registry"}
        return tuple(sorted(filter(is_local, indexes)))

    def sources_by_kind(self) -> dict[str, int]:
        """How many packages, the root included, come from each kind of source."""
        return dict(sorted(Counter(package.source.kind for package in self.packages).items()))

    def _leading_to(self, name: str) -> set[object]:
        """One walk backwards serves every extra, however many the lock has."""
        seen: set[object] = {canonicalize_name(name)}
        pending = list(seen)
        while pending:
            fresh = self._dependents.get(pending.pop(), set()) - seen
            seen |= fresh
            pending += fresh
        return seen

    @cached_property
    def _dependents(self) -> Mapping[object, set[object]]:
        """The graph reversed: name → (package, extra) → what edges call it → who has such an edge."""
        graph: defaultdict[object, set[object]] = defaultdict(set)
        for package in self.packages:
            graph[package.name].add((package, None))
            for extra in (None, *package.optional):
                part = (package, extra)
                for version in (None, package.version):
                    for location in (None, package.source.location):
                        graph[part].add((package.name, version, location, extra))
                for edge in _edges(package, extra):
                    for wanted in (None, *edge.extras):
                        graph[edge.name, edge.version, edge.location, wanted].add(part)
        return graph


def parse_lock(data: bytes) -> Lock:
    """Raises Unreadable, and nothing else."""
    top = load(FILE, data)
    if top["version"].integer() != SUPPORTED_VERSION:
        raise top["version"].error(f"only version {SUPPORTED_VERSION} of the lock format is known")
    if top["distribution"].present:
        cause = "is in the old [[distribution]] form, which uv wrote before 0.3; delete it and run uv lock"
        raise Unreadable(FILE, "", cause)
    members = frozenset(top["manifest"]["members"].names())
    markers: dict[str, Marker] = {}
    metadata: dict[Package, Node] = {}
    root, root_table = None, Node(FILE, "package", None)
    for table in top["package"].items():
        package = _package(table, members, markers)
        metadata[package] = table["metadata"]
        if _is_root(package.source):
            if root is not None:
                raise table["source"].error(f"{root.name} is already the project at '.'")
            root, root_table = package, table
    top["requires-python"].optional(parse_specifier)
    return Lock(
        revision=top["revision"].integer() if top["revision"].present else 0,
        requires_python=top["requires-python"].optional(str),
        packages=tuple(metadata),
        root=root,
        inputs=_inputs(top, root, root_table["metadata"]),
        _metadata=metadata,
    )


def _edges(package: Package, extra: str | None) -> Iterable[Dependency]:
    return package.dependencies if extra is None else package.optional.get(extra, ())


def _is_root(source: Source) -> bool:
    return source.kind in _FOLDER_KINDS and source.location in (".", "./", "")


def _source(table: Node) -> Source:
    for kind in _WRITTEN_KINDS:
        if table[kind].present:
            location = table[kind].text()
            if not location.isprintable():
                raise table[kind].error(f"{brief(location)} holds a control character")
            return Source(kind, without_credentials(location))
    raise table.error(f"expected one of {', '.join(_WRITTEN_KINDS)}")


def _package(table: Node, members: frozenset[str], markers: dict[str, Marker]) -> Package:
    def edges(array: Node) -> tuple[Dependency, ...]:
        return tuple(_dependency(item, markers) for item in array.items())

    def sections(key: str) -> dict[str, tuple[Dependency, ...]]:
        return {name: edges(array) for name, array in table[key].named_entries().items()}

    name, source = table["name"].name(), _source(table["source"])
    if name in members and source.kind in _FOLDER_KINDS and not _is_root(source):
        source = Source("workspace", source.location)
    return Package(
        name=name,
        version=table["version"].optional(parse_version),
        source=source,
        dependencies=edges(table["dependencies"]),
        optional=sections("optional-dependencies"),
        groups=sections("dev-dependencies") | sections("dependency-groups"),
        is_virtual=table["source"]["virtual"].present,
    )


def _dependency(table: Node, markers: dict[str, Marker]) -> Dependency:
    # A large lock repeats a few long markers thousands of times.
    marker, source = table["marker"], table["source"]
    if marker.present and marker.text() not in markers:
        markers[marker.text()] = marker.parse(parse_marker)
    return Dependency(
        name=table["name"].name(),
        extras=table["extra"].names(),
        version=table["version"].optional(parse_version),
        location=_source(source).location if source.present else None,
        marker=markers[marker.text()] if marker.present else ALWAYS,
    )


def _inputs(top: Node, root: Package | None, metadata: Node) -> Inputs:
    manifest = top["manifest"]
    groups = manifest["dependency-groups"].named_entries()
    if root is not None:
        groups = metadata["requires-dev"].named_entries() | metadata["dependency-groups"].named_entries()
    left_out = root and not metadata.present and (root.dependencies or root.optional or root.groups)
    return Inputs(
        requirements=None if left_out else _requirements(metadata["requires-dist"]),
        extras=metadata["provides-extras"].names(),
        groups={name: _requirements(array) for name, array in groups.items()},
        ungrouped=_requirements(manifest["requirements"]),
        overrides=read_rules(manifest["overrides"], _requirement),
        constraints=read_rules(manifest["constraints"], _requirement),
        build_constraints=read_rules(manifest["build-constraints"], _requirement),
        exclusions=read_exclusions(manifest["excludes"]),
        stated_metadata=read_stated_metadata(manifest["dependency-metadata"]),
        conflicts=read_conflicts(top["conflicts"], ""),
        environments=read_markers(top["supported-markers"]),
        required_environments=read_markers(top["required-markers"]),
        options={key: node.value for key, node in top["options"].entries() if isinstance(node.value, str)},
    )


def _requirements(array: Node) -> tuple[Requirement, ...]:
    return tuple(map(_requirement, array.items()))


def _requirement(table: Node) -> Requirement:
    return Requirement(
        name=table["name"].name(),
        extras=frozenset(table["extras"].names()),
        specifier=table["specifier"].optional(parse_specifier) or (),
        marker=table["marker"].optional(parse_marker) or ALWAYS,
        origin=_origin(table),
    )


def _origin(table: Node) -> Origin | None:
    subdirectory = table["subdirectory"].optional(str) or ""
    return (
        table["git"].optional(git_origin)
        or table["url"].optional(lambda url: url_origin(url, subdirectory))
        or table["path"].optional(path_origin)
        or table["directory"].optional(path_origin)
        or table["editable"].optional(lambda path: path_origin(path, editable=True))
        or table["virtual"].optional(lambda path: path_origin(path, editable=None))
        or table["index"].optional(index_origin)
    )
