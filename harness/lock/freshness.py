"""Whether uv.lock was resolved from this pyproject.toml."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

from packaging.version import Version

from harness.lock import conflicts, lowering
from harness.lock.conditions import cases, equivalent, is_vague, python_in
from harness.lock.display import brief
from harness.lock.effort import CannotTell, Effort
from harness.lock.equivalence import same_requirements
from harness.lock.lockfile import Lock, Package
from harness.lock.markers import ALWAYS, Marker, show
from harness.lock.pyproject import Project
from harness.lock.requirements import Requirement, Rule, StatedMetadata, parse_specifier

ABSENT = "absent"

# The lock leaves an option out when it has its default value.
_ELSEWHERE = "other folders hold the requirements of"
_OPTIONS = {
    "resolution": ("resolution-mode", ("highest",)),
    "prerelease": ("prerelease-mode", ("if-necessary", "if-necessary-or-explicit")),
    "fork-strategy": ("fork-strategy", ("requires-python",)),
}


@dataclass(frozen=True)
class Difference:
    what: str
    declared: str
    locked: str


@dataclass(frozen=True)
class Freshness:
    differences: tuple[Difference, ...]
    unknown: tuple[str, ...]

    @property
    def unknown_of_root(self) -> tuple[str, ...]:
        return tuple(each for each in self.unknown if not each.startswith(_ELSEWHERE))


def compare(project: Project, lock: Lock) -> Freshness:
    """Compares by meaning. What cannot be told is `unknown`, and never a difference."""
    return _Comparison(project, lock).run()


def compare_folder(project: Project, lock: Lock, package: Package) -> Freshness:
    """For a workspace member or a path source, only its requirements. Raises Unreadable."""
    return _FolderComparison(project, lock.of_folder(package)).run()


class _Comparison:
    def __init__(self, project: Project, lock: Lock) -> None:
        self.project = project
        self.lock = lock
        self.members = [package for package in lock.packages if package.source.kind == "workspace"]
        self.own_names = {project.name, lock.root.name if lock.root else None}
        # uv simplifies every marker against the lock's range of Pythons.
        self.pythons = python_in(parse_specifier(lock.requires_python or ""))
        # Only since revision 1 does a lock list empty extras and groups, and mark a dynamic version.
        self.is_revised = lock.revision >= 1
        self.effort = Effort()
        self.differences: list[Difference] = []
        self.unknown: list[str] = []

    def steps(self) -> Sequence[tuple[str, Callable[[], None]]]:
        return (
            ("the project", self.identity),
            ("requires-python", self.requires_python),
            ("the list of dependencies", self.dependencies),
            ("the list of groups", self.groups),
            ("the list of overrides and constraints", self.rules),
            ("dependency-metadata", self.stated_metadata),
            ("the list of conflicts", self.conflicts),
            ("the list of environments", self.environments),
            ("the list of options", self.options),
            ("the workspace", self.workspace),
        )

    def run(self) -> Freshness:
        for what, step in self.steps():
            with self.question(what):
                step()
        return Freshness(tuple(dict.fromkeys(self.differences)), tuple(dict.fromkeys(map(brief, self.unknown))))

    @contextmanager
    def question(self, what: str) -> Iterator[None]:
        self.effort.next_question()
        try:
            yield
        except CannotTell as reason:
            self.unknown.append(f"{what} {reason}")
        except RecursionError:  # each include-group or self-reference can nest a marker once more
            self.unknown.append(f"{what} is too complex to compare")
        self.effort.next_question()

    def differ(self, what: str, declared: str | None, locked: str | None) -> None:
        self.differences.append(Difference(brief(what), brief(declared or ABSENT), brief(locked or ABSENT)))

    def identity(self) -> None:
        project, root = self.project, self.lock.root
        if project.name != (root.name if root else None):
            self.differ("project name", project.name, root.name if root else None)
        if root is None or project.name is None:
            return
        if "version" in project.dynamic:
            if root.version and self.is_revised:
                self.differ("project version", "dynamic", root.version)
        elif project.version and not (root.version and Version(root.version) == Version(project.version)):
            self.differ("project version", project.version, root.version or "dynamic")
        if project.is_package == (root.source.kind == "virtual"):
            kinds = ("a package", "not a package")
            self.differ("project kind", *(kinds if project.is_package else kinds[::-1]))

    def requires_python(self) -> None:
        declared = self.project.requires_python
        if "requires-python" in self.project.dynamic:
            raise CannotTell("is dynamic")
        if declared is None:
            return  # uv takes the version of whichever Python it finds
        outcomes = set(cases([python_in(declared), self.pythons], ALWAYS, self.effort))
        # A workspace is locked for the Pythons that all of its members accept.
        if (False, True) in outcomes or ((True, False) in outcomes and not self.members):
            self.differ("requires-python", ", ".join(declared) or "any", self.lock.requires_python)

    def dependencies(self) -> None:
        project, inputs = self.project, self.lock.inputs
        if project.name is None or self.lock.root is None:
            return
        dynamic = project.dynamic & {"dependencies", "optional-dependencies"}
        self.unknown += (f"{key} are dynamic" for key in sorted(dynamic))
        if inputs.requirements is None:
            self.unknown.append("the lock does not record the project's requirements")
            return
        if self.is_revised and "optional-dependencies" not in dynamic:
            self.names("extra", project.extras, inputs.extras)

        declared = lowering.declared_sections(project, self.effort)
        locked = lowering.sections(inputs.requirements, self.effort)
        if not any(requirement.name in self.own_names for requirement in inputs.requirements):
            declared = self.flattened_if_built(declared)
        for extra in sorted(declared.keys() | locked.keys(), key=lambda extra: extra or ""):
            if ("optional-dependencies" if extra else "dependencies") not in dynamic:
                where = f" (extra {extra})" if extra else ""
                self.requirements("dependency", where, declared.get(extra, ()), locked.get(extra, ()))

    def flattened_if_built(self, declared: lowering.Sections) -> lowering.Sections:
        """With anything dynamic, uv may have recorded what the build backend made of the extras."""
        if self.project.dynamic and self.project.name:
            return lowering.flattened(declared, self.project.name, self.effort)
        return declared

    def groups(self) -> None:
        inputs = self.lock.inputs
        if inputs.requirements is None:
            return
        declared = lowering.declared_groups(self.project, self.effort)
        if inputs.ungrouped:
            pooled = [requirement for listed in declared.values() for requirement in listed]
            self.requirements("dependency", " (groups)", pooled, inputs.ungrouped)
            return
        if self.is_revised and self.lock.root:
            self.names("group", declared, inputs.groups)
        for name in sorted(declared.keys() | inputs.groups.keys()):
            where = f" (group {name})"
            self.requirements("dependency", where, declared.get(name, ()), inputs.groups.get(name, ()))

    def rules(self) -> None:
        project, inputs = self.project, self.lock.inputs
        self.rules_of("override", project.overrides, inputs.overrides)
        self.rules_of("constraint", project.constraints, inputs.constraints)
        self.rules_of("exclusion", project.exclusions, inputs.exclusions, use_sources=False)
        if inputs.build_constraints or self.lock.revision >= 2:
            self.rules_of("build constraint", project.build_constraints, inputs.build_constraints)
        elif project.build_constraints:
            self.unknown.append("the lock may be too old to record build constraints")

    def rules_of(
        self, kind: str, declared: Sequence[Rule], locked: Sequence[Rule], *, use_sources: bool = True
    ) -> None:
        scopes: dict[str, tuple[list[Requirement], list[Requirement]]] = {}
        for side, rules in enumerate((declared, locked)):
            for rule in rules:
                scopes.setdefault(rule.within, ([], []))[side].append(rule.requirement)
        for within, (wanted, recorded) in sorted(scopes.items()):
            if kind != "build constraint":
                names = self.unpruned(kind, {each.name for each in wanted}, {each.name for each in recorded})
                wanted = [each for each in wanted if each.name in names]
            # Early uv did not apply sources to overrides and constraints.
            if use_sources and (self.is_revised or any(each.origin for each in recorded)):
                wanted = lowering.with_sources(wanted, self.project, self.effort)
            self.requirements(kind, f" (within {within})" if within else "", wanted, recorded)

    def unpruned(self, kind: str, declared: set[str], locked: set[str]) -> set[str]:
        """The declared settings that the lock can be held to."""
        if not self.project.prunes_settings:
            return declared
        self.unknown += (f"{kind} {name} is either new or had no effect" for name in sorted(declared - locked))
        return declared & locked

    def stated_metadata(self) -> None:
        declared = {entry.package: entry for entry in self.project.stated_metadata}
        locked = {entry.package: entry for entry in self.lock.inputs.stated_metadata}
        kind = "dependency-metadata"
        if locked and not declared:
            raise CannotTell("is only in the lock, and may come from uv.toml or from a folder above")
        self.names(kind, self.unpruned(kind, set(declared), set(locked)), locked)
        for package in sorted(declared.keys() & locked.keys()):
            self.stated_entry(declared[package], locked[package])

    def stated_entry(self, declared: StatedMetadata, locked: StatedMetadata) -> None:
        where = f" (dependency-metadata {declared.package})"
        self.requirements("dependency", where, declared.requirements, locked.requirements)
        wanted, recorded = declared.requires_python, locked.requires_python
        if not equivalent(python_in(wanted), python_in(recorded), ALWAYS, self.effort):
            self.differ(f"requires-python{where}", ", ".join(wanted), ", ".join(recorded))
        if declared.extras != locked.extras:
            self.differ(f"extras{where}", ", ".join(sorted(declared.extras)), ", ".join(sorted(locked.extras)))

    def conflicts(self) -> None:
        declared, locked = set(self.project.conflicts), set(self.lock.inputs.conflicts)
        for items in sorted(declared - locked, key=sorted):
            self.differ("conflict", conflicts.describe(items, self.project), None)
        if self.members:
            return  # the rest may be theirs
        for items in sorted(locked - declared, key=sorted):
            if not conflicts.is_derived(items, self.project, self.effort):
                self.differ("conflict", None, conflicts.describe(items, self.project))

    def environments(self) -> None:
        project, inputs = self.project, self.lock.inputs
        self.markers("environments", project.environments, inputs.environments)
        self.markers("required-environments", project.required_environments, inputs.required_environments)

    def markers(self, what: str, declared: Sequence[Marker], locked: Sequence[Marker]) -> None:
        def covered(markers: Sequence[Marker], by: Sequence[Marker]) -> bool:
            # uv writes nothing for a marker that always holds.
            return all(
                any(equivalent(marker, other, self.pythons, self.effort) for other in (*by, ALWAYS))
                for marker in markers
            )

        with self.question(what):
            if covered(declared, locked) and covered(locked, declared):
                return
            if declared and locked and any(map(is_vague, (*declared, *locked))):
                raise CannotTell("has a marker that releases of uv read differently")
            self.differ(what, " | ".join(map(show, declared)), " | ".join(map(show, locked)))

    def options(self) -> None:
        # An option that only the lock has may have come from a flag, a variable or uv.toml.
        for key, declared in self.project.options.items():
            name, defaults = _OPTIONS[key]
            locked = self.lock.inputs.options.get(name, defaults[0])
            if declared != locked and not (declared in defaults and locked in defaults):
                self.differ(key, declared, locked)

    def workspace(self) -> None:
        patterns = [pattern for pattern in self.project.members if pattern != "."]
        for member in self.members:
            location = member.source.location
            self.effort.spend(sum(len(pattern) * len(location) for pattern in patterns) // 10)
            if not any(_may_match(location, pattern) for pattern in patterns):
                self.differ(f"workspace member {member.name}", None, location)
        folders = [p.name for p in self.lock.outside() if p.source.kind != "path"]
        if folders:
            self.unknown.append(f"{_ELSEWHERE} {', '.join(folders)}")
        if patterns and not self.members:
            self.unknown.append("the workspace may have members that the lock lacks")

    def names(self, kind: str, declared: Iterable[str], locked: Iterable[str]) -> None:
        wanted, recorded = set(declared), set(locked)
        for name in sorted(wanted ^ recorded):
            self.differ(f"{kind} {name}", *(("present", None) if name in wanted else (None, "present")))

    def requirements(
        self, kind: str, where: str, declared: Iterable[Requirement], locked: Iterable[Requirement]
    ) -> None:
        by_name: dict[str, tuple[list[Requirement], list[Requirement]]] = {}
        for side, requirements in enumerate((declared, locked)):
            for requirement in requirements:
                # However the project's reference to itself is written, it can only mean the project.
                if requirement.name in self.own_names:
                    requirement = replace(requirement, specifier=(), origin=None)
                by_name.setdefault(requirement.name, ([], []))[side].append(requirement)
        for name, (wanted, recorded) in sorted(by_name.items()):
            what = f"{kind} {name}{where}"
            with self.question(what):
                if not same_requirements(wanted, recorded, self.pythons, self.effort):
                    self.differ(what, " | ".join(map(str, wanted)), " | ".join(map(str, recorded)))


class _FolderComparison(_Comparison):
    def steps(self) -> Sequence[tuple[str, Callable[[], None]]]:
        return ("the list of dependencies", self.dependencies), ("the list of groups", self.groups)

    def differ(self, what: str, declared: str | None, locked: str | None) -> None:
        super().differ(f"{what} of {self.project.name}", declared, locked)

    def groups(self) -> None:
        if self.lock.root and self.lock.root.source.kind == "workspace":
            super().groups()

    def requirements(
        self, kind: str, where: str, declared: Iterable[Requirement], locked: Iterable[Requirement]
    ) -> None:
        """A source may be set in the workspace's root, so one that has a source is compared only by its name."""
        sides = list(declared), list(locked)
        redirected = {each.name for side in sides for each in side if each.origin}
        wanted, recorded = (
            [Requirement(each.name) if each.name in redirected else each for each in side] for side in sides
        )
        super().requirements(kind, where, wanted, recorded)


def _may_match(location: str, pattern: str) -> bool:
    if location.startswith("/") != pattern.startswith("/"):
        return True  # the project's own folder is not known
    # `**/` also stands for no folder at all.
    return fnmatchcase(location, pattern.replace("**/", "*"))
