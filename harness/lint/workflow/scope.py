"""The variables in force at one point of a job, and where each got its value."""

from dataclasses import dataclass, field

from harness.lint.workflow.paths import RUNNER_FOLDERS, Texts, either, joined, unknown, variable

MOST_STEPS = 5_000_000
UV_CACHE = "UV_CACHE_DIR"
BY_DEFAULT = "uv's default"


class TooLarge(Exception):
    pass


@dataclass
class Effort:
    """Matrices, aliases and nested values multiply each other. Counting steps gives one answer on any machine."""

    steps: int = 0

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MOST_STEPS:
            raise TooLarge


@dataclass(frozen=True)
class Setting:
    name: str
    line: int
    way: str
    texts: Texts


@dataclass
class History:
    """What happened to the variables in one run of one job."""

    effort: Effort
    settings: list[Setting] = field(default_factory=list)
    replaced: set[Setting] = field(default_factory=set)
    used: set[Setting] = field(default_factory=set)
    default_cache: Setting | None = None  # where uv first ran with nothing to name its cache
    has_unseen_settings: bool = False  # a sourced file or an action may have set anything

    def in_effect(self) -> list[Setting]:
        """All but those that were replaced before any program could read them."""
        found = [setting for setting in self.settings if setting in self.used or setting not in self.replaced]
        if self.default_cache and not any(setting.name.endswith(UV_CACHE) for setting in self.settings):
            found.append(self.default_cache)
        return found


@dataclass(frozen=True)
class Scope:
    history: History
    roots: frozenset[str]  # variables that are trusted, whatever they hold
    values: dict[str, tuple[Setting, ...]] = field(default_factory=dict)

    def child(self) -> "Scope":
        self.history.effort.spend(len(self.values) // 10)
        return Scope(self.history, self.roots, dict(self.values))

    def set(self, setting: Setting, certain: bool = True) -> None:
        earlier = self.values.get(setting.name, ())
        self.history.effort.spend(1 + len(earlier))
        self.history.settings.append(setting)
        if certain:
            self.history.replaced.update(earlier)
        self.values[setting.name] = (setting,) if certain else (*earlier, setting)

    def use(self) -> None:
        for settings in self.values.values():
            self.history.effort.spend(len(settings))
            self.history.used.update(settings)

    def use_uv(self, line: int) -> None:
        history = self.history
        if not (history.default_cache or history.has_unseen_settings or "UV_NO_CACHE" in self.values):
            homes = self.read("XDG_CACHE_HOME") if "XDG_CACHE_HOME" in self.values else None
            folders = joined([homes, ("/uv",)] if homes else [self.read("HOME"), ("/.cache/uv",)])
            history.default_cache = Setting(UV_CACHE, line, BY_DEFAULT, folders)

    def read(self, name: str) -> Texts:
        self.history.effort.spend(10 + len(self.values.get(name, ())))
        if name in self.roots and name not in RUNNER_FOLDERS:
            return (variable(name),)
        if name in self.values:
            return either(text for setting in self.values[name] for text in setting.texts)
        is_open = name == "PWD" or (self.history.has_unseen_settings and name not in RUNNER_FOLDERS)
        return (unknown(f"${name}") if is_open else variable(name),)
