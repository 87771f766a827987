"""`command`: runs a program as the container's user, and judges how it ends and what it prints."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Annotated, Self, TypeVar

from pydantic import Field, model_validator

from harness.checks import patterns
from harness.checks.base import Context, Outcome, judged
from harness.checks.code import CodeCheck
from harness.checks.expansion import expanded
from harness.checks.inside import MayRunInside
from harness.checks.workload import setup
from harness.checks.workload.setup import Argv, Setup, SetupStep
from harness.model.errors import HarnessError
from harness.model.report import Finding, Status
from harness.model.spec import Many, Regex
from harness.model.units import format_duration, format_size, last_lines, shortened
from harness.targets.answers import Output, Ran

_FIRST_FAILURE = (
    "it stopped at its first failing line, which `set -x` shows; "
    "fix that line, end it with `|| true`, or say `errexit: false`"
)


class CommandCheck(CodeCheck, MayRunInside):
    kind: str = "command"
    argv: Argv = Field(alias="run")
    exit: Annotated[int, Field(ge=0, le=255)] = 0
    stdout: Many[Regex] = ()
    stderr: Many[Regex] = ()
    not_stdout: Many[Regex] = ()
    not_stderr: Many[Regex] = ()
    steps: Many[Setup] = Field((), alias="setup")
    fresh: bool = False
    expand: bool = False
    errexit: bool | None = None

    @model_validator(mode="after")
    def _has_one_container(self) -> Self:
        if self.fresh and self.venv_from:
            raise ValueError("`venv_from` runs in the sync's container, so it cannot be `fresh`")
        if self.inside and (self.fresh or self.steps or self.venv_from or self.python or self.library_path):
            raise ValueError("`inside` takes none of `fresh`, `setup`, `venv_from`, `python` and `library_path`")
        commands = (self.argv, *(step.argv for step in self.steps))
        if self.errexit and not any(isinstance(argv, setup.Script) for argv in commands):
            raise ValueError("`errexit` is for a `run` written as a string; give your own shell -e instead")
        return self

    @property
    def wants_own_container(self) -> bool:
        return self.fresh or bool(self.steps and not self.venv_from)

    def variables(self) -> Mapping[str, str | None]:
        return {**{name: value for step in self.steps for name, value in step.env.items()}, **self.env}

    def run(self, context: Context) -> Outcome:
        # With another exit code expected, an early failure could be taken for it.
        argv = setup.with_errexit(self.argv, False if self.errexit is None and self.exit else self.errexit)
        steps = [step.model_copy(update={"argv": setup.with_errexit(step.argv, self.errexit)}) for step in self.steps]
        check = self.model_copy(update={"argv": argv, "steps": steps})
        if self.expand:
            check = _expanded(check, context).model_copy(update={"steps": [_expanded(s, context) for s in steps]})
        return check._run(context)

    def _run(self, context: Context) -> Outcome:
        runtime = self.runtime(context)
        ended = setup.run(context.session, self.steps, self.argv, runtime.variables, self.limit)
        ran, last = ended.ran, ended.step or self
        problems = list(self._judge_step(ended.step, ran) if ended.step else self._judge(ran))
        if problems:
            ran.blame_the_runner("the command")
        summary = f"{self._shown}: {ran.ending}"
        if ran.stdout.dropped or ran.stderr.dropped:
            summary += f"; it printed {format_size(ran.stdout.size + ran.stderr.size)}, of which the ends are kept"
        has_patterns = any((self.stdout, self.stderr, self.not_stdout, self.not_stderr))
        left_out = {
            "the rest of the script did not run": setup.stops_early(self.argv),
            "its program did not start": _exit_code(ran) in (126, 127),
            "its output was not compared": has_patterns,
        }
        unread = next((words for words, holds in left_out.items() if holds and _exit_code(ran) != self.exit), None)
        return judged(
            problems,
            summary,
            unchecked=Outcome(Status.SKIPPED, unread) if unread else None,
            facts={
                "exit": _exit_code(ran),
                "stdout": last_lines(ran.stdout.text),
                "stderr": last_lines(ran.stderr.text),
                "stdout_bytes": ran.stdout.size,
                "stderr_bytes": ran.stderr.size,
            },
            rerun=runtime.reproduce(setup.script(self.steps, self.argv) if self.steps else self.argv),
            log=ended.log + ran.transcript(last.argv),
            work_seconds=ran.seconds,
        )

    @property
    def _shown(self) -> str:
        is_a_script = self.argv[:2] in (("/bin/sh", "-c"), ("/bin/sh", "-ec")) and self.argv[2:]
        text = self.argv[2] if is_a_script else shlex.join(self.argv)
        first, *more = text.strip().splitlines() or [""]
        return first + (" …" if more else "")

    def _judge_step(self, step: SetupStep, ran: Ran) -> Iterator[Finding]:
        for problem in CommandCheck.model_construct(argv=step.argv, timeout=self.timeout)._judge(ran):
            yield problem.model_copy(
                update={"code": "command.setup", "summary": f"its setup failed: {problem.summary}"}
            )

    def _judge(self, ran: Ran) -> Iterator[Finding]:
        said = last_lines(ran.stderr.text) or last_lines(ran.stdout.text)
        if ran.start_error:
            yield Finding(
                code="command.cannot-start",
                subject=self._shown,
                summary=f"{self.argv[0]} cannot be started: {ran.start_error}",
                expected="a program that the container's user can run",
                found=ran.start_error,
                fix="install it in the final stage; a script needs its run bit, its interpreter and LF line ends",
            )
        elif ran.timed_out:
            printed = ran.stdout.size + ran.stderr.size
            yield Finding(
                code="command.timeout",
                subject=self._shown,
                summary=f"{self._shown} timed out after {format_duration(self.limit)}",
                expected=f"an end within {format_duration(self.limit)}",
                found=f"still running, after {format_size(printed)} of output\n{said}".strip(),
                fix="find what it waits for (it has no input, and by default no network), or raise `timeout`",
            )
        elif _exit_code(ran) != self.exit:
            yield Finding(
                code="command.exit",
                subject=self._shown,
                summary=f"{self._shown} ended with {ran.ending}, expected exit {self.exit}",
                expected=f"exit {self.exit}",
                found=f"{ran.ending}\n{said}".strip(),
                fix=_FIRST_FAILURE
                if setup.stops_early(self.argv)
                else "fix what its output names; the rerun command shows it again",
            )
        else:
            yield from _mismatches("stdout", self.stdout, self.not_stdout, ran.stdout, self.limit)
            yield from _mismatches("stderr", self.stderr, self.not_stderr, ran.stderr, self.limit)


Runnable = TypeVar("Runnable", CommandCheck, SetupStep)


def _expanded(item: Runnable, context: Context) -> Runnable:
    env = {name: value and expanded(value, context) for name, value in item.env.items()}
    return item.model_copy(update={"argv": tuple(expanded(word, context) for word in item.argv), "env": env})


def _exit_code(ran: Ran) -> int | None:
    """As a shell tells it: 128 plus the signal."""
    return ran.status if ran.status is None or ran.status >= 0 else 128 - ran.status


def _mismatches(
    name: str, wanted: tuple[str, ...], unwanted: tuple[str, ...], output: Output, timeout: float
) -> Iterator[Finding]:
    # Across a gap, a pattern could match what was never printed together.
    pieces = [output.head, output.tail] if output.dropped else [output.head + output.tail]
    texts = [piece.decode("utf-8", "replace") for piece in pieces]
    for pattern, is_wanted in [*((each, True) for each in wanted), *((each, False) for each in unwanted)]:
        search = patterns.search if is_wanted else patterns.search_unwanted
        found = next(filter(None, (search(pattern, text, timeout) for text in texts)), None)
        if not found and output.dropped:
            raise HarnessError(
                f"could not tell: {name} was {format_size(output.size)}, and /{pattern}/ is not in the kept ends",
                "make the command print less, or pipe it through grep",
            )
        if is_wanted and not found:
            yield Finding(
                code="command.output",
                subject=pattern,
                summary=f"{name} does not match /{pattern}/",
                expected=f"{name} matching /{pattern}/",
                found=last_lines(output.text) or f"nothing on {name}",
                fix=patterns.FIX,
            )
        elif found and not is_wanted:
            start = found.string.rfind("\n", 0, found.start()) + 1
            yield Finding(
                code="command.output",
                subject=pattern,
                summary=f"{name} matches /{pattern}/, and must not",
                expected=f"nothing on {name} matching /{pattern}/",
                found=shortened(found.string[start:].partition("\n")[0]) or "an empty line",
                fix=patterns.FIX,
            )
