"""For --qualified: whether a folder of reports vouches for an image."""

import os
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path

from harness.model.errors import InputError
from harness.model.report import Report, Verdict
from harness.model.verdict import decide
from harness.preflight.problems import Finding, Kind, listed
from harness.preflight.reports import Named, read_reports
from harness.registry.reference import parse_reference

_DECIDED = (Verdict.QUALIFIED, Verdict.REJECTED)


class Evidence:
    def __init__(self, folder: Path) -> None:
        if not os.path.isdir(folder):
            raise InputError(f"--qualified: {folder} is not a folder", "name the folder that holds qualify's reports")
        self._folder = folder
        found, self._unread = read_reports(folder)
        self._reports: dict[str | None, list[Named]] = {}  # None: the run ended before it named an image
        self._known: dict[str, list[Finding]] = {}
        for name, report in sorted(((name, _as_its_checks_say(report)) for name, report in found), key=_order):
            for image in _names(report) or [None]:
                self._reports.setdefault(image, []).append((name, report))

    def findings(self, image: object) -> list[Finding]:
        name = str(image)
        if name not in self._known:
            doubt = self._doubt(name)
            self._known[name] = [Finding(Kind.UNQUALIFIED_IMAGE, "image", name, None, doubt)] if doubt else []
        return self._known[name]

    def _doubt(self, image: str) -> str | None:
        plain = image.removeprefix("docker://").replace("#", "/", 1)
        fix = f"run: harness qualify --image {plain}"
        unread = f"not readable as reports: {listed(self._unread)}"
        if not (named := self._reports.get(_canonical(plain))):
            return f"{self._folder} has no report for it{f' ({unread})' if self._unread else ''}; {fix}"
        if not (reports := [(name, report) for name, report in named if _is_run(report) and _identities(report)]):
            return f"{named[-1][0]} is from lint or the local target, or pinned no image, so it is not evidence; {fix}"
        # A tag may have moved: only the reports on the image that it named last still count.
        newest = _identities(reports[-1][1])
        runs = [(name, run) for name, run in named if _is_run(run) and (_identities(run) or newest) & newest]
        decided = {_series(run): (name, run) for name, run in runs if run.verdict in _DECIDED and _identities(run)}
        for name, report in decided.values():
            if report.verdict is Verdict.REJECTED:
                return f"{name} says that it was rejected, in scenario {report.scenario.name}"
        scenarios = {scenario for scenario, _ in decided}
        runs += [
            each for each in self._reports.get(None, ()) if _is_run(each[1]) and each[1].scenario.name in scenarios
        ]
        for name, report in sorted(runs, key=_order, reverse=True):
            if report.verdict is not Verdict.QUALIFIED and not _is_superseded((name, report), list(decided.values())):
                why = f" ({listed([report.reason])})" if report.reason else ""
                return f"its newest report, {name}, has the verdict {report.verdict}{why}; {fix}"
        if self._unread:
            return f"a newer run may have rejected it; {unread}; restore or remove what cannot be read"
        return None


def _as_its_checks_say(report: Report) -> Report:
    """Earlier releases called a run qualified in which every check only warned."""
    if report.verdict is not Verdict.QUALIFIED:
        return report
    verdict, reason = decide(report.checks, report.error, ())
    return report.model_copy(update={"verdict": verdict, "reason": reason})


def _order(named: Named) -> tuple[datetime, bool]:
    """Of two runs in one second, the one that qualified counts as the older."""
    started = datetime.fromisoformat(named[1].started_at)
    return started.replace(tzinfo=started.tzinfo or UTC), named[1].verdict is not Verdict.QUALIFIED


def _series(report: Report) -> tuple[str, str | None]:
    return report.scenario.name, report.runner.accelerator


def _is_superseded(run: Named, green: Sequence[Named]) -> bool:
    """By a later run of its series. One that ended early may not have known its accelerator, or its scenario."""
    scenario, accelerator = _series(run[1])
    alike = [each for each in green if each[1].scenario.name == scenario] or green
    if accelerator:
        alike = [each for each in alike if each[1].runner.accelerator == accelerator] or alike
    return any(_order(each) > _order(run) for each in alike)


def _is_run(report: Report) -> bool:
    return report.gate == "qualify" and report.runner.target != "local"


def _identities(report: Report) -> set[str]:
    subject = report.subject
    return set(filter(None, (subject.id, subject.config_digest, subject.digest, subject.manifest_digest)))


def _names(report: Report) -> set[str]:
    subject = report.subject
    digests = filter(None, (subject.digest, subject.manifest_digest)) if subject.repository else ()
    names = [subject.reference, *(f"{subject.repository}@{digest}" for digest in digests)]
    return {_canonical(name) for name in names if name}


def _canonical(image: str) -> str:
    """As for an engine, a digest outranks the tag beside it."""
    try:
        reference = parse_reference(image)
    except ValueError:
        return image
    return f"{reference.repository}@{reference.version}"
