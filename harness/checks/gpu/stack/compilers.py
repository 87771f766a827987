"""Packages that compile at run time: looks for their compilers, and tries each on Python's headers."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from string import Template

from harness.checks.code import Runtime
from harness.checks.gpu.stack.tables import Tool, tables
from harness.checks.gpu.stack.violation import Level, Violation
from harness.model.errors import HarnessError
from harness.model.units import last_lines, listing
from harness.targets.answers import Ran
from harness.targets.queries import Access, Run, Which

# Debian's own scheme names a folder under /usr/local that never has the headers.
_PRINT_HEADERS = "import sysconfig; print(); print(sysconfig.get_path('include', 'posix_prefix'))"


@dataclass(frozen=True)
class Trial:
    tool: Tool
    users: tuple[str, ...]
    sought: tuple[str, ...]
    program: str | None = None
    lacks_header: str | None = None
    failure: str | None = None


def wanted(installed: Mapping[str, str]) -> dict[str, list[str]]:
    """For each tool, the packages that need it."""
    users: dict[str, list[str]] = {}
    for row in tables().compilers:
        for name in installed:
            for tool in row.tools if re.fullmatch(row.name, name) and row.unless not in installed else ():
                users.setdefault(tool, []).append(name)
    return users


def try_out(runtime: Runtime, installed: Mapping[str, str], timeout: float) -> list[Trial]:
    return [_trial(runtime, tables().tools[name], tuple(users), timeout) for name, users in wanted(installed).items()]


def _trial(runtime: Runtime, tool: Tool, users: tuple[str, ...], timeout: float) -> Trial:
    def run(*argv: str) -> Ran:
        ran = session.ask(Run(argv, runtime.env, timeout=timeout))
        if ran.timed_out:
            raise HarnessError(f"could not tell: {argv[0]} did not end", "raise the check's `timeout`")
        if not ran.succeeded:
            ran.blame_the_runner(argv[0])
        return ran

    session = runtime.session
    env = {name: value for name, value in {**session.identity.env, **runtime.variables}.items() if value}
    program, *flags = env.get(tool.variable, "").split() or [""]
    defaults = (Template(name).safe_substitute(env) for name in tool.programs)
    sought = (program,) if program else tuple(name for name in defaults if "$" not in name)
    found = session.ask(Which(sought, runtime.env))
    if not tool.language:
        return Trial(tool, users, sought, found)
    printed = run(runtime.interpreter(), "-B", "-c", _PRINT_HEADERS)
    if not printed.succeeded:
        raise HarnessError("could not tell where Python's headers are", None, last_lines(printed.stderr.text))
    folder = last_lines(printed.stdout.text, 1)
    header = f"{folder}/Python.h"
    failure = None
    if found:
        # Preprocessing reads every header, wherever CPATH may have put it, and writes nothing.
        ran = run(found, *flags, "-E", "-x", tool.language, f"-I{folder}", "-include", "Python.h", "/dev/null")
        if ran.succeeded:
            return Trial(tool, users, sought, found)
        failure = last_lines(ran.stderr.text, 6) or ran.ending
    is_there = any(rights.readable for rights in session.ask(Access(header)).values())
    return Trial(tool, users, sought, found, None if is_there else header, failure if is_there else None)


def judge(trials: Sequence[Trial]) -> Iterator[Violation]:
    """One for each package: it compiles only once it has all of its tools."""
    by_users: dict[tuple[str, ...], list[tuple[str, str, str, str]]] = {}
    for trial in trials:
        by_users.setdefault(trial.users, []).extend(lacks(trial))
    for users, own in by_users.items():
        if own:
            says, expected, found, fix = (list(dict.fromkeys(column)) for column in zip(*own, strict=True))
            summary = f"{listing(users)} compiles at run time, but {', and '.join(says)}"
            # Every CUDA torch brings Triton, and a job that never compiles does not miss the compiler.
            yield Violation(
                "compiler", Level.SUSPICIOUS, users[0], summary, "; ".join(expected), "\n".join(found), "; ".join(fix)
            )


def lacks(trial: Trial) -> Iterator[tuple[str, str, str, str]]:
    """Each as its words, what was expected, what was found, and the fix."""
    tool = trial.tool
    if trial.program is None:
        yield f"there is no {tool.title}", " or ".join(trial.sought), "none that the user can run", tool.fix
    if trial.lacks_header:
        fix = "apt-get install python3-dev in the final stage, or ship the interpreter with its include/ folder"
        yield "Python's headers are missing", trial.lacks_header, "no such file that the user can read", fix
    if trial.failure:
        yield f"{trial.program} cannot compile Python.h", f"a working {tool.title}", trial.failure, tool.fix
