"""What checks that run or resolve code share: which interpreter, with which environment."""

import ast
import posixpath
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

from pydantic import model_validator

from harness.checks.base import Check, Context, Venv
from harness.model.errors import ImageFault
from harness.model.spec import Many, Text, Variables
from harness.model.units import last_lines
from harness.targets.protocol import Purpose, Session, shell_words
from harness.targets.queries import Access, Entries, Env, Run, Which, as_env

_MARK = "harness-layout "
_PRINT_LAYOUT = f"""
import os, sys
sites = [path for path in sys.path if path]
print('\\n{_MARK}' + ascii((sys.prefix, sites, [os.path.realpath(path) for path in sites])))
"""
# As `platform` would say, without the time that importing it takes. uv compares release numbers only.
PRINT_MARKERS = """
import os, sys
system, python = os.uname(), sys.implementation
for pair in dict(
    os_name=os.name, sys_platform=sys.platform, platform_system=system.sysname, platform_machine=system.machine,
    platform_release=system.release, platform_version=system.version, implementation_name=python.name,
    implementation_version="%d.%d.%d" % python.version[:3], python_version="%d.%d" % sys.version_info[:2],
    python_full_version="%d.%d.%d" % sys.version_info[:3],
    platform_python_implementation=dict(cpython="CPython", pypy="PyPy", graalpy="GraalVM").get(python.name, ""),
).items():
    print("%s=%s" % pair)
"""
_A_PYTHON = "an interpreter that the container's user can start"
_SHIP_PYTHON = "ship the interpreter in the final stage, outside /root, where the image's user may run it"


@dataclass(frozen=True)
class Layout:
    prefix: str
    sites: tuple[str, ...]
    real_sites: tuple[str, ...]


@dataclass(frozen=True)
class Runtime:
    session: Session
    python: str | None
    variables: Mapping[str, str | None]
    venv: Venv | None = None

    def reproduce(self, argv: Sequence[str]) -> str:
        """A synced venv went with its container, so the command makes it again first."""
        if self.venv is None:
            return self.session.reproduce(argv, self.variables)
        script = f"{self.venv.made_by} && {shlex.join(shell_words(argv, self.variables))}"
        return self.session.reproduce(["sh", "-c", script], {})

    @property
    def env(self) -> Env:
        return as_env(self.variables)

    @property
    def environment(self) -> dict[str, str]:
        """All that a process gets."""
        merged = {**self.session.identity.env, **self.variables}
        return {name: value for name, value in merged.items() if value is not None}

    def interpreter(self) -> str:
        found = self.python or self.session.ask(Which(("python3", "python"), self.env))
        found = found or self.session.identity.python
        if found is None:
            raise ImageFault(
                "the image has no Python", _A_PYTHON, _SHIP_PYTHON, code="python.missing", subject="python3"
            )
        return found

    def layout(self) -> Layout:
        python = self.interpreter()
        ran = self.session.ask(Run((python, "-c", _PRINT_LAYOUT), self.env))
        try:
            prefix, sites, real = ast.literal_eval(ran.stdout.text.rpartition(_MARK)[2][:100_000].partition("\n")[0])
            return Layout(str(prefix), tuple(map(str, sites)), tuple(map(str, real)))
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            ran.blame_the_runner(python)
            raise cannot_start(self.session, python, last_lines(ran.stderr.text) or ran.ending) from None

    def markers(self) -> dict[str, str]:
        """The variables that a requirement's marker may test."""
        python = self.interpreter()
        ran = self.session.ask(Run((python, "-I", "-S", "-B", "-c", PRINT_MARKERS), self.env))
        if not ran.succeeded:
            ran.blame_the_runner(python)
            raise cannot_start(self.session, python, last_lines(ran.stderr.text) or ran.ending)
        return dict(line.partition("=")[::2] for line in ran.stdout.text.splitlines()[:20])


def cannot_start(session: Session, python: str, cause: str) -> ImageFault:
    return ImageFault(
        f"{python} does not start as {session.identity.name}: {last_lines(cause, 1)}",
        _A_PYTHON,
        _SHIP_PYTHON,
        cause,
        code="python.broken",
        subject=python,
    )


class CodeCheck(Check):
    purpose: ClassVar[Purpose] = Purpose.WORK

    env: Variables[str | None] = {}
    venv_from: Text | None = None
    python: Text | None = None
    library_path: Many[Text] = ()

    @model_validator(mode="after")
    def _has_one_interpreter(self) -> Self:
        if self.venv_from and self.python:
            raise ValueError("give `venv_from` or `python`, not both")
        return self

    @property
    def venv_source(self) -> str | None:
        return self.venv_from

    def variables(self) -> Mapping[str, str | None]:
        return self.env

    def runtime(self, context: Context) -> Runtime:
        return runtime_in(context, self.env, self.python, self.library_path)


def runtime_in(
    context: Context, env: Mapping[str, str | None] = {}, named: str | None = None, library_path: tuple[str, ...] = ()
) -> Runtime:
    """`named` is the interpreter that was asked for, if the context has no venv."""
    session = context.session
    variables = dict(env)

    def prepend(name: str, folders: list[str]) -> None:
        before = variables.get(name, session.identity.env.get(name))
        variables[name] = ":".join(dict.fromkeys([*folders, *(before.split(":") if before else [])]))

    python = None
    if context.venv:
        python = f"{context.venv.path}/bin/python"
        variables["VIRTUAL_ENV"] = context.venv.path
    elif named:
        python = _find(session, named, as_env(variables))
    if python:
        prepend("PATH", [posixpath.dirname(python)])
    if library_path:
        layout = Runtime(session, python, variables).layout()
        prepend("LD_LIBRARY_PATH", [f for glob in library_path for f in _folders(session, layout, glob)])
    return Runtime(session, python, variables, context.venv)


def _find(session: Session, python: str, env: Env) -> str:
    """A path, a name on PATH, or a version such as 3.11."""
    name = f"python{python}" if python[0].isdigit() else python
    if found := session.ask(Which((name, f"{name}/bin/python"), env)):
        return found
    entries = session.ask(Entries(name)) if name.startswith("/") else ()
    if entries and entries[0].dangling:
        raise ImageFault(
            f"{name} is a dangling link to {entries[0].link}",
            _A_PYTHON,
            _SHIP_PYTHON,
            code="python.broken",
            subject=name,
        )
    if entries:
        raise cannot_start(session, name, "permission denied")
    raise ImageFault(
        f"there is no {name}{'' if '/' in name else ' on PATH'}",
        _A_PYTHON,
        f"fix `python`, or {_SHIP_PYTHON}",
        code="python.missing",
        subject=name,
    )


def _folders(session: Session, layout: Layout, glob: str) -> list[str]:
    for base in (layout.prefix, *(site for site in layout.sites if site.endswith("-packages"))):
        if matches := session.ask(Access(posixpath.join(base, glob))):
            return list(matches)
    fix = "write it relative to the venv or its site-packages, like nvidia/*/lib, and check that the wheel is locked"
    raise ImageFault(
        f"`library_path` {glob} matches nothing in {layout.prefix}",
        "a folder of libraries",
        fix,
        code="python.library-path",
        subject=glob,
    )
