"""The `setup` of a command: steps that must succeed first, in the command's own container."""

import re
import secrets
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import BeforeValidator, Field, ValidatorFunctionWrapHandler, WrapValidator

from harness.model.errors import HarnessError
from harness.model.spec import Spec, Variables
from harness.targets.answers import Output, Ran
from harness.targets.protocol import Session
from harness.targets.queries import Run, as_env


class Script(tuple[str, ...]):
    """The words for a `run` that was written as a string. A list is run as it stands."""


def _as_argv(value: object, handler: ValidatorFunctionWrapHandler) -> object:
    if not value or (isinstance(value, str) and not value.strip()):
        raise ValueError("is empty")
    return Script(handler(["/bin/sh", "-c", value])) if isinstance(value, str) else handler(value)


Argv = Annotated[tuple[str, ...], WrapValidator(_as_argv)]


def with_errexit(argv: tuple[str, ...], errexit: bool | None) -> tuple[str, ...]:
    """By default a script of several lines stops at its first failure, unless it reads exit codes itself."""
    if not isinstance(argv, Script):
        return argv
    if errexit is None:
        lines = [line for line in argv[-1].splitlines() if line.strip() and not line.lstrip().startswith("#")]
        errexit = len(lines) > 1 and not any(map(_reads_the_status, lines))
    return ("/bin/sh", "-ec", argv[-1]) if errexit else tuple(argv)


def stops_early(argv: Sequence[str]) -> bool:
    return tuple(argv[:2]) == ("/bin/sh", "-ec")


def _reads_the_status(line: str) -> bool:
    """Not in a comment or in single quotes, unless those hold a trap."""
    unread = r"""(\\.|"(?:\\.|[^"\\])*+")|'[^']*+'|(?<!\S)#.*"""
    return bool(re.search(r"\$\{?\?", line if "trap" in line.split() else re.sub(unread, r"\1", line)))


class SetupStep(Spec):
    argv: Argv = Field(alias="run")
    env: Variables[str] = {}


Setup = Annotated[SetupStep, BeforeValidator(lambda step: {"run": step} if isinstance(step, str | list) else step)]


@dataclass(frozen=True)
class Ended:
    """The last thing that ran: the command, or the step that failed."""

    ran: Ran
    step: SetupStep | None = None
    log: str = ""  # of the steps before it


def script(steps: Sequence[SetupStep], argv: Sequence[str], mark: str = "") -> tuple[str, ...]:
    """The same work as one shell command. `mark` goes to both streams after each step."""
    lines = []
    for step in steps:
        exports = "".join(f"export {shlex.quote(f'{name}={value}')}; " for name, value in step.env.items())
        lines.append(f"({exports}exec {shlex.join(step.argv)})")
        lines += [f"echo {mark} && echo {mark} >&2"] if mark else []
    return ("/bin/sh", "-c", " && ".join([*lines, f"exec {shlex.join(argv)}"]))


def run(
    session: Session, steps: Sequence[SetupStep], argv: tuple[str, ...], env: Mapping[str, str | None], timeout: float
) -> Ended:
    if steps and session.identity.python is None:
        return _through_a_shell(session, steps, argv, env, timeout)
    log = ""
    for step in steps:
        ran = session.ask(Run(step.argv, as_env({**env, **step.env}), timeout=timeout))
        if not ran.succeeded:
            return Ended(ran, step, log)
        log += ran.transcript(step.argv)
    return Ended(session.ask(Run(argv, as_env(env), timeout=timeout)), log=log)


def _through_a_shell(
    session: Session, steps: Sequence[SetupStep], argv: tuple[str, ...], env: Mapping[str, str | None], timeout: float
) -> Ended:
    """With no probe, each program would get a new container, and the setup would be lost."""
    mark = f"harness-{secrets.token_hex(8)}"
    ran = session.ask(Run(script(steps, argv, mark), as_env(env), timeout=timeout * (len(steps) + 1)))
    if ran.start_error:
        raise HarnessError("`setup` needs Python or /bin/sh in the image", "do that work in the Dockerfile instead")
    if ran.stdout.dropped or ran.stderr.dropped:
        raise HarnessError("could not tell: too much output to part the setup's from the command's", "print less")
    out, err = ((output.head + output.tail).split(f"{mark}\n".encode()) for output in (ran.stdout, ran.stderr))
    own = {name: Output.model_construct(head=p[-1], size=len(p[-1])) for name, p in (("stdout", out), ("stderr", err))}
    log = b"".join([*out[:-1], *err[:-1]]).decode("utf-8", "replace")
    done = len(out) - 1
    return Ended(ran.model_copy(update=own), steps[done] if done < len(steps) else None, log)
