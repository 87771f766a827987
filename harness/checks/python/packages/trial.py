"""Loads a distribution's modules and commands, to see whether a flaw in the environment matters to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from harness.checks.python.imports import auto, diagnosis
from harness.checks.python.imports.loading import Loader
from harness.checks.python.imports.pure import withheld
from harness.checks.python.installed import Installation
from harness.checks.python.packages.queries import Command, Commands, Plugins
from harness.targets.answers import Distribution, ImportResult

_MOST_COMMAND_MODULES = 20


@dataclass(frozen=True)
class Broken:
    result: ImportResult
    command: str | None  # if it is no main module

    @property
    def what(self) -> str:
        return f"its command {self.command}" if self.command else f"import {self.result.name}"

    @property
    def error(self) -> str:
        return diagnosis.headline(self.result)


@dataclass
class Trial:
    installation: Installation
    loader: Loader
    has_gpu: bool
    log: str = ""
    rerun: str | None = None
    _broken: dict[str, list[Broken]] = field(default_factory=dict)

    def commands(self, of: Distribution) -> list[Command]:
        """Only those of its own code: a script's first imports are mostly of the standard library."""
        found = self.loader.runtime.session.ask(Commands(of.site, of.name, timeout=self.loader.timeout))
        return [each for each in found if any(f"{each.module}.".startswith(f"{top}.") for top in of.modules)]

    def broken(self, of: Distribution) -> list[Broken]:
        """What does not load, in a process of its own, for another reason than something that this run withholds."""
        if of.name not in self._broken:
            main = auto.main_modules(of)
            commands = {each.module: each.name for each in self.commands(of) if not each.module.endswith("__main__")}
            wanted = dict.fromkeys([*main, *list(commands)[:_MOST_COMMAND_MODULES]])
            results = [r for r in self.load([*auto.first_for(of), *wanted]) if r.name in wanted and _is_broken(r)]
            self._broken[of.name] = [Broken(r, None if r.name in main else commands[r.name]) for r in results]
        return self._broken[of.name]

    def broken_plugins(self, of: Distribution) -> list[Broken]:
        """The same for what its commands import by name once they run."""
        ask, commands = self.loader.runtime.session.ask, {each.module: each.name for each in self.commands(of)}
        plugins = {
            plugin: command
            for module, command in list(commands.items())[:_MOST_COMMAND_MODULES]
            for plugin in ask(Plugins(of.site, of.name, module, timeout=self.loader.timeout))
        }
        results = self.load([*auto.first_for(of), *list(plugins)[:_MOST_COMMAND_MODULES]]) if plugins else ()
        return [Broken(r, plugins[r.name]) for r in results if r.name in plugins and _is_broken(r)]

    def load(self, modules: Sequence[str]) -> Sequence[ImportResult]:
        results = self.loader.load(modules).modules if modules else ()
        for result in results:
            diagnosis.blame_the_runner(result)
            self.log += f"--- import {result.name}: {result.outcome}\n{result.traceback}"
        return results

    def shown_by(self, module: str) -> None:
        runtime = self.loader.runtime
        self.rerun = self.rerun or runtime.reproduce([runtime.interpreter(), "-c", f"import {module}"])


def _is_broken(result: ImportResult) -> bool:
    is_excused = withheld(result) or diagnosis.lacks_only_the_driver(result)
    return result.outcome in ("exception", "crash") and not is_excused
