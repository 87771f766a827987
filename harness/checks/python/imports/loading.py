"""Runs the imports. Modules that nobody meant to share a process may clash, and that is no fault of the image."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from harness.checks.code import Runtime, cannot_start
from harness.checks.python.imports import diagnosis, mismatch
from harness.targets.answers import Imported, ImportResult
from harness.targets.queries import Import

_MOST_RETRIES = 20


@dataclass(frozen=True)
class Loader:
    runtime: Runtime
    timeout: float  # for each module

    def load(self, names: Sequence[str]) -> Imported:
        runtime, python = self.runtime, self.runtime.interpreter()
        query = Import(python, runtime.env, tuple(dict.fromkeys(names)), mismatch.TELLING, timeout=self.timeout)
        imported = runtime.session.ask(query)
        if imported.start_error:
            raise cannot_start(runtime.session, python, imported.start_error)
        return imported

    def apart(self, imported: Imported, preload: Sequence[str], sure_to_share: Collection[str]) -> Imported:
        """Tries again alone what failed among the others, once for each error; and so for a bad exit."""
        results: list[ImportResult] = []
        confirmed: list[object] = []
        for result in imported.modules:
            cause = result.outcome, result.errors
            is_plain = (
                result.absent or result.outcome in ("loaded", "namespace") or diagnosis.lacks_only_the_driver(result)
            )
            is_first = not results or result.name in preload
            if not (is_plain or is_first or (result.errors and cause in confirmed) or len(confirmed) >= _MOST_RETRIES):
                alone = self.load([*preload, result.name]).modules[-1]
                confirmed += [cause] * (alone.outcome != "loaded")
                result = alone if alone.outcome == "loaded" else result
            results.append(result)
        at_exit = imported.at_exit
        if at_exit and 0 < len(sure_to_share) < len(results):
            at_exit = self.load(list(sure_to_share)).at_exit
        return imported.model_copy(update={"modules": tuple(results), "at_exit": at_exit})
