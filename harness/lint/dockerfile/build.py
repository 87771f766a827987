"""Follows the stages of a Dockerfile, and gives the state that each ends in."""

import posixpath
import re
from collections import ChainMap
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from harness.lint.accounts import ROOT, as_number
from harness.lint.context import BuildContext
from harness.lint.dockerfile.copying import Copy, Origin
from harness.lint.dockerfile.running import Run
from harness.lint.dockerfile.syntax import Dockerfile, Instruction, Malformed
from harness.lint.files import Doubt, Files, Node, absolute, and_above, anything, ensured
from harness.lint.finding import MOST_SHOWN, LineFinding
from harness.lint.stage import Stage
from harness.model.errors import InputError, did_you_mean
from harness.model.image import Build
from harness.shell.expansion import UNKNOWN, Expander
from harness.shell.lexer import Unbalanced, split

_SET_BY_BASES = {"PATH", "LD_LIBRARY_PATH", "PYTHONPATH", "HOME", "CUDA_HOME"}
_PLATFORM_ARGS = {
    f"{side}{what}": UNKNOWN for side in ("TARGET", "BUILD") for what in ("PLATFORM", "OS", "ARCH", "VARIANT")
}


@dataclass(frozen=True)
class Built:
    final: Stage
    used: Sequence[Stage]  # the final stage and all that it draws on
    stages: Sequence[Stage]
    findings: Sequence[LineFinding]  # what would stop the build

    @cached_property
    def is_finished(self) -> bool:
        """Whether it only adds to an image that is taken to hold the project already."""
        return self.final.is_finished and not any(stage.has_own_project for stage in self.used)


@dataclass
class _Plan:
    line: int
    name: str
    base: str
    parent: int | None
    steps: list[Instruction] = field(default_factory=list)
    triggers: list[Instruction] = field(default_factory=list)  # of ONBUILD
    needs: set[int] = field(default_factory=set)
    doubts: list[LineFinding] = field(default_factory=list)
    chowns: dict[str, int] = field(default_factory=dict)  # users that a COPY names before any is created


def follow(dockerfile: Dockerfile, spec: Build, context: BuildContext, watched: Sequence[str] = ()) -> Built:
    """`watched` are the paths at which an external base is taken to hold nothing. Raises Malformed."""
    return _Builder(dockerfile, spec, context, watched).build()


