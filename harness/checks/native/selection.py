"""Which libraries a check is about, and which of them must load."""

import posixpath
from collections.abc import Iterator
from dataclasses import dataclass

from packaging.utils import canonicalize_name

from harness.checks.base import Outcome
from harness.checks.code import Runtime
from harness.checks.native import environment, libraries, process
from harness.checks.native.environment import Environment, Library
from harness.checks.native.files import NativeFiles
from harness.checks.native.keys import NativeKeys
from harness.checks.native.queries import Matching
from harness.checks.python.installed import INSTALLERS
from harness.model.errors import ImageFault, did_you_mean
from harness.model.report import Status
from harness.probe.files import globs
from harness.targets.channel import Unanswered


@dataclass(frozen=True)
class Chosen:
    library: Library
    is_required: bool
    by_path: bool = False  # then no policy excuses it

    @property
    def family(self) -> str | None:
        return None if self.by_path else self.library.family


def survey(runtime: Runtime, timeout: float) -> Environment:
    return environment.survey(process.describe(runtime, NativeFiles(runtime.session, timeout)))


class NativeCheck(NativeKeys):
    @property
    def names_libraries(self) -> bool:
        return bool(self.paths or self.packages)

    def is_vital(self, library: Library) -> bool:
        """Where no library is named: whether its package is of little use without it."""
        return library.is_extension

    def choose(self, found: Environment) -> list[Chosen]:
        chosen: dict[Library, Chosen] = {}
        named = [library for name in self.packages for library in _of_package(found, name)]
        for library in named if self.names_libraries else found.libraries:
            is_wanted = self.names_libraries or self.is_vital(library)
            chosen[library] = Chosen(library, is_wanted and not libraries.is_optional(library.shown))
        by_path = {library.binary: library for pattern in self.paths for library in _at_path(found, pattern)}
        chosen.update({library: Chosen(library, True, by_path=True) for library in by_path.values()})
        return [choice for choice in chosen.values() if not self.excludes(choice.library.shown, choice.library)]

    def excludes(self, shown: str, library: Library | None = None) -> bool:
        """A pattern is a package's name, or as in .gitignore: a name at any depth, or a path, of a file or folder."""
        if library and library.package and library.package.name in {str(canonicalize_name(n)) for n in self.exclude}:
            return True
        return any(
            globs.matches("/".join(parts[:depth]), pattern)
            for pattern in self.exclude
            for parts in [(library.binary.path if library and pattern[0] == "/" else shown).strip("/").split("/")]
            for depth in range(1, len(parts) + 1)
        )

    def nothing_to_check(self, found: Environment, chosen: list[Chosen]) -> Outcome | None:
        """Packages with no native code are an answer. No packages at all suggest the wrong environment."""
        if chosen:
            return None
        if found.libraries or self.names_libraries:
            return Outcome(Status.SKIPPED, "`exclude` leaves no library to check", hint="exclude less")
        if all(package.name in INSTALLERS for package in found.packages):
            hint = "name the environment with `venv_from` or `python`, or give `paths`"
            return Outcome(Status.SKIPPED, f"{found.process.interpreter.executable} has no package", hint=hint)
        return None


def _of_package(found: Environment, name: str) -> list[Library]:
    wanted = canonicalize_name(name)
    if own := [library for library in found.libraries if canonicalize_name(library.owner) == wanted]:
        return own
    near = did_you_mean(wanted, sorted({library.owner for library in found.libraries})[:200])
    if any(package.name == wanted for package in found.packages):
        fix = f"lock a build of it that has native code, or name the package that does; {near}"
        raise ImageFault(
            f"{name} has no native library", f"native libraries in {name}", fix, code="elf.no-library", subject=name
        )
    fix = f"lock it, or fix `packages`, which takes the names of distributions; {near}"
    raise ImageFault(
        f"{name} is not installed for {found.process.interpreter.executable}",
        f"{name} installed",
        fix,
        code="elf.no-library",
        subject=name,
    )


def _at_path(found: Environment, pattern: str) -> Iterator[Library]:
    files, interpreter = found.process.files, found.process.interpreter
    bases = [""] if pattern.startswith("/") else [*(package.site for package in found.packages), interpreter.prefix]
    for base in dict.fromkeys(bases):
        try:
            paths = files.session.ask(Matching(posixpath.join(base, pattern), timeout=files.time_left))
        except Unanswered as error:
            if error.fault != "denied":
                raise
            user = files.session.identity.name
            fix = "let the image's user read it: COPY --chown, or chmod a+rX"
            raise ImageFault(
                f"{user} cannot look for {pattern}: {error.cause}",
                "readable libraries",
                fix,
                code="elf.no-library",
                subject=pattern,
            ) from None
        if binaries := files.fetch(paths):
            found.process.warm(binaries)
            yield from map(found.library, binaries)
            return
    fix = "ship the library, or fix the path: it is absolute, or relative to site-packages or the venv"
    raise ImageFault(
        f"`paths` {pattern} matches no native file", "at least one library", fix, code="elf.no-library", subject=pattern
    )
