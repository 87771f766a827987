"""The image's own packages: their commands load, and something provides each module that they import."""

import ast
import re
from collections.abc import Iterator, Sequence
from importlib.resources import files

from pydantic import TypeAdapter

from harness.checks.python.imports import auto, diagnosis
from harness.checks.python.packages.trial import Trial
from harness.model.errors import HarnessError
from harness.model.report import Finding, Record
from harness.model.units import last_lines
from harness.targets.answers import Distribution
from harness.targets.queries import Run

_MARK = "harness-own-imports "
_MOST_TRIED = 20


class Undeclared(Record):
    missing: str
    importer: str
    file: str
    line: int
    is_in_function: bool
    reached_from: str | None


def findings(trial: Trial, command: Sequence[str]) -> Iterator[Finding]:
    """`command` is the image's own, which is an entry point too."""
    own = [found for found in trial.installation.own if found.modules and not found.lost_source]
    suspects = _search(trial, own, command) if own else []
    lacking = set()
    for found in own:
        mine = [each for each in suspects if _holds(found, each.importer)]
        for each in _confirmed(trial, mine[:_MOST_TRIED]):
            lacking.add(each.missing)
            is_optional = trial.installation.is_optional_for(found, each.missing)
            if each.reached_from or not is_optional:
                yield _undeclared(trial, found, each, fails=bool(each.reached_from) and not is_optional)
        for broken in trial.broken(found) if trial.commands(found) else ():
            if broken.command and broken.result.absent not in lacking:
                trial.shown_by(broken.result.name)
                yield Finding(
                    code="packages.entry-point",
                    subject=broken.command,
                    summary=f"the command {broken.command} of {found} cannot start: {broken.error}",
                    expected=f"{broken.result.name} loads",
                    found=diagnosis.traceback_of(broken.result),
                    fix="fix what the traceback names, or the entry point in its pyproject.toml",
                )


def _holds(found: Distribution, module: str) -> bool:
    return any(f"{module}.".startswith(f"{top}.") for top in found.modules)


def _search(trial: Trial, own: Sequence[Distribution], command: Sequence[str]) -> list[Undeclared]:
    runtime = trial.loader.runtime
    tops = [top for found in own for top in found.modules if not auto.is_stray(top)]
    entries = [(f"the command {c.name}", c.module, c.function) for found in own for c in trial.commands(found)]
    for module, function in re.findall(r"(?<![\w./-])([A-Za-z_][\w.]*)(?::(\w+))?", " ".join(command)[:10_000]):
        entries += [("the image's command", name, function) for name in (module, f"{module}.__main__")]
    entries += [(f"python -m {top}", f"{top}.__main__", "") for top in tops]
    entries += [(f"import {top}", top, "") for found in own for top in auto.main_modules(found)]
    program = files("harness.probe.python").joinpath("own_imports.py").read_text("utf-8")
    argv = (runtime.interpreter(), "-B", "-c", program, ascii((tops[:500], entries[:500])))
    ran = runtime.session.ask(Run(argv, runtime.env, timeout=trial.loader.timeout))
    try:
        printed = ran.stdout.text.rpartition(_MARK)[2].partition("\n")[0]
        return TypeAdapter(list[Undeclared]).validate_python(ast.literal_eval(printed))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        ran.blame_the_runner("the search for imports")
        message = f"could not tell what the image's own packages import: the search ended with {ran.ending}"
        raise HarnessError(message, "if it was only slow, raise `timeout`", last_lines(ran.stderr.text)) from None


def _confirmed(trial: Trial, suspects: Sequence[Undeclared]) -> list[Undeclared]:
    """Code can extend the path or make a module as it runs, so the source alone proves nothing."""
    names = [*(each.importer for each in suspects), *(each.missing for each in suspects)]
    loaded = {result.name for result in trial.load(names) if result.outcome in ("loaded", "namespace")}
    return [s for s in suspects if s.missing not in loaded and (s.is_in_function or s.importer not in loaded)]


def _undeclared(trial: Trial, found: Distribution, each: Undeclared, fails: bool) -> Finding:
    if fails:
        trial.shown_by(each.missing if each.is_in_function else each.importer)
    reach = f"{each.reached_from} reaches it" if each.reached_from else "no entry point reaches it"
    is_its_own = _holds(found, each.missing)
    return Finding(
        code="packages.undeclared-import",
        subject=each.missing,
        severity="error" if fails else "warning",
        summary=f"{each.importer} imports {each.missing}, which nothing provides; {reach}",
        expected=f"a package that provides {each.missing}",
        found=f"{each.file}:{each.line}",
        fix=f"ship that module with {found.name}"
        if is_its_own
        else f"add its package to the dependencies of {found.name}, and install it; or guard the import",
    )
