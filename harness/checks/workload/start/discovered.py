"""The `start` that nobody asked for: it gives the command nothing, and so fails it only on proof."""

import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, wait
from contextlib import closing
from dataclasses import replace
from typing import ClassVar

from harness.checks.base import Check, Context, Outcome, judged, warned
from harness.checks.workload.start import causes, findings, wording
from harness.checks.workload.start.causes import Cause
from harness.checks.workload.start.health import wants_a_gpu, why_it_cannot_run
from harness.checks.workload.start.log import Log
from harness.checks.workload.start.watch import GRACE_SECONDS, SERVING, Seen, Watch
from harness.model.errors import HarnessError, ImageFault
from harness.model.image import ImageConfig
from harness.model.report import Finding, Problem, Status, Step
from harness.model.units import format_duration, last_lines
from harness.targets.protocol import Purpose
from harness.targets.started import CannotIsolate, Command

_FOREIGN_USER = "61234:0"  # in group 0 as on OpenShift, and within the range that a rootless engine maps
_NOT_FOUND = re.compile(r"^\s*(\S+) => not found$")


class DiscoveredStart(Check):
    purpose: ClassVar[Purpose] = Purpose.START

    kind: str = "start"
    is_off: bool = False
    has_own_user: bool = False
    lacks_what_jobs_have: bool = False  # the scenario mounts something, or adds to a search path

    def begin(self, context: Context) -> Callable[[], Outcome] | None:
        if self.is_off or not context.config:
            return None
        trial, outcome = _Trial(self, context, context.config), Future[Outcome]()

        def work() -> None:
            try:
                outcome.set_result(trial.outcome())
            except Exception as error:
                outcome.set_exception(error)

        def finish() -> Outcome:
            while not wait([outcome], 0.5).done:
                context.progress(trial.last_line or "no output yet")
            return outcome.result()

        threading.Thread(target=work, daemon=True).start()  # it ends as the run's containers are removed
        return finish

    def run(self, context: Context) -> Outcome:
        finish = self.begin(context)
        return finish() if finish else _not_checked("the image's command was not started, as --no-start says")


