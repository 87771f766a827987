"""The `start` that a scenario asks for: anything short of `ready` fails."""

import itertools
import signal
import time
from collections.abc import Iterator, Mapping
from contextlib import closing, nullcontext
from dataclasses import replace
from typing import ClassVar, Self
from urllib.parse import urlsplit

from pydantic import model_validator

from harness.checks import patterns
from harness.checks.base import Check, Context, Outcome, judged
from harness.checks.workload.start import causes, findings, http, wording
from harness.checks.workload.start.health import why_it_cannot_run
from harness.checks.workload.start.keys import HttpRequest, Ready
from harness.checks.workload.start.log import Log
from harness.checks.workload.start.watch import GRACE_SECONDS, Seen, Watch
from harness.model.errors import HarnessError, OutOfDisk, OutOfMemory, says_disk_is_full
from harness.model.image import ImageConfig
from harness.model.report import Finding, Status, Step
from harness.model.secrets import options_in
from harness.model.spec import Duration, Many, Text, Variables
from harness.model.units import format_duration, last_lines, shortened
from harness.targets.protocol import Purpose
from harness.targets.started import Command, Started

_POLL_ANSWER_SECONDS = 10
_DYING_SECONDS = 5
_STOPPED_WELL = (0, *(128 + number for number in (signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)))


class StartCheck(Check):
    purpose: ClassVar[Purpose] = Purpose.START

    kind: str = "start"
    args: Many[str] | None = None
    env: Variables[str] = {}
    user: Text | None = None
    ready: Ready | None = None
    requests: tuple[HttpRequest, ...] = ()
    restart: bool = False
    stop_within: Duration | None = None

    @model_validator(mode="after")
    def _asks_only_what_runs(self) -> Self:
        if self.ready and self.ready.exit is not None and (self.requests or self.stop_within):
            raise ValueError("a command that is to `exit` cannot be given `requests` or `stop_within`")
        return self

    @property
    def wants_own_container(self) -> bool:
        return True

    @property
    def leaves_it_running(self) -> bool:
        return not (self.ready and self.ready.exit is not None) and not self.stop_within

    def variables(self) -> Mapping[str, str | None]:
        return {**options_in(self.args or ()), **self.env}

    def run(self, context: Context) -> Outcome:
        if (config := context.config) is None:
            hint = "run this check on a target that boots the image, and can read its config"
            return Outcome(Status.SKIPPED, "this target does not know an image's command", hint=hint)
        if not any(config.command(args=self.args)):
            return _lacks("ENTRYPOINT or CMD", "start.missing-command", "add one, or give `args`")
        if self.ready and self.ready.healthy and not config.health_check:
            return _lacks("HEALTHCHECK", "start.health-check", "add one, or wait for something else")
        return _Trial(self, config, context).outcome()


