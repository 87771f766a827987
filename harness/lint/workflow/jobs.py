"""Walks each job as a runner would, and notes every variable that it sets."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from harness.documents.document import Document, KeyPath
from harness.lint.workflow.expressions import Lookup, as_text, interpolate, truths
from harness.lint.workflow.paths import RUNNER_FOLDERS, unknown, variable
from harness.lint.workflow.runners import Hosting, combinations, hosting
from harness.lint.workflow.scope import Effort, History, Scope, Setting
from harness.lint.workflow.script import Script

_POSIX_SHELL = re.compile(r"(\S*/)?(ba|z|da)?sh\b")
_SETS_VARIABLES = re.compile(r"GITHUB_ENV|\bexport |\$env:|:=")
_WRITTEN_NAME = re.compile(r"\b([A-Za-z_]\w*)['\"\]]* ?(?::?=(?!=)|<<)")


@dataclass(frozen=True)
class JobRun:
    """One combination of a job's matrix."""

    name: str
    hosting: Hosting
    settings: tuple[Setting, ...]


def job_runs(document: Document, source: list[str], roots: frozenset[str]) -> Iterator[JobRun]:
    workflow, effort = _mapping(document.data), Effort()
    for name, job in _mapping(workflow.get("jobs")).items():
        if isinstance(job, dict) and "uses" not in job:
            written = repr([job, workflow.get("env")])
            effort.spend(len(written))
            for matrix in _distinct(combinations(job.get("strategy")), written):
                effort.spend(len(written) // 4)
                yield _Walk(document, source, name, matrix, Scope(History(effort), roots)).run()


def runner_context(context: str, key: str) -> list[Any] | None:
    """The folders that have both a variable and an expression."""
    name = f"{context}_{key}".upper()
    return [variable(name)] if name in RUNNER_FOLDERS else None


def _distinct(matrices: list[dict[str, Any] | None], written: str) -> list[dict[str, Any] | None]:
    """Combinations that differ only in keys that the job never reads run alike."""
    read = set(re.findall(r"(?i:matrix)\W+([\w-]+)", written))
    cut = (matrix and {key: value for key, value in matrix.items() if key in read} for matrix in matrices)
    return list({repr(matrix): matrix for matrix in cut}.values())


def _mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


class _Walk:
    def __init__(
        self, document: Document, source: list[str], name: str, matrix: dict[str, Any] | None, scope: Scope
    ) -> None:
        self._document, self._source, self._name, self._matrix = document, source, name, matrix
        self._workflow = _mapping(document.data)
        self._job: dict[str, Any] = self._workflow["jobs"][name]
        self._scope = scope
        self._hosting = Hosting.UNKNOWN

    def run(self) -> JobRun:
        at: KeyPath = ("jobs", self._name)
        self._hosting = hosting(self._job.get("runs-on"), self._lookup(self._scope))
        self._set_env(self._scope, self._workflow, (), "the workflow's env")
        self._set_env(self._scope, self._job, at, "the job's env")
        self._set_env(self._scope, _mapping(self._job.get("container")), (*at, "container"), "the container's env")
        steps = self._job.get("steps")
        for index, step in enumerate(steps if isinstance(steps, list) else ()):
            self._step(_mapping(step), (*at, "steps", index))
        return JobRun(self._name, self._hosting, tuple(self._scope.history.in_effect()))

    def _step(self, step: dict[str, Any], at: KeyPath) -> None:
        runs = truths(step.get("if"), self._lookup(self._scope))
        if True not in runs:
            return
        scope = self._scope.child()
        self._set_env(scope, step, at, "the step's env")
        if isinstance(step.get("run"), str):
            inherited = self._script(step, (*at, "run"), scope)
        else:
            inherited = self._action(step, at, scope)
        for setting, certain in inherited:
            self._scope.set(setting, certain and False not in runs)

    def _action(self, step: dict[str, Any], at: KeyPath, scope: Scope) -> Iterator[tuple[Setting, bool]]:
        action = as_text(step.get("uses"))
        if action.startswith("astral-sh/setup-uv@"):
            if folder := _mapping(step.get("with")).get("cache-local-path"):
                line = self._document.position((*at, "with", "cache-local-path"))[0]
                yield Setting("UV_CACHE_DIR", line, "setup-uv", interpolate(as_text(folder), self._lookup(scope))), True
        elif not action.startswith("actions/"):
            scope.use()
            scope.history.has_unseen_settings = True

    def _script(self, step: dict[str, Any], at: KeyPath, scope: Scope) -> Iterator[tuple[Setting, bool]]:
        text: str = step["run"]
        first = self._document.position(at)[0]
        is_block = bool(re.search(r"run['\"]?\s*:\s*(&\S+\s+)?\|", "".join(self._source[first - 1 : first])))

        def line_of(offset: int) -> int:
            return first + 1 + offset if is_block else first

        known = len(scope.history.settings)
        defaults = (_mapping(_mapping(owner.get("defaults")).get("run")) for owner in (self._job, self._workflow))
        shell = next((as_text(owner["shell"]) for owner in (step, *defaults) if owner.get("shell")), "bash")
        if is_posix := _POSIX_SHELL.match(shell):
            yield from Script(scope.child(), self._lookup(scope), line_of).run(text)
        else:
            scope.use()
        # What is written in another language, or by another program, must not pass unseen.
        followed = {setting.name for setting in scope.history.settings[known:]}
        for offset, line in enumerate(text.split("\n")):
            if not line.lstrip().startswith("#") and (not is_posix or _SETS_VARIABLES.search(line)):
                for name in set(_WRITTEN_NAME.findall(line.partition(" #")[0])) - followed:
                    yield Setting(name, line_of(offset), "a script", (unknown("what the script computes"),)), False

    def _set_env(self, scope: Scope, owner: dict[str, Any], at: KeyPath, way: str) -> None:
        if isinstance(owner.get("env"), str):
            scope.history.has_unseen_settings = True
        before = self._lookup(scope.child())  # the entries of one `env:` do not see each other
        for name, value in _mapping(owner.get("env")).items():
            line = self._document.position((*at, "env", name))[0]
            scope.set(Setting(name, line, way, interpolate(as_text(value), before)))

    def _lookup(self, scope: Scope) -> Lookup:
        def lookup(context: str, key: str) -> list[Any] | None:
            scope.history.effort.spend(10)
            if context == "env":
                # The runner's own variables are not in this context: ${{ env.GITHUB_WORKSPACE }} is empty.
                if key in scope.values:
                    return list(scope.read(key))
                return None if scope.history.has_unseen_settings and key not in RUNNER_FOLDERS else [""]
            if context == "matrix" and self._matrix is not None:
                value = self._matrix.get(key)
                return list(interpolate(value, runner_context)) if isinstance(value, str) else [value]
            if context == "inputs":
                return [*self._input_values(key), unknown(f"${{{{ inputs.{key} }}}}")]
            if (context, key) == ("runner", "environment"):
                return ["github-hosted" if self._hosting is Hosting.GITHUB else "self-hosted"]
            return runner_context(context, key)

        return lookup

    def _input_values(self, name: str) -> Iterator[str]:
        for trigger in _mapping(self._workflow.get("on")).values():
            declared = _mapping(_mapping(_mapping(trigger).get("inputs")).get(name))
            options = declared.get("options")
            for value in [declared.get("default"), *(options if isinstance(options, list) else ())]:
                if value and isinstance(value, str):
                    yield from interpolate(value, runner_context)
