"""From what each import did to the outcome of `imports`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

from harness.checks.base import Outcome, Severity, judged
from harness.checks.native import libraries
from harness.checks.python.imports import auto, diagnosis, linking, mismatch, shadowing
from harness.checks.python.imports.loading import Loader
from harness.checks.python.imports.pure import Others, Weight, withheld
from harness.checks.python.installed import INSTALLERS, Installation
from harness.model.report import Finding, Status, Step
from harness.model.units import count, format_status, listing
from harness.targets.answers import Distribution, Imported, ImportResult

State = Weight | Literal["loaded", "waiting"]  # waiting for a GPU
_STATUSES = {"loaded": "passed", "error": "failed", "warning": "failed", "fact": "skipped", "waiting": "skipped"}


@dataclass(frozen=True)
class Judge:
    loader: Loader
    imported: Imported
    choice: auto.Choice
    installation: Installation | None  # unless the scenario names the modules
    others: Others | None  # under `all`
    has_gpu: bool
    abi_warnings: Severity

    def outcome(self) -> Outcome:
        results, summary = self._results, self._summary()
        findings = list(self._findings())
        rest: dict[str, Any] = {
            "facts": self._facts(),
            "steps": [Step(name=result.name, seconds=round(result.seconds, 4)) for result in results],
            "work_seconds": self.imported.seconds,
            "log": "".join(f"--- import {r.name}: {r.outcome}\n{r.traceback}" for r in results) + self.imported.log,
        }
        unchecked = None
        if waiting := self._having("waiting"):
            lacking = listing(dict.fromkeys(name for r in waiting for name in r.missing_libraries or ["device"]))
            reason = f"no GPU, so no {lacking} for {listing(result.name for result in waiting)}; {summary}"
            unchecked = Outcome(Status.SKIPPED, reason, needs_gpu=True, **rest)
        elif not self._having("loaded") and self._having("fact"):
            unchecked = Outcome(
                Status.SKIPPED, summary, hint="give it what it needs under `env`, or list the `modules`", **rest
            )
        if unchecked and not findings:
            return unchecked
        outcome = judged(findings, summary, unchecked=unchecked, **rest)
        # What stays unchecked must go on saying so.
        is_partial = unchecked and outcome.status is Status.WARNED
        return (
            replace(outcome, summary=f"{outcome.summary}; {unchecked.summary}") if unchecked and is_partial else outcome
        )

    def to_repeat(self, preload: Sequence[str]) -> list[str]:
        """The modules that show the first failure again."""
        names = [result.name for result in self._results]
        bad = self._having("error") or self._having("warning") or self._having("waiting")
        if self.others and bad:
            owner = self._owner(bad[0].name)
            return list(dict.fromkeys([*preload, *(auto.first_for(owner) if owner else ()), bad[0].name]))
        return names[: names.index(bad[0].name) + 1] if bad else names

    @cached_property
    def _results(self) -> list[ImportResult]:
        """Without the known submodules that this version of a package does not have."""
        optional = self.choice.optional
        return [
            r for r in self.imported.modules if not (r.name in optional and f"{r.name}.".startswith(f"{r.absent}."))
        ]

    @cached_property
    def _states(self) -> dict[str, State]:
        return {result.name: self._state(result) for result in self._results}

    def _having(self, *states: State) -> list[ImportResult]:
        return [result for result in self._results if self._states[result.name] in states]

    def _owner(self, module: str) -> Distribution | None:
        chosen = self.installation.chosen if self.installation else ()
        return next((found for found in chosen if any(f"{module}.".startswith(f"{m}.") for m in found.modules)), None)

    def _state(self, result: ImportResult) -> State:
        if result.outcome == "loaded":
            return "loaded"
        owner, others = self._owner(result.name), self.others
        is_brought = bool(others and owner and not others.installation.is_asked_for(owner))
        if diagnosis.lacks_only_the_driver(result):
            # Only `compute` is sure to be let in, and a package that another brought may never be called.
            if is_brought and not (self.has_gpu and any(map(libraries.is_compute_driver, result.missing_libraries))):
                return "fact"
            return "error" if self.has_gpu else "waiting"
        if others and not self.has_gpu and withheld(result) == "a GPU":
            return "fact" if is_brought else "waiting"
        if others and shadowing.shadowing(result):
            return "error"
        if others and result.name in others.owners:
            return others.weigh(result, others.owners[result.name], self._results)
        if self.installation and libraries.is_optional(f"{result.name.replace('.', '/')}/__init__.py"):
            return "fact" if others else "warning"
        if others and owner and is_brought and not diagnosis.is_of_native_code(result):
            return others.weigh(result, owner, self._results)
        return "fact" if others and withheld(result) and withheld(result) != "a GPU" else "error"

    def _findings(self) -> Iterator[Finding]:
        runtime, broken = self.loader.runtime, self._having("error", "warning")
        for result in self._having("error", "warning", "fact"):
            diagnosis.blame_the_runner(result)
        causes = linking.causes(runtime, broken, self.has_gpu)
        for result in broken:
            finding = diagnosis.problem(result, self.loader.timeout, self.has_gpu, causes.get(result.name, ()))
            finding = shadowing.blamed(finding, result, self._owner(result.name), runtime.session)
            yield finding if self._states[result.name] == "error" else finding.as_warning()
        if at_exit := self.imported.at_exit:
            yield (
                diagnosis.hang_at_exit(self._summary())
                if at_exit.outcome == "hang"
                else diagnosis.crash_at_exit(at_exit)
            )
        loaded = {result.name for result in self._having("loaded")}
        for finding in mismatch.problems([line for line in self.imported.noted if line[0] in loaded]):
            yield finding.model_copy(update={"severity": self.abi_warnings})
        is_all_well = not self._having("error", "warning", "waiting")
        if self._native and not any(self._native.values()) and is_all_well and not self.others:
            yield Finding(
                code="imports.not-checked",
                subject=next(iter(self._native)),
                severity="warning",
                summary=self._summary(),
                fix="list the `modules` that load their native code",
            )

    @cached_property
    def _native(self) -> dict[str, list[str]]:
        return auto.loaded_files(self.installation.chosen if self.installation else (), self.imported.libraries)

    def _summary(self) -> str:
        parts = [f"{count(len(self._having('loaded')), 'module')} loaded"]
        chosen = self.installation.chosen if self.installation and not self.others else ()
        if pure := [
            d for d in chosen if not d.native and d.name not in INSTALLERS and not self._states.keys() & d.modules
        ]:
            parts.append(f"{count(len(pure), 'pure-Python package')} not imported")
        if aside := self._having("fact"):
            parts.append(f"not checked: {listing((f'{r.name} ({_why(r)})' for r in aside), 3)}")
        if unchecked := [name for name, paths in self._native.items() if not paths]:
            parts.append(
                f"not checked, since no import loaded their native code: {listing(unchecked, 3 if self.others else 8)}"
            )
        return "; ".join(parts)

    def _facts(self) -> dict[str, Any]:
        facts: dict[str, Any] = {"modules": [_fact(result, self._states[result.name]) for result in self._results]}
        if self.installation:
            facts["native_loaded"] = {name: paths for name, paths in self._native.items() if paths}
            facts["not_checked"] = [name for name, paths in self._native.items() if not paths]
            facts["installed"] = {found.name: found.version for found in self.installation.chosen}
        return facts


def _why(result: ImportResult) -> str:
    wants = withheld(result) or listing(result.missing_libraries, 2) or result.absent
    return f"needs {wants}" if wants else "an optional part that does not load"


def _fact(result: ImportResult, state: State) -> dict[str, Any]:
    fact = {
        "name": result.name,
        "status": _STATUSES[state],
        "outcome": result.outcome,
        "seconds": round(result.seconds, 4),
    }
    details = {
        "file": result.file,
        "signal": format_status(result.status or 0) if result.outcome == "crash" else None,
        "missing_libraries": list(result.missing_libraries),
        "why": _why(result) if state == "fact" else None,
    }
    return {**fact, **{key: value for key, value in details.items() if value}}


def damaged(distributions: Sequence[Distribution], user: str) -> Finding:
    return Finding(
        code="imports.unreadable",
        subject=distributions[0].name,
        summary=f"the files of {listing(found.name for found in distributions)} are gone, or not readable by {user}",
        expected=f"{distributions[0].unreadable}, readable",
        found="a dangling link, or permission denied",
        fix="a venv of symlinks needs its cache: ship the cache at the same path, or sync with --link-mode copy",
    )