class _Builder:
    def __init__(self, dockerfile: Dockerfile, spec: Build, context: BuildContext, watched: Sequence[str]) -> None:
        self._dockerfile, self._spec, self._context = dockerfile, spec, context
        self._watched = set(watched)
        self._globals: dict[str, str | None] = {name: spec.args.get(name, UNKNOWN) for name in _PLATFORM_ARGS}
        self._plans: list[_Plan] = []
        self._named: dict[str, int] = {}  # the last stage of each name
        self._bases: set[str] = set()
        self._unknown_stages = 0  # names in --from that are no stage's
        self._stages: dict[int, Stage | None] = {}  # None while it is being followed
        self._caches: dict[str, Node] = {}
        steps = (step for step in dockerfile.instructions if step.keyword in ("ARG", "ENV"))
        self._declared = {name for step in steps for name in _set_anew(step.text)} - _SET_BY_BASES

    def build(self) -> Built:
        self._plan()
        final = self._index(self._spec.target) if self._spec.target else len(self._plans) - 1
        if final is None:
            names = did_you_mean(self._spec.target or "", (plan.name for plan in self._plans if plan.name))
            raise InputError(f"`build.target`: the Dockerfile has no stage '{self._spec.target}'; {names}")
        stages = [self._stage(index, 0) for index in range(len(self._plans))]
        used = list(range(final + 1)) if self._spec.builder == "classic" else [final]
        reached = set(used)
        for index in used:
            used += self._plans[index].needs - reached
            reached |= self._plans[index].needs
        made: dict[str, dict[str, int]] = {}  # a useradd on the same base shows that the base lacks that user
        for stage in stages:
            made.setdefault(stage.base, {}).update(stage.created)
        findings = [
            found
            for i in used
            for found in (*stages[i].findings, *self._plans[i].doubts, *self._unknown_users(i, made[stages[i].base]))
        ]
        findings.sort(key=lambda finding: finding.line)
        return Built(stages[final], [stages[index] for index in used], stages, findings)

    def _plan(self) -> None:
        words = Expander(self._globals.get, lambda _: "", self._dockerfile.escape)
        for step in self._dockerfile.instructions:
            try:
                if step.keyword == "FROM":
                    base, *rest = step.text.split()
                    if rest and (len(rest) != 2 or rest[0].upper() != "AS"):
                        raise Malformed(step.line, "FROM takes an image, and then perhaps AS and a name")
                    if not words.text(base) and self._globals.keys().isdisjoint(re.findall(r"\w+", base)):
                        raise Malformed(step.line, "FROM names no image: declare its ARG before the first FROM")
                    base = words.text(base) or base  # which the build is then given
                    self._plans.append(_Plan(step.line, rest[1].lower() if rest else "", base, self._index(base)))
                    self._named[self._plans[-1].name] = len(self._plans) - 1
                    self._bases.add(base)
                elif self._plans:
                    self._plans[-1].steps.append(step)
                    if step.keyword.startswith("ONBUILD "):
                        self._plans[-1].triggers.append(replace(step, keyword=step.keyword.removeprefix("ONBUILD ")))
                elif step.keyword == "ARG":
                    self._declare(step, words, self._globals)
                else:
                    raise Malformed(step.line, f"{step.keyword} comes before the first FROM")
            except Unbalanced as error:
                raise Malformed(step.line, str(error)) from None
        if not self._plans:
            raise Malformed(1, "there is no FROM")

    def _index(self, name: str) -> int | None:
        return self._named.get(name.lower())

    def _stage(self, index: int, wanted_at: int) -> Stage:
        if index in self._stages:
            if (done := self._stages[index]) is None:
                raise Malformed(wanted_at, "this stage depends on itself")
            return done
        self._stages[index], plan = None, self._plans[index]
        steps = plan.steps
        if (parent := plan.parent) is not None:
            plan.needs.add(parent)
            stage = self._stage(parent, plan.line).continued(plan.line)
            steps = [*self._plans[parent].triggers, *steps]
        else:
            stage = Stage.on(plan.base, plan.line)
            if UNKNOWN in plan.base:  # it may well name a stage
                stage.files = stage.files.doubt("/", Doubt(plan.line, "the base depends on the platform"))
        for step in steps:
            try:
                self._apply(step, stage, plan)
            except Unbalanced as error:
                raise Malformed(step.line, str(error)) from None
        self._stages[index] = stage
        return stage

    def _apply(self, step: Instruction, stage: Stage, plan: _Plan) -> None:
        def unset(name: str) -> str:
            # The base may set any variable, but hardly one that the Dockerfile declares somewhere else.
            return "" if stage.base == "scratch" or name in self._declared else UNKNOWN

        words = Expander(stage.variables.get, unset, self._dockerfile.escape)
        stage.set_at[step.keyword] = step.line
        match step.keyword:
            case "ARG":
                self._declare(step, words, args := ChainMap({}, stage.args))
                stage.declare(args.maps[0], {})
            case "ENV" | "LABEL":
                pairs = dict(self._pairs(step, words))
                stage.declare({}, pairs if step.keyword == "ENV" else {})
                stage.labels.update(pairs if step.keyword == "LABEL" else {})
                stage.set_at.update({f"{step.keyword} {name}": step.line for name in pairs})
            case "USER":
                stage.user = words.text(step.text)
            case "WORKDIR":
                _enter(stage, absolute(stage.workdir, words.text(step.text)), step.line)
            case "SHELL":
                stage.shell = tuple(step.json or stage.shell)
            case "CMD":
                stage.cmd = tuple([*stage.shell, step.text] if step.json is None else step.json)
            case "ENTRYPOINT":
                stage.entrypoint = tuple([*stage.shell, step.text] if step.json is None else step.json)
                if stage.set_at.get("CMD", 0) < stage.line:  # it drops a CMD that was inherited
                    stage.cmd, stage.set_at["CMD"] = (), step.line
            case "COPY" | "ADD":
                written = "".join(step.flag("from")[-1:])  # an ARG that was not given stands for an image
                origin = self._origin(words.text(written) or written, step.line, plan)
                Copy(step, stage, origin, words, self._spec.builder == "classic").apply()
                user = words.text("".join(step.flag("chown")[-1:])).partition(":")[0]
                if user not in stage.accounts.users and stage.knows_its_users:
                    plan.chowns.setdefault(user, step.line)
            case "RUN":
                Run(step, stage, words, lambda name: self._origin(name, step.line, plan), self._caches).apply()

    def _declare(self, step: Instruction, words: Expander, args: MutableMapping[str, str | None]) -> None:
        for word in split(step.text, words.escape):
            name, equals, default = word.partition("=")
            inherited = self._globals.get(name) or args.get(name)
            args[name] = self._spec.args.get(name, words.text(default) if equals else inherited)

    def _pairs(self, step: Instruction, words: Expander) -> Iterator[tuple[str, str]]:
        first, *rest = step.text.split(None, 1)
        if "=" not in first and not first.startswith(('"', "'")) and rest:
            yield words.text(first), words.text(rest[0])
            return
        for word in split(step.text, words.escape):
            name, equals, value = word.partition("=")
            if not equals:
                raise Malformed(step.line, f"{step.keyword} takes NAME=value, with quotes around a value with spaces")
            yield words.text(name), words.text(value)

    def _origin(self, name: str, line: int, plan: _Plan) -> Origin:
        if not name:
            return Origin(self._context.files, "the build context", self._context)
        index = self._index(name) if as_number(name) is None else as_number(name)
        if index is None:
            if name.replace("-", "_").isidentifier() and name not in self._bases:
                self._unknown_stages += 1
                near = did_you_mean(name, filter(None, self._named)) if self._unknown_stages <= MOST_SHOWN else name
                summary = f"no stage is named {name}, so it is taken for an image"
                plan.doubts.append(
                    LineFinding(
                        line,
                        summary,
                        "a stage",
                        near,
                        "fix the name, or give the image's tag",
                        False,
                        code="dockerfile.unknown-stage",
                        subject=name,
                    )
                )
            return Origin(Files(anything(Doubt(line, f"it comes from the image {name}"))), name)
        if index >= len(self._plans):
            raise Malformed(line, f"there is no stage {index}")
        plan.needs.add(index)
        source = self._stage(index, line)

        def is_whole(path: str) -> bool:
            folder = source.files.get(posixpath.dirname(path))
            is_ours = bool(folder and folder.line and not folder.maybe)
            return source.base == "scratch" or is_ours or not self._watched.isdisjoint(and_above(path))

        return Origin(source.files, f"the stage {name}", is_whole=is_whole, stage=source)

    def _unknown_users(self, index: int, made: Mapping[str, int]) -> Iterator[LineFinding]:
        for user, line in self._plans[index].chowns.items():
            if user in made:
                found = f"{user} is created at line {made[user]}, which is later or in another stage"
                summary = f"--chown names {user}, who does not exist yet in this stage"
                yield LineFinding(
                    line,
                    summary,
                    f"a user {user}",
                    found,
                    f"create {user} in this stage before the COPY",
                    code="dockerfile.unknown-user",
                    subject=user,
                )


def _set_anew(text: str) -> set[str]:
    """The variables that an ARG or ENV sets, without those that it extends."""
    return {word.partition("=")[0] for word in text.split()} - set(re.findall(r"\$\{?(\w+)", text))


def _enter(stage: Stage, path: str, line: int) -> None:
    stage.workdir = path
    if UNKNOWN in path:
        return
    is_root = stage.accounts.user(stage.user).id == ROOT
    owner = ROOT if is_root and ":" not in stage.user else None
    doubt = Doubt(line, "BuildKit gives a new WORKDIR to the USER, and the classic builder to root")
    made = Node("directory", line, owner, owner, 0o755, doubt=doubt)
    node = replace(ensured(stage.files.get(path), made), kind="directory")
    stage.files = stage.files.put(stage.files.real(path), node, made)
