"""Reads the parts of pyproject.toml that decide what uv locks."""

from collections.abc import Mapping
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter

from harness.lock.document import Node, load, normal_name
from harness.lock.markers import ALWAYS, Marker, parse_marker
from harness.lock.origins import GIT_REFERENCES, Origin, git_origin, index_origin, local_path, path_origin, url_origin
from harness.lock.requirements import (
    ConflictItem,
    Requirement,
    Rule,
    StatedMetadata,
    parse_requirement,
    parse_specifier,
    parse_version,
    read_conflicts,
    read_exclusions,
    read_markers,
    read_requirements,
    read_rules,
    read_stated_metadata,
)

FILE = "pyproject.toml"


@dataclass(frozen=True)
class Group:
    requirements: tuple[Requirement, ...]
    includes: tuple[str, ...] = ()
    requires_python: tuple[str, ...] = ()


@dataclass(frozen=True)
class Redirect:
    """An entry of `tool.uv.sources`."""

    origin: Origin
    marker: Marker
    extra: str | None
    group: str | None


@dataclass(frozen=True)
class Project:
    name: str | None  # None for a workspace root or a file of groups that has no [project]
    version: str | None
    dynamic: frozenset[str]
    is_package: bool
    requires_python: tuple[str, ...] | None
    dependencies: tuple[Requirement, ...]
    extras: Mapping[str, tuple[Requirement, ...]]
    groups: Mapping[str, Group]  # each comes after the groups that it includes
    legacy_dev: tuple[Requirement, ...] | None  # joins `dev`, but not the groups that include `dev`
    sources: Mapping[str, tuple[Redirect, ...]]
    overrides: tuple[Rule, ...]
    constraints: tuple[Rule, ...]
    build_constraints: tuple[Rule, ...]
    exclusions: tuple[Rule, ...]
    stated_metadata: tuple[StatedMetadata, ...]
    conflicts: tuple[frozenset[ConflictItem], ...]
    environments: tuple[Marker, ...]
    required_environments: tuple[Marker, ...]
    members: tuple[str, ...]
    options: Mapping[str, str]
    prunes_settings: bool  # a preview feature keeps settings that had no effect out of the lock


def parse_pyproject(data: bytes) -> Project:
    """Raises Unreadable, and nothing else."""
    top = load(FILE, data)
    project, uv = top["project"], top["tool"]["uv"]
    name = project["name"].name() if project.present else None
    is_package = uv["package"].flag()
    extras = project["optional-dependencies"].named_entries()
    return Project(
        name=name,
        version=project["version"].optional(parse_version),
        dynamic=frozenset(item.text() for item in project["dynamic"].items()),
        is_package=top["build-system"].present if is_package is None else is_package,
        requires_python=project["requires-python"].optional(parse_specifier),
        dependencies=read_requirements(project["dependencies"]),
        extras={extra: read_requirements(array) for extra, array in extras.items()},
        groups=_groups(top["dependency-groups"], uv["dependency-groups"]),
        legacy_dev=read_requirements(uv["dev-dependencies"]) if uv["dev-dependencies"].present else None,
        sources=_sources(uv),
        overrides=read_rules(uv["override-dependencies"], _requirement),
        constraints=read_rules(uv["constraint-dependencies"], _requirement),
        build_constraints=read_rules(uv["build-constraint-dependencies"], _requirement),
        exclusions=read_exclusions(uv["exclude-dependencies"]),
        stated_metadata=read_stated_metadata(uv["dependency-metadata"]),
        conflicts=read_conflicts(uv["conflicts"], name or ""),
        environments=read_markers(uv["environments"]),
        required_environments=read_markers(uv["required-environments"]),
        prunes_settings=_previews(uv, "resolution-inputs"),
        members=tuple(item.parse(local_path) for item in uv["workspace"]["members"].items()),
        options={key: uv[key].text() for key in ("resolution", "prerelease", "fork-strategy") if uv[key].present},
    )


def _previews(uv: Node, feature: str) -> bool:
    features = uv["preview-features"]
    if isinstance(features.value, list):
        return feature in [item.text() for item in features.items()]
    return bool(features.flag() or uv["preview"].flag())


def _requirement(item: Node) -> Requirement:
    # A build constraint may be a table that also pins hashes.
    return (item["requirement"] if isinstance(item.value, dict) else item).parse(parse_requirement)


def _groups(table: Node, settings: Node) -> dict[str, Group]:
    arrays = table.named_entries()
    pythons = {
        name: node["requires-python"].optional(parse_specifier) for name, node in settings.named_entries().items()
    }
    groups = {}
    for name, array in arrays.items():
        requirements, includes = [], []
        for item in array.items():
            if not isinstance(item.value, dict):
                requirements.append(item.parse(parse_requirement))
            elif (included := item["include-group"].name()) in arrays:
                includes.append(included)
            else:
                raise item.error(f"includes the group {included}, which does not exist")
        groups[name] = Group(tuple(requirements), tuple(includes), pythons.get(name) or ())
    try:
        order = TopologicalSorter({name: group.includes for name, group in groups.items()}).static_order()
        return {name: groups[name] for name in order}
    except CycleError as error:
        raise table.error(f"include-group forms a cycle: {' → '.join(reversed(error.args[1]))}") from None


def _sources(uv: Node) -> dict[str, tuple[Redirect, ...]]:
    # Of two indexes with one name, the first counts.
    indexes = {index["name"].optional(str): index["url"].parse(index_origin) for index in reversed(uv["index"].items())}
    sources = {
        name: tuple(_redirect(table, indexes) for table in node.one_or_more())
        for name, node in uv["sources"].named_entries().items()
    }
    ignored = sources.keys() if uv["no-sources"].flag() else set(uv["no-sources-package"].names())
    return {name: redirects for name, redirects in sources.items() if name not in ignored}


def _redirect(table: Node, indexes: Mapping[str | None, Origin]) -> Redirect:
    return Redirect(
        origin=_origin(table, indexes),
        marker=table["marker"].optional(parse_marker) or ALWAYS,
        extra=table["extra"].optional(normal_name),
        group=table["group"].optional(normal_name),
    )


def _origin(table: Node, indexes: Mapping[str | None, Origin]) -> Origin:
    subdirectory = table["subdirectory"].optional(str) or ""
    if table["git"].present:
        reference = next((f"{key}={table[key].text()}" for key in GIT_REFERENCES if table[key].present), "")
        inside = subdirectory or table["path"].optional(str) or ""
        return table["git"].parse(lambda url: git_origin(url, reference, inside))
    if table["url"].present:
        return table["url"].parse(lambda url: url_origin(url, subdirectory))
    if table["path"].present:
        editable = bool(table["editable"].flag())
        return table["path"].parse(lambda path: path_origin(path, editable=editable))
    if table["index"].present:
        return indexes.get(table["index"].text(), Origin("index"))
    if isinstance(table["workspace"].value, str) or table["workspace"].flag():
        return Origin("workspace")
    raise table.error("expected one of git, url, path, index, workspace")
