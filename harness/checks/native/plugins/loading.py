"""Opens one library in the environment's Python, with the real loader."""

import glob
import re
from dataclasses import dataclass, replace

from harness.checks.code import Runtime, cannot_start
from harness.checks.gpu.compute.exercise import Exercise, Told
from harness.checks.gpu.jit.present import IN_WHEELS
from harness.checks.gpu.stack.queries import Libraries
from harness.checks.native import libraries
from harness.checks.native.plugins.named import ENTRY_POINTS
from harness.targets.queries import Run, as_env

_NOT_THERE = re.compile(
    r"(?:Error loading shared library )?([^\s:]+): (?:cannot open shared object file: )?No such file"
)


class Opened(Told):
    refusal: str | None = None
    symbols: tuple[str, ...] | None = None  # None unless it loaded
    missing: tuple[str, ...] = ()  # what the loader did not find, which may be the library itself


@dataclass(frozen=True)
class Open(Exercise):
    returns = Opened
    name: str
    first: tuple[str, ...] = ()
    stems: tuple[str, ...] = tuple(ENTRY_POINTS.values())


def load(runtime: Runtime, name: str, in_a_job: bool, timeout: float) -> Opened:
    """`in_a_job`: it is opened late, when a framework has loaded its own CUDA or ROCm libraries."""
    asked = Open("plugin", runtime.interpreter(), runtime.env, name, timeout=timeout)
    opened = _open(runtime, asked)
    if opened.missing in ((), (name,)):
        return opened
    # dlopen stops at the first that it lacks, and the driver's must not hide the others.
    tracing = as_env({**runtime.variables, "LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": name})
    trace = runtime.session.ask(Run((asked.python, "-c", ""), tracing, timeout=timeout)).stdout.text[:100_000]
    missing = list(dict.fromkeys([*opened.missing, *re.findall(r"^\s(\S+) => not found", trace, re.MULTILINE)]))
    if in_a_job and (wanted := tuple(map(glob.escape, filter(libraries.gpu_runtime_of, missing)))):
        layout = runtime.layout()
        folders = [f"{glob.escape(site)}/{folder}" for site in layout.sites for folder in IN_WHEELS]
        found = runtime.session.ask(Libraries((*folders, f"{glob.escape(layout.prefix)}/lib"), wanted))
        paths = {library.path.rpartition("/")[2]: library.path for library in reversed(found)}
        if not (missing := [name for name in missing if name not in paths]):
            return _open(runtime, replace(asked, first=tuple(paths.values())))
    return opened.model_copy(update={"missing": tuple(missing)})


def _open(runtime: Runtime, asked: Open) -> Opened:
    opened = Opened.model_validate(runtime.session.ask(asked))
    if not (opened.doing or opened.timed_out or opened.out_of_memory):
        if not (lacking := re.search(r"while loading shared libraries: (.*)", opened.log)):
            raise cannot_start(runtime.session, asked.python, opened.start_error or opened.log or opened.ending)
        opened = opened.model_copy(update={"refusal": lacking[1]})
    found = _NOT_THERE.match(opened.refusal or "")
    return opened.model_copy(update={"missing": (found[1],) if found else ()})