class _Trial:
    def __init__(self, check: DiscoveredStart, context: Context, config: ImageConfig) -> None:
        self._check, self._start, self._config, self._limit = check, context.start, config, check.limit
        self._argv = config.command()
        self._name = findings.name_of(self._argv)
        self._ports = findings.declared_ports(config)  # and those of its first start
        self._logs: dict[str, Log] = {}
        self._steps: list[Step] = []

    @property
    def last_line(self) -> str:
        return next((log.last_line() for log in list(self._logs.values())[-1:]), "")

    def outcome(self) -> Outcome:
        began = time.monotonic()
        try:
            outcome = self._as_a_stranger_too(self._as_shipped())
        except ImageFault:
            raise
        except HarnessError as error:  # nobody asked for it, so it must not cost the run its verdict
            fix = error.fix or wording.check_to_write(None, findings.main_port(self._config))
            how = "started" if isinstance(error, CannotIsolate) else "watched"
            return _not_checked(f"{self._name} was not {how}: {error.message}", fix, error.detail)
        if outcome.facts["ready_seconds"] is None:
            outcome = replace(outcome, unchecked=warned(_never_up(self._argv[0], self._name)))
        log = "".join(f"--- {name}\n{log.text}" for name, log in self._logs.items())
        return replace(outcome, log=log, steps=self._steps, work_seconds=time.monotonic() - began)

    def _launch(self, name: str, command: Command) -> Watch:
        log = self._logs[name] = Log()
        started = self._start(replace(command, is_isolated=True), log.add)
        return Watch(started, log, self._limit, lambda: None)

    def _come_up(self, name: str, watch: Watch) -> tuple[Seen, Cause | None, list[Finding]]:
        """What was seen, what it wants if it does, and what is wrong."""
        health, seen = self._config.health_check, watch.come_up(self._config.health_check, self._ports)
        self._steps.append(Step(name=name, seconds=round(seen.seconds, 4)))
        self._ports += seen.ports
        lines, ending = watch.log.lines(), seen.ending
        given = causes.Circumstances(self._config, self._argv, watch.started.read, self._check.lacks_what_jobs_have)
        slips = list(causes.on_the_way_up(lines, given))
        if ending and not ending.succeeded:
            cause = causes.of_the_ending(ending, lines, given)
            # An environment that was missing is why the rest went wrong.
            first = next((each for each in slips if each.kind == "environment"), None)
            if (cause := first or self._behind_the_driver(cause) or cause).is_withheld:
                return seen, cause, []
            return seen, None, [wording.finding(cause, self._name, "" if ending.start_error else ending.ending)]
        problems = [
            wording.finding(replace(cause, is_proof=cause.is_proof and not seen.ports), self._name) for cause in slips
        ]
        if health and seen.health and (broken := why_it_cannot_run(seen.health, health)):
            problems.append(findings.broken_health_check(broken, health))
        wanted = causes.waited_for(lines) if seen.state in ("idle", "loading", "unhealthy") else None
        if health and seen.health and wants_a_gpu(seen.health, health):
            wanted = Cause("gpu", lines=(f"the HEALTHCHECK is {findings.name_of(health.argv)}",), is_withheld=True)
        return seen, wanted or (None if ending or seen.state == "healthy" else causes.given_up(lines)), problems

    def _as_shipped(self) -> Outcome:
        watch = self._launch("start", Command())
        with closing(watch.started) as started:
            seen, wanted, problems = self._come_up("start", watch)
            lasted = watch.seconds
            is_up = not wanted and (seen.state in (*SERVING, "idle") or bool(seen.ending and seen.ending.succeeded))
            facts, summary = findings.facts_of(seen, is_up), f"{self._name} {findings.how_it_came_up(seen)}"
            if is_up and seen.state in SERVING and all(problem.severity for problem in problems):
                facts["stop_seconds"] = (took := watch.stop(GRACE_SECONDS)) and round(took, 3)
                is_back, again = self._restart(watch, seen, problems)
                facts["restarts"], summary = is_back, summary + ("; it restarts" if is_back else "")
                problems += again
        if seen.ending and wanted:
            problems += self._health_check_alone()
        outcome = Outcome(Status.PASSED, summary)
        if not is_up and (wanted or not seen.ending) and all(problem.severity for problem in problems):
            how_far = "is still loading" if seen.state == "loading" else "is not yet healthy"
            said = wanted.lines if wanted else [last_lines(seen.health.stdout.text, 2) if seen.health else ""]
            outcome = _not_checked(
                f"{self._name} {wording.how_far(wanted) if wanted else f'{how_far} after {format_duration(lasted)}'}",
                wording.check_to_write(wanted, findings.main_port(self._config, seen.ports)),
                "\n".join(said) or watch.log.last_line(),
            )
            facts["wants"] = wanted and wanted.kind
        return _with(replace(outcome, facts=facts, rerun=started.rerun), problems)

    def _restart(self, watch: Watch, first: Seen, known: Sequence[Finding]) -> tuple[bool, list[Finding]]:
        log = self._logs["restart"] = Log()
        watch.started.restart(log.add)
        seen, wanted, problems = self._come_up("restart", Watch(watch.started, log, self._limit, lambda: None))
        if seen.state == first.state:
            return True, []
        if seen.state == "loading" or (wanted and wanted.kind == "memory"):
            return False, []
        new = (problem for problem in problems if problem not in known)
        return False, [findings.failed_restart(next(new, None) or self._fell_short(seen, log)).as_warning()]

    def _as_a_stranger_too(self, own: Outcome) -> Outcome:
        is_sound = all(problem.code == "start.restart" for problem in own.problems)
        if not (self._check.has_own_user and is_sound) or own.facts["state"] == "loading":
            return own
        watch = self._launch("foreign uid", Command(user=_FOREIGN_USER))
        with closing(watch.started) as started:
            seen, _, problems = self._come_up("foreign uid", watch)
        if not (problems and seen.ending) or seen.ending.succeeded:
            return own
        problem = Finding(
            code="start.foreign-uid",
            subject=self._argv[0],
            severity="warning",
            summary=f"under an arbitrary uid, as on OpenShift, {problems[0].summary}",
            expected="the same start as under its own user",
            found=problems[0].found,
            fix="give group 0 what its user has (chgrp -R 0, chmod -R g=u), and set HOME to such a folder",
        )
        return _with(replace(own, rerun=own.rerun if own.problems else started.rerun), [problem])

    def _fell_short(self, seen: Seen, log: Log) -> Finding:
        how = seen.ending.ending if seen.ending else "it is not healthy" if seen.health else "it does not listen"
        return wording.finding(Cause("unknown", self._argv[0], (log.last_line(),)), self._name, how)

    def _behind_the_driver(self, cause: Cause) -> Cause | None:
        """The loader stops at the first library that it lacks, so the driver's may hide one of the image's own."""
        if cause.kind != "driver" or not cause.lines[0].startswith(f"{self._argv[0]}: error while loading"):
            return None
        watch = self._launch("libraries", Command((), self._argv[:1], {"LD_TRACE_LOADED_OBJECTS": "1"}))
        with closing(watch.started):
            watch.until(lambda: False)
        lacking = [found for line in watch.log.lines() if (found := _NOT_FOUND.match(line.text))]
        own = [found for found in lacking if not causes.wanted_in(found[1])]
        return (
            Cause(
                "library", own[0][1], tuple(found[0].strip() for found in own[:4]), not self._check.lacks_what_jobs_have
            )
            if own
            else None
        )

    def _health_check_alone(self) -> Iterator[Finding]:
        """For a command that ended too soon for it. That might have made a file first, but hardly a program."""
        if health := self._config.health_check:
            watch = self._launch("HEALTHCHECK", Command((), health.argv))
            with closing(watch.started):
                watch.until(lambda: False, time.monotonic() + min(health.timeout, GRACE_SECONDS))
                ending = watch.started.ending()
            cause = ending and why_it_cannot_run(ending, health, watch.log.text)
            if cause and not (cause.kind == "path" and self._config.entrypoint):
                problem = findings.broken_health_check(cause, health)
                yield problem if cause.kind == "program" and "/" not in cause.subject else problem.as_warning()


def _with(outcome: Outcome, problems: Sequence[Finding]) -> Outcome:
    if not problems:
        return outcome
    worst = judged([*outcome.problems, *problems], "")
    return replace(outcome, status=worst.status, summary=worst.summary, problems=worst.problems)


def _not_checked(summary: str, fix: str | None = None, found: str = "") -> Outcome:
    return Outcome(Status.SKIPPED, summary, not_checked=Problem(summary=summary, found=found or None, fix=fix))


def _never_up(program: str, name: str) -> Finding:
    return Finding(
        code="start.not-checked",
        subject=program,
        summary=f"{name} was not seen to come up",
        fix="write a `start` check that gives it what it needs, or use --no-start",
    )