class _Trial:
    def __init__(self, check: StartCheck, config: ImageConfig, context: Context) -> None:
        self._check, self._config, self._context = check, config, context
        self._argv = config.command(args=check.args)
        self._name = findings.name_of(self._argv)
        asked = urlsplit(check.requests[0].url) if check.requests else None
        self._ready = check.ready or (Ready(port=asked.port or 80) if asked else None)
        self._logs: list[Log] = []
        self._steps: list[Step] = []
        self._facts: dict[str, object] = {}
        self._done: list[str] = []
        self._last_answer = ""

    def outcome(self) -> Outcome:
        check, log = self._check, self._new_log()
        started = self._context.start(Command(check.args, None, check.env, check.user), log.add)
        if keep := self._context.keep_started:
            keep(started)
        with nullcontext() if keep else closing(started):
            problems = list(self._problems(started))
        unchecked = None if self._done else Outcome(Status.SKIPPED, "the command was never ready")
        if self._done and check.restart and not started.can_restart:
            summary = "`restart` is for Docker and Podman, since elsewhere a second start has a fresh filesystem"
            unchecked = Outcome(Status.SKIPPED, summary, hint="run this check there, or drop `restart`")
        outcome = judged(
            problems,
            f"{self._name} {'; '.join(self._done)}",
            facts=self._facts,
            steps=self._steps,
            rerun=started.rerun,
            log="--- started again\n".join(log.text for log in self._logs),
            work_seconds=self._steps[0].seconds,
            unchecked=unchecked,
        )
        if unchecked and outcome.status is not Status.FAILED:
            return replace(outcome, status=Status.SKIPPED, summary=unchecked.summary, hint=unchecked.hint)
        return outcome

    def _new_log(self) -> Log:
        self._logs.append(Log(self._ready.log if self._ready else None))
        return self._logs[-1]

    def _watch(self, started: Started) -> Watch:
        log, progress = self._logs[-1], self._context.progress
        return Watch(started, log, self._check.limit, lambda: progress(log.last_line() or "no output yet"))

    def _problems(self, started: Started) -> Iterator[Finding]:
        check, watch = self._check, self._watch(started)
        seen, problem = self._await(watch, "ready")
        self._facts |= findings.facts_of(seen, problem is None)
        if problem:
            yield problem
            return
        after = f"{self._ready} after {format_duration(seen.seconds)}"
        self._done.append(after if self._ready else findings.how_it_came_up(seen))
        for request in check.requests:
            yield from self._ask(watch, request)
        if not seen.ending and (now := watch.unless_ended(seen)).ending:
            yield self._not_ready(now, watch)
            return
        if check.stop_within or (check.restart and started.can_restart):
            yield from self._stop(watch, seen)
        if check.restart and started.can_restart:
            started.restart(self._new_log().add)
            if problem := self._await(self._watch(started), "restart")[1]:
                yield findings.failed_restart(problem)
            self._done.append("restarts")

    def _await(self, watch: Watch, step: str) -> tuple[Seen, Finding | None]:
        health = self._config.health_check
        seen = (
            self._until(self._ready, watch)
            if self._ready
            else watch.come_up(health, findings.declared_ports(self._config))
        )
        self._steps.append(Step(name=step, seconds=round(seen.seconds, 4)))
        if health and seen.state == "ready" and not seen.health:
            seen = watch.unless_ended(replace(seen, health=watch.await_health(health, 0)))
        if health and seen.health and (cause := why_it_cannot_run(seen.health, health)):
            return seen, findings.broken_health_check(cause, health)
        if seen.ending:
            is_ready = seen.ending.status == (self._ready.exit if self._ready else 0) and not seen.ending.start_error
            # A line that was printed stays printed, and a job may well end after it.
            is_ready |= bool(self._ready and self._ready.log and watch.log.has_match and seen.ending.succeeded)
        else:
            is_ready = seen.state not in ("loading", "unhealthy")
        return seen, None if is_ready else self._not_ready(seen, watch)

    def _until(self, ready: Ready, watch: Watch) -> Seen:
        if ready.healthy and (health := self._config.health_check):
            ran = watch.await_health(health)
            seen = Seen("healthy" if ran and ran.succeeded else "unhealthy", watch.seconds, health=ran)
        else:
            is_ready = watch.until(lambda: self._is_ready(ready, watch))
            seen = Seen("ready" if is_ready else "loading", watch.seconds, ports=(ready.port,) if ready.port else ())
        if seen.state in ("ready", "healthy") and not ready.http and not self._check.requests:
            watch.settle()
        return watch.unless_ended(seen)

    def _is_ready(self, ready: Ready, watch: Watch) -> bool:
        if ready.http:
            answer = http.ask(watch.started, ready.http, "GET", None, min(max(watch.left, 1), _POLL_ANSWER_SECONDS))
            if answer.status or not self._last_answer.startswith("HTTP"):
                self._last_answer = answer.described
            return 200 <= (answer.status or 0) < 400  # as a probe of Kubernetes judges
        return watch.started.listens_on(ready.port) if ready.port else ready.running or watch.log.has_match

    def _circumstances(self, watch: Watch) -> causes.Circumstances:
        return causes.Circumstances(self._config, self._argv, watch.started.read)

    def _not_ready(self, seen: Seen, watch: Watch) -> Finding:
        expected, lines = f"a command that {self._ready or 'comes up'}", watch.log.lines()
        given = self._circumstances(watch)
        if not (ending := seen.ending):
            said = (last_lines(seen.health.stdout.text, 2) or seen.health.ending) if seen.health else ""
            raised = next((cause.lines for cause in causes.on_the_way_up(lines, given)), ())
            found = [self._last_answer, said and f"the HEALTHCHECK: {said}", *(raised or [watch.log.last_line()])]
            summary = f"{self._name} is not ready after {format_duration(seen.seconds)}"
            fix = "see what it waits for in its log, correct `ready`, or raise `timeout`"
            return _short_of_ready(self._argv[0], summary, expected, "\n".join(filter(None, found)), fix)
        if ending.out_of_memory:
            raise OutOfMemory(self._name, last_lines(watch.log.text))
        if says_disk_is_full(said := last_lines(watch.log.text)):
            raise OutOfDisk(self._name, said)
        cause = causes.of_the_ending(ending, lines, given)
        if cause.is_withheld:
            fix = wording.what_to_give(cause)
            summary = f"{self._name} {wording.how_far(cause)} ({ending.ending})"
            return _short_of_ready(self._argv[0], summary, expected, "\n".join(cause.lines), fix)
        problem = wording.finding(cause, self._name, "" if ending.start_error else ending.ending)
        return problem.model_copy(update={"severity": None, "expected": expected})

    def _ask(self, watch: Watch, request: HttpRequest) -> Iterator[Finding]:
        began, before, limit = watch.seconds, len(watch.log.lines()), self._check.limit
        try:
            answer = http.ask(watch.started, request.url, request.verb, request.payload, limit)
        except HarnessError:
            if not watch.started.ending():
                raise
            answer = http.Answer(None, "the command had ended")
        self._steps.append(Step(name=f"request {len(self._steps)}", seconds=round(watch.seconds - began, 4)))
        if answer.status is None:  # it may be dying
            watch.until(lambda: False, time.monotonic() + _DYING_SECONDS)
        self._done.append(f"answers {request}")
        if answer.status != request.status if request.status else not 200 <= (answer.status or 0) < 300:
            expected = f"HTTP {request.status or '2xx'}"
        elif lacking := [each for each in request.matches if not patterns.search(each, answer.body, limit)]:
            expected = f"an answer that matches {lacking[0]}"
        else:
            return
        raised = itertools.islice(causes.on_the_way_up(watch.log.lines()[before:], self._circumstances(watch)), 1)
        yield Finding(
            code="start.request",
            subject=urlsplit(request.url).path or "/",
            summary=f"{request} gives {shortened(answer.described, 120)}",
            expected=expected,
            found="\n".join([answer.described, *(line for cause in raised for line in cause.lines)]),
            fix="see the server's log, and correct the image or the request",
        )

    def _stop(self, watch: Watch, seen: Seen) -> Iterator[Finding]:
        within, name = self._check.stop_within, self._config.stop_signal
        took = None if seen.ending else watch.stop(within or GRACE_SECONDS)
        self._facts["stop_seconds"] = took and round(took, 3)
        if not within or seen.ending:
            return
        self._done.append(f"stops in {format_duration(took or 0)}")
        status = (ending := watch.started.ending()) and ending.status
        is_late = took is None or status == 128 + signal.SIGKILL
        if is_late or status not in _STOPPED_WELL:
            late = f"still runs {format_duration(within)} after {name}"
            yield Finding(
                code="start.stop",
                subject=name,
                severity=None if is_late else "warning",
                summary=f"{self._name} {late if is_late else f'ends with exit {status} on {name}'}",
                expected=f"a clean end within {format_duration(within)}",
                found=watch.log.last_line() or "no output",
                fix="handle the signal, exec the server from its script or CMD, or put an init such as tini in front",
            )


def _short_of_ready(subject: str, summary: str, expected: str, found: str, fix: str) -> Finding:
    return Finding(
        code="start.not-ready", subject=subject, summary=summary, expected=expected, found=found or "no output", fix=fix
    )


def _lacks(what: str, code: str, fix: str) -> Outcome:
    problem = Finding(code=code, subject=what, summary=f"the image has no {what}", expected=what, found="none", fix=fix)
    return judged([problem], "", unchecked=Outcome(Status.SKIPPED, "nothing was started"))
