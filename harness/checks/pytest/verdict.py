"""From what pytest did to a row for each test, and one outcome for the suite."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from harness.checks.base import Outcome, failed, warned
from harness.checks.pytest.process import Ending
from harness.model.report import Finding, Status
from harness.model.units import count, format_duration, format_status, last_lines, listing, shortened

_WORST_FIRST = (Status.FAILED, Status.ERROR, Status.SKIPPED, Status.WARNED, Status.PASSED)
_EXPLAINED_BY_ROWS = (0, 1, 5)  # pytest's exit codes: all passed, some failed, none collected
_ON_THE_HOST = "fix the suite; the log has all that pytest printed"


@dataclass(frozen=True)
class Judge:
    ending: Ending
    limit: float
    allow_skips: bool
    rerun: str | None

    def outcome(self) -> Outcome:
        rows = self._rows()
        tally = Counter(row.status for row in rows.values())
        counted = ", ".join(f"{tally[status]} {status}" for status in Status if tally[status])
        deselected = sum(event["count"] for event in self._events("deselected"))
        counted += f", {deselected} deselected" if deselected and counted else ""
        facts = {
            **{status.value: tally[status] for status in Status},
            "deselected": deselected,
            "commands": self.ending.commands,
            "exit": self.ending.status,
        }
        return replace(self._whole(rows, counted), facts=facts, parts=rows, log=self.ending.output)

    def _events(self, name: str) -> list[dict[str, Any]]:
        return [event for event in self.ending.events if event["event"] == name]

    def _whole(self, rows: Mapping[str, Outcome], counted: str, others_failed: bool = False) -> Outcome:
        def having(status: Status) -> list[str]:
            return [name for name, row in rows.items() if row.status is status]

        cut_short = self._cut_short()
        if failing := having(Status.FAILED):
            # Its rows say why. With their findings accepted, the suite is what its other tests make it.
            causes = [cause for name in failing for cause in rows[name].problems]
            named = [Finding(code=each.code, subject=each.subject, summary=f"{each.subject} failed") for each in causes]
            rest = self._whole({name: row for name, row in rows.items() if name not in failing}, counted, True)
            summary = f"{cut_short.summary}; {counted}" if cut_short else counted
            return Outcome(Status.FAILED, summary, named, unchecked=None if rest.status is Status.PASSED else rest)
        if cut_short:
            return Outcome(Status.ERROR, cut_short.summary, [cut_short])
        if having(Status.ERROR):
            return Outcome(Status.ERROR, f"{counted}: {listing(having(Status.ERROR), 3)}")
        if self.ending.status == 1 and not others_failed:
            problem = self._said("pytest ended with exit 1, though no test failed")
            return Outcome(Status.ERROR, problem.summary, [problem])
        if not rows and not others_failed:
            hint = "name the files test_*.py and the functions test_*, and look at `args` and pytest's `addopts`"
            return Outcome(Status.SKIPPED, "the suite collected no test", hint=hint)
        if not having(Status.PASSED):
            for_gpu = any(row.needs_gpu for row in rows.values()) and all(
                row.needs_gpu or row.status is Status.WARNED for row in rows.values()
            )
            return Outcome(Status.SKIPPED, f"no test passed: {counted}", needs_gpu=for_gpu)
        if not self.ending.commands:
            hint = "use the `host` fixture: testinfra.get_host(...) goes wherever its argument says"
            return Outcome(Status.SKIPPED, f"{counted}, but no test ran anything in the container", hint=hint)
        return Outcome(Status.PASSED, f"{counted}; {count(self.ending.commands, 'command')}")

    def _cut_short(self) -> Finding | None:
        status, lost = self.ending.status, self.ending.lost
        if lost:
            return _untold("the suite", lost.message, lost.detail or None, lost.fix)
        if status is None:
            summary = f"the suite timed out after {format_duration(self.limit)}"
            return self._said(summary, "find what it waits for, or raise `timeout`")
        if not self._events("began") and status >= 0:
            return self._said(f"pytest could not start the suite ({format_status(status)})")
        if not self._events("ended"):
            return self._said(f"pytest crashed ({format_status(status)})")
        return None if status in _EXPLAINED_BY_ROWS else self._said(f"pytest gave up ({format_status(status)})")

    def _said(self, summary: str, fix: str = _ON_THE_HOST) -> Finding:
        return _untold("the suite", summary, last_lines(self.ending.output) or None, fix)

    def _rows(self) -> dict[str, Outcome]:
        phases: dict[str, list[dict[str, Any]]] = {
            test: [] for event in self._events("collected") for test in event["tests"]
        }
        for event in self._events("report"):
            phases.setdefault(event["test"], []).append(event)
        started = {event["test"] for event in self._events("started")}
        rows = {}
        for test, reports in phases.items():
            outcomes = [self._phase(report) for report in reports if report["outcome"] != "passed"]
            if not any(report["when"] in ("teardown", "collect", "crash") for report in reports):
                outcomes.append(self._unfinished(test) if test in started else Outcome(Status.SKIPPED, "did not run"))
            elif not outcomes and all(report["when"] != "call" for report in reports):
                outcomes.append(Outcome(Status.SKIPPED, "was set up and not called"))
            row = _worst(outcomes)
            rerun = self.rerun if row.problems else None
            rows[test] = replace(row, rerun=rerun, work_seconds=sum(report["seconds"] for report in reports))
        return _with_short_names(rows)

    def _phase(self, report: Mapping[str, Any]) -> Outcome:
        when, message = report["when"], shortened(report["message"].strip().partition("\n")[0])
        if report["outcome"] == "xfailed":
            summary = f"failed as expected (xfail){f': {message}' if message else ''}"
            return warned(Finding(code="pytest.xfail", subject=_short(report["test"]), summary=summary))
        if report["outcome"] == "skipped":
            if report["needs_gpu"]:
                return Outcome(Status.SKIPPED, message, needs_gpu=True)
            if self.allow_skips:
                return warned(
                    Finding(code="pytest.skipped", subject=_short(report["test"]), summary=f"skipped: {message}")
                )
            return Outcome(Status.SKIPPED, message, hint="if the suite may skip tests, set `allow_skips: true`")
        found = last_lines(report["text"], 30) or None
        if when == "call" and not report["could_not_tell"]:
            fix = "fix the image, or the test"
            return failed(
                Finding(
                    code="pytest.failed",
                    subject=_short(report["test"]),
                    summary=message,
                    expected="a test that passes",
                    found=found,
                    fix=fix,
                )
            )
        where = {"collect": "could not be collected", "call": "could not tell", "crash": "crashed its worker"}
        summary = f"{where.get(when, f'{when} failed')}: {message}"
        return failed(_untold(_short(report["test"]), summary, found, report["fix"] or _ON_THE_HOST))

    def _unfinished(self, test: str) -> Outcome:
        limit = format_duration(self.limit)
        if self.ending.status is None and self.ending.waiting_for:  # the image's fault, as for a `command` check
            problem = Finding(
                code="pytest.timeout",
                subject=_short(test),
                summary=f"timed out in the container after the suite's {limit}",
                expected=f"an end within {limit}",
                found="still running: " + listing(map(shortened, self.ending.waiting_for), 3),
                fix="find what it waits for (it has no input, and by default no network), or raise `timeout`",
            )
            return failed(problem)
        cause = self._cut_short()
        return Outcome(Status.ERROR, f"was running when {cause.summary if cause else 'pytest was told to exit'}")


def _untold(subject: str, summary: str, found: str | None, fix: str | None) -> Finding:
    return Finding(
        code="run.could-not-tell", subject=subject, severity="unknown", summary=summary, found=found, fix=fix
    )


def _worst(outcomes: Iterable[Outcome]) -> Outcome:
    worst, *rest = sorted(outcomes, key=lambda row: _WORST_FIRST.index(row.status)) or [
        Outcome(Status.PASSED, "passed")
    ]
    return replace(worst, unchecked=next((row for row in rest if row.status in (Status.ERROR, Status.SKIPPED)), None))


def _short(test: str) -> str:
    """testinfra puts its host into the name of every test."""
    return test.removesuffix("[harness]").replace("[harness-", "[", 1)


def _with_short_names(rows: Mapping[str, Outcome]) -> dict[str, Outcome]:
    short = {_short(test): row for test, row in rows.items()}
    return short if len(short) == len(rows) else dict(rows)
