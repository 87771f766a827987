"""`uv-sync`, from the source: is a cache warmed for this very sync, shipped, and where uv will look?"""

import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from packaging.utils import canonicalize_name

from harness.checks.uv.sync.keys import UvSyncKeys
from harness.lint.files import Content, Doubt, Files, Node, Warming, absolute, is_within
from harness.lint.finding import LineFinding, needs_build
from harness.lint.judge.file import permits
from harness.lint.judge.lock import ProjectFiles, undefined
from harness.lint.judge.subject import MOST_SEARCHED, Subject
from harness.lint.selection import EVERY, Pin, Selection
from harness.lint.stage import CACHE_TAG
from harness.lint.uv_settings import UvSettings
from harness.lock.errors import Unreadable
from harness.lock.lockfile import Lock
from harness.model.units import listing
from harness.shell.expansion import UNKNOWN

_USUAL_PYTHON = "3.12"  # for the lock's markers, where nothing names one
_MINOR = re.compile(r"(?:^|[=@a-z/-])(3\.\d+t?)(?:\.\d+)?(?:$|[-/+])")
_PYTHON_TAG = re.compile(r"(?:\bpython:|\bpython|\bpy)(3\.\d+)")


@dataclass(frozen=True)
class Sync:
    check: UvSyncKeys
    project: ProjectFiles
    subject: Subject

    def findings(self) -> Iterator[LineFinding]:
        subject, check = self.subject, self.check
        yield from self.project.absences(subject)
        if self.project.lock:
            yield from self._undefined(self._wanted, self.project.lock.content, subject.line_of(self.project.lock))
        if check.venv and (venv := subject.files.get(check.venv)) and not venv.maybe:
            summary = f"{check.venv} already exists, and a sync into an old venv proves nothing about the cache"
            yield LineFinding(
                subject.line_of(venv),
                summary,
                "a new venv",
                check.venv,
                "leave the venv out of the image",
                code="uv-sync.venv",
                subject=check.venv,
            )
        folder = subject.files.get(self.cache)
        tag = folder and folder.children.get(CACHE_TAG)
        warmed = [warming for warming in tag.warmed if self._counts(warming)] if tag else []
        if subject.built.is_finished:
            yield self._of_the_base()
        elif UNKNOWN in self.cache:
            doubt = Doubt(0, "its path depends on a variable or a home that the Dockerfile does not set")
            yield needs_build("where the cache is", doubt, subject.built.final.line, "set ENV UV_CACHE_DIR")
        elif not folder or not tag or not warmed:
            yield self._cold(folder)
        elif tag.maybe:
            yield subject.needs_build(f"what the cache at {self.cache} holds", tag)
            if tag.doubt and tag.doubt.source in (
                "removal",
                "filling",
                "script",
            ):  # it can hold no more than they gave it
                yield from (finding for finding in self._contents(warmed) if finding.is_certain)
        else:
            yield from self._writable(folder, tag)
            yield from self._contents(warmed)

    def _contents(self, warmed: Sequence[Warming]) -> Iterator[LineFinding]:
        yield from self._coverage(warmed)
        yield from self._python([warming for warming in warmed if warming.is_a_sync])
        yield from self._of_another_python(warmed)

    def _of_the_base(self) -> LineFinding:
        final = self.subject.built.final
        if self.subject.files.get(self.cache) is None and final.has_removed(self.cache):
            summary, fix = f"the cache at {self.cache} is removed", "leave the base's cache in place"
            return self._finding("lint.cache-not-shipped", final.line, summary, "a warm cache", "an empty cache", fix)
        return self.subject.left_to_the_base("what the cache holds")

    def _counts(self, warming: Warming) -> bool:
        """Beside a sync, a command that asks for none of the project's packages is taken to bring none."""
        if warming.is_a_sync or not self._has_a_sync:
            return True
        return self._may_supply(warming, self._needed)

    @cached_property
    def _has_a_sync(self) -> bool:
        return any(warming.is_a_sync for stage in self.subject.built.stages for warming in stage.warmings)

    def _may_supply(self, warming: Warming, absent: set[Pin] | None) -> bool:
        """Of one that has no selection. `absent` is None where a lock is not known."""
        if warming.possible:
            lock = self._lock(warming.lock)
            return absent is None or not lock or bool(absent & warming.possible.packages(lock, self._markers_python))
        if warming.is_unlikely:
            return not self._has_a_sync
        if warming.requested is None or absent is None:
            return True
        return any(name in warming.requested for name, _, _ in absent)

    @cached_property
    def _markers_python(self) -> str:
        return (_minor(self._settings.python, self.subject.built.final.base) or _USUAL_PYTHON).rstrip("t")

    @cached_property
    def _needed(self) -> set[Pin] | None:
        lock = self._lock(self.project.lock.content) if self.project.lock else None
        return self._wanted.packages(lock, self._markers_python) if lock else None

    def _absent(self, known: Sequence[Warming]) -> set[Pin] | None:
        """What the sync needs and these do not bring. None where a lock is not known."""
        absent = self._needed
        for content, selection in dict.fromkeys((warming.lock, warming.selection) for warming in known):
            if absent is None or not selection or not (lock := self._lock(content)):
                return None
            absent = absent - selection.packages(lock, self._markers_python)
        return absent

    @cached_property
    def cache(self) -> str:
        return absolute(self.subject.built.final.workdir, self._settings.cache)

    @cached_property
    def _settings(self) -> UvSettings:
        subject, check = self.subject, self.check
        named = {"UV_CACHE_DIR": check.cache_dir, "UV_PYTHON": check.python}
        env = {"HOME": subject.user.home, **subject.built.final.env, **subject.container.env, **check.env}
        env |= {name: value for name, value in named.items() if value}
        files, folder = subject.files, self.project.folder
        if check.project_from:
            files = files.put(f"{folder}/pyproject.toml", self.project.pyproject)
        return UvSettings(files, folder, {name: value for name, value in env.items() if value is not None})

    @cached_property
    def _wanted(self) -> Selection:
        check = self.check
        defaults = self._settings.default_groups if check.default_groups else ()
        groups = {*map(canonicalize_name, check.groups), *defaults, *(["dev"] * check.dev)}
        no_groups = frozenset(() if check.dev or "dev" in check.groups else ["dev"])
        extras, left_out, members = (
            frozenset(map(canonicalize_name, names))
            for names in (check.extras, check.leave_out, [check.package] if check.package else [])
        )
        return Selection(True, extras, frozenset(groups), frozenset(), no_groups, left_out, members)

    @property
    def _command(self) -> str:
        check = self.check
        options = [f"--extra={name}" for name in check.extras] + [f"--group={name}" for name in check.groups]
        options += [f"--package={check.package}"] * bool(check.package)
        options += ["--no-dev"] * bool(self._wanted.no_groups) + [f"--python={check.python}"] * bool(check.python)
        return shlex.join(["uv", "sync", "--frozen", "--no-install-project", *options]).replace("=", " ")

    def _finding(self, code: str, line: int, summary: str, expected: str, found: str, fix: str) -> LineFinding:
        return LineFinding(line, summary, expected, found, fix, code=code, subject=self.cache)

    def _cold(self, folder: Node | None) -> LineFinding:
        built, expected = self.subject.built, f"a warm cache at {self.cache}"
        final = built.final
        if folder and folder.rest and folder.rest.line and getattr(folder.rest.doubt, "source", "") != "installer":
            is_uv = folder.rest.doubt and folder.rest.doubt.cause.startswith("uv fills")
            is_from_a_base = folder.rest.line in final.borrowed.values()
            if not is_uv and not is_from_a_base:
                return self.subject.needs_build(f"what the cache at {self.cache} holds", folder.rest)
        for name, part in folder.children.items() if folder else ():
            if name.startswith("archive-v"):
                return self.subject.needs_build(f"whether {self.cache} holds enough of the cache", part)
        if any(is_within(self.cache, mount.target) for mount in self.subject.container.mounts):
            return needs_build("what the cache holds", Doubt(0, f"the scenario mounts {self.cache}"), final.line)
        if elsewhere := _warm_folder(final.files):
            line = final.set_at.get("ENV UV_CACHE_DIR", final.line)
            summary = f"uv will look for its cache at {self.cache}, but it is shipped at {elsewhere}"
            fix = f"put this in the final stage: ENV UV_CACHE_DIR={elsewhere}"
            return self._finding("lint.cache-not-shipped", line, summary, expected, f"a warm cache at {elsewhere}", fix)
        stages = [*built.used, *built.stages]
        for stage in stages:
            for warming, (line, how) in stage.lost.items():
                if warming.is_a_sync:
                    fix = f"warm {self.cache} itself, outside any mount, and leave it in place"
                    summary = f"the cache warmed at line {warming.line} is not kept: {how}"
                    return self._finding("lint.cache-not-shipped", line, summary, expected, "an empty cache", fix)
        warmings = sorted((w for stage in stages for w in stage.warmings), key=lambda w: not w.is_a_sync)
        if warmings and not warmings[0].is_a_sync and (maker := final.maker_of(f"{self.cache}/{CACHE_TAG}")):
            return needs_build(f"what the cache at {self.cache} holds", maker, final.line)
        if not warmings:
            fix = f"in a builder stage, RUN {self._command}, and COPY its cache to the final stage"
            return self._finding(
                "lint.cache-not-shipped", final.line, "nothing warms the uv cache", expected, "no RUN with uv sync", fix
            )
        warming = warmings[0]
        is_unnamed = warming.by_default and not self._settings.named_cache
        if UNKNOWN in warming.cache or (is_unnamed and any("cache" in path for path in final.borrowed)):
            doubt = Doubt(warming.line, "the Dockerfile does not say where this cache is; its base may")
            return needs_build("whether the cache is shipped", doubt, 0, "set ENV UV_CACHE_DIR in both stages")
        return self._finding(
            "lint.cache-not-shipped",
            final.line,
            f"the cache warmed at line {warming.line} does not reach the final stage",
            expected,
            f"a cache at {warming.cache} in the stage that warms it",
            f"COPY --from that stage --chown={self.subject.user.id} {warming.cache} {self.cache}",
        )

    def _writable(self, folder: Node, tag: Node) -> Iterator[LineFinding]:
        subject, user = self.subject, self.subject.user.id
        for node in (folder, tag):
            if (allowed := permits(subject, self.cache, node, 2)) is False:
                found = "a read-only root" if subject.container.read_only else f"owner {node.owner}"
                fix = f"even an offline sync writes there: COPY it with --chown={user}, to a place outside /root"
                summary = f"the cache at {self.cache} is not writable by {user}"
                yield self._finding(
                    "file.permissions", subject.line_of(node), summary, f"writable by {user}", found, fix
                )
                return
            if allowed is None:
                yield subject.needs_build(f"whether {user} can write to the cache at {self.cache}", node)
                return

    def _undefined(self, selection: Selection, content: Content | None, line: int) -> Iterator[LineFinding]:
        return undefined(selection, self._lock(content) if content and not content.relocked_at else None, line)

    def _coverage(self, warmed: Sequence[Warming]) -> Iterator[LineFinding]:
        if self.project.lock is None:
            return
        known = [(warming, warming.selection) for warming in warmed if warming.selection]
        for warming, selection in known:
            yield from self._undefined(selection, warming.lock, warming.line)
        content = self.project.lock.content
        line = max((warming.line for warming in warmed if warming.is_a_sync), default=warmed[-1].line)
        lacking = self._lacking_flags([selection for warming, selection in known if warming.lock == content])
        if not lacking or (absent := self._absent([warming for warming, _ in known])) == set():
            return
        fix = f"warm the cache from the same files with the same flags: {self._command}"
        vague = [warming for warming in warmed if not warming.selection and self._may_supply(warming, absent)]
        if absent and all(warming.possible for warming in vague):  # what not even they would bring is surely absent
            possible = [replace(warming, selection=warming.possible) for warming in vague]
            if surely := self._absent([*(warming for warming, _ in known), *possible]):
                known += [(warming, warming.selection) for warming in possible if warming.selection]
                absent, vague = surely, []
        by_name = self._lacking_flags([selection for _, selection in known])
        found = f"no {_named(absent)}" if absent else f"no sync with {listing(by_name or lacking)}"
        if vague:
            doubt = Doubt(vague[0].line, "what this RUN adds to the cache is known only when it runs")
            yield needs_build(f"whether the cache holds {listing(by_name or lacking)}", doubt, line)
        elif by_name:
            yield self._finding(
                "lint.cache-differs", line, f"the cache is warmed without {listing(by_name)}", self._command, found, fix
            )
        elif absent:
            summary = f"the cache is warmed from another lock than the one in {self.project.folder}"
            yield self._finding("lint.cache-differs", line, summary, "every package of that lock", found, fix)
        else:
            doubt = self.project.lock.doubt or Doubt(line, "the lock that it reads is made during the build")
            yield needs_build("whether the cache is warmed from the lock that is shipped", doubt, line)

    def _lacking_flags(self, selections: Sequence[Selection]) -> list[str]:
        wanted = self._wanted
        selections = [each for each in selections if each.members in (wanted.members, {EVERY})]
        whole = [selection for selection in selections if selection.no_packages <= wanted.no_packages]
        lacking = [] if any(each.base for each in selections) else ["the project's dependencies"]
        lacking += [] if whole else sorted({name for each in selections for name in each.no_packages})
        lacking += [f"extra {name}" for name in sorted(wanted.extras) if not any(s.has_extra(name) for s in selections)]
        groups = sorted(wanted.groups - wanted.no_groups)
        return lacking + [f"group {name}" for name in groups if not any(s.has_group(name) for s in selections)]

    def _lock(self, content: Content | None) -> Lock | None:
        try:
            return self.subject.lock(content) if content else None
        except Unreadable:  # the lock's own check reports it
            return None

    def _of_another_python(self, warmed: Sequence[Warming]) -> Iterator[LineFinding]:
        """Beside a sync for the right Python, one for another brings only the wheels that serve any."""
        wanted = _minor(self._settings.python, self.subject.built.final.base)
        others = [w for w in warmed if wanted and w.selection and _minor(w.python, w.base) not in (wanted, None)]
        numbers = set(map(id, others))
        rest = [warming for warming in warmed if id(warming) not in numbers]
        if not others or not self.project.lock or not any(warming.selection for warming in rest):
            return
        data = self.project.lock.content.read() or b""
        absent = {pin for pin in self._absent([w for w in rest if w.selection]) or () if not _is_portable(pin, data)}
        if any(self._may_supply(warming, absent) for warming in rest if not warming.selection):
            return
        for warming in others:
            if own := absent - (self._absent([warming]) or set()):
                absent, used = absent - own, _minor(warming.python, warming.base)
                summary = f"the cache holds {_named(own, 4)} only for Python {used}, but the sync uses {wanted}"
                fix = f"warm the cache with the same Python: {self._command}"
                yield self._finding(
                    "lint.cache-differs", warming.line, summary, f"Python {wanted}", f"Python {used}", fix
                )

    def _python(self, warmed: Sequence[Warming]) -> Iterator[LineFinding]:
        request, base = self._settings.python, self.subject.built.final.base
        wanted = _minor(request, base)
        if not warmed or any(warming.python == request and (request or warming.base == base) for warming in warmed):
            return
        used = [_minor(warming.python, warming.base) for warming in warmed]
        fix = f"warm the cache with --python {request or wanted or 'VERSION'}, and name it in the scenario"
        if wanted and wanted in used:
            return
        if wanted and all(used):
            summary = f"the cache is warmed for Python {used[-1]}, but the sync uses {wanted}"
            yield self._finding(
                "lint.cache-differs", warmed[-1].line, summary, f"Python {wanted}", f"Python {used[-1]}", fix
            )
        elif request or any(warming.python for warming in warmed):
            doubt = Doubt(warmed[-1].line, "only one of the two names its Python's version")
            yield replace(needs_build("whether the cache is warmed for the sync's Python", doubt, 0), fix=fix)


def _named(pins: set[Pin], most: int = 20) -> str:
    return listing(sorted(f"{name} {version or ''}".strip() for name, version, _ in pins), most)


def _is_portable(pin: Pin, lock: bytes) -> bool:
    """Whether its wheel may serve several Pythons. One with no wheel is built, perhaps into such a one."""
    name = "[-_.]".join(map(re.escape, pin[0].split("-")))
    wheels = re.findall(rf'[/"]{name}-{re.escape((pin[1] or "").partition("+")[0])}[^"/]*\.whl"'.encode(), lock, re.I)
    return not wheels or any(re.search(rb"-(none|abi3)-", wheel) for wheel in wheels)


def _minor(request: str | None, base: str) -> str | None:
    """With no request, uv takes the base's own Python, which many tags name."""
    found = _MINOR.search(request) if request else _PYTHON_TAG.search(base)
    return found[1] if found else None


def _warm_folder(files: Files) -> str | None:
    entries = islice(files.root.walk("/"), MOST_SEARCHED)
    tags = (path for path, node in entries if not node.maybe and any(warming.selection for warming in node.warmed))
    return next((path.rpartition("/")[0] or "/" for path in tags), None)
